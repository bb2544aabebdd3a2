"""The workspaces other than `default`. They are part of its directory, so every process hears of a change."""

from datetime import datetime

import sqlalchemy as sa

from taskward import wire
from taskward.repository.identity import directory
from taskward.repository.workspaces.tables import workspace_pulses, workspaces
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros, moment


def every(tx: Transaction) -> dict[str, wire.Workspace]:
    """Those that are ready, archived ones too, in the order of their names."""
    if workspaces not in tx.directory:
        rows = tx.query(sa.select(workspaces).where(workspaces.c.ready).order_by(workspaces.c.name))
        tx.directory[workspaces] = {
            row.name: wire.Workspace(
                row.name, moment(row.created_at), row.archived_at and moment(row.archived_at)
            )
            for row in rows
        }
    found: dict[str, wire.Workspace] = tx.directory[workspaces]
    return found


def is_reserved(tx: Transaction, name: str) -> bool:
    return bool(tx.query(sa.select(workspaces.c.name).filter_by(name=name)))


def reserve(tx: Transaction, name: str) -> None:
    tx.execute(workspaces.insert().values(name=name, created_at=tx.now_micros, ready=False))
    tx.execute(workspace_pulses.insert().values(name=name, commits=0))


def set_ready(tx: Transaction, name: str) -> None:
    _change(tx, name, ready=True, created_at=tx.now_micros)


def set_archived(tx: Transaction, name: str, at: datetime | None) -> None:
    _change(tx, name, archived_at=at and micros(at))


def _change(tx: Transaction, name: str, **values: object) -> None:
    tx.execute(workspaces.update().filter_by(name=name).values(**values))
    directory.announce_change(tx)
