"""Stores this process's signs of life, so that the other processes, and the next, know of them."""

import threading

import structlog

from taskward.domain.refusals import Unavailable
from taskward.repository.identity import sightings
from taskward.storage.database import Database

log = structlog.get_logger()


def keep_stored(database: Database, stopping: threading.Event) -> None:
    """Runs in a thread of its own. It takes the write lock only when there is something to store."""
    presence = database.presence
    while not stopping.wait(min(0.5, presence.absent_after.total_seconds() / 8)):
        try:
            with database.read() as tx:
                now = tx.now
            if unstored := presence.to_store(now):
                with database.write() as tx:
                    sightings.store(tx, unstored)
                presence.stored(unstored)
            presence.reached_database(now)
        except Unavailable:
            continue
        except Exception:
            log.exception("sightings_not_stored")
