"""Follows the event log for the whole process, and hands each event to the waiters once, in order."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from taskward.domain.events import RoutedEvent
from taskward.domain.refusals import Unavailable
from taskward.engine.waiters import Waiters
from taskward.engine.workspaces.pace import Pace
from taskward.repository import events
from taskward.repository.identity import directory
from taskward.repository.transcripts import transcripts
from taskward.storage.dialects import Dialect
from taskward.storage.transaction import Ledger, Transaction

log = structlog.get_logger()

_CHECK_SECONDS = 0.25
_RELISTEN_SECONDS = 1
_PAGE = 1000

Read = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]


class Watcher:
    def __init__(
        self,
        read: Read,
        waiters: Waiters,
        ledger: Ledger,
        forget_callers: Callable[[], None],
        dialect: Dialect,
    ) -> None:
        self._read = read
        self._waiters = waiters
        self._forget_callers = forget_callers
        waiters.skip_to(ledger.head)
        self._directory_version = ledger.directory_version
        self._dialect = dialect
        self._disconnects = dialect.disconnects
        self._nudged = asyncio.Event()

    @property
    def _head(self) -> int:
        return self._waiters.head

    def committed(self, routed_events: Sequence[RoutedEvent], directory_version: int | None) -> None:
        """Dispatches this process's own commit.

        That needs no query, unless another process committed first.
        """
        fresh = [routed for routed in routed_events if routed.event.id > self._head]
        if fresh and not self._waiters and fresh[0].event.id != self._head + 1:
            # Nobody waits for the other process's events.
            self._waiters.skip_to(fresh[0].event.id - 1)
        if directory_version != self._directory_version or (fresh and fresh[0].event.id != self._head + 1):
            self._nudged.set()
        else:
            self._advance(fresh)

    def hear_of_commit(self) -> None:
        if self._waiters:
            self._nudged.set()

    async def follow(self, pace: Pace) -> None:
        """Polls the head of the event log, often enough for databases that send no notifications."""
        failing = False
        while True:
            await pace.awake()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self._nudged.wait()
            self._nudged.clear()
            try:
                await self._catch_up()
            except Unavailable as error:
                if not failing:
                    log.warning("database_unavailable", cause=str(error))
                failing = True
            except Exception:
                # An event can't be decoded. Wake every waiter to read for itself, so that only its readers
                # fail.
                log.exception("event_unreadable")
                with suppress(Exception):
                    self._skip_to((await self._read(_ledger)).head)
            else:
                if failing:
                    log.info("database_back")
                failing = False

    async def listen(self, heard: Callable[[str], None]) -> None:
        """Passes on the name of each workspace in which another process has committed."""
        while (commits := self._dialect.listen_for_commits()) is not None:
            async for workspace in commits:
                heard(workspace)
            await asyncio.sleep(_RELISTEN_SECONDS)

    async def _catch_up(self) -> None:
        known, disconnects = self._head, self._dialect.disconnects
        followers, after = self._waiters.followers, known if self._waiters else None
        news = partial(_news, after=after, transcript_ids=followers.transcript_ids())
        ledger, routed_events, revisions = await self._read(news)
        followers.announce(revisions)
        if ledger.directory_version != self._directory_version:
            await self._dismiss_revoked()
            self._directory_version = ledger.directory_version
        if disconnects != self._disconnects:
            # After a failover, other events may have the ids of those that this process handed out.
            self._disconnects = disconnects
            self._skip_to(self._head)
        if ledger.head < known or self._head < ledger.pruned_through:
            # The database was restored from a backup, or pruned past this process.
            self._skip_to(ledger.head)
        while self._head < ledger.head:
            if not self._waiters:
                # Nobody waits, and a new waiter reads the database first, so these events can be skipped.
                self._waiters.skip_to(ledger.head)
            elif routed_events := routed_events or await self._read(
                partial(events.after, event_id=self._head, limit=_PAGE)
            ):
                self._advance([routed for routed in routed_events if routed.event.id > self._head])
                routed_events = []
            else:
                self._skip_to(ledger.head)

    async def _dismiss_revoked(self) -> None:
        self._forget_callers()
        if waiting := self._waiters.token_ids():
            in_force = await self._read(partial(directory.tokens_in_force, token_ids=waiting))
            self._waiters.dismiss(waiting - in_force)

    def _advance(self, routed_events: Sequence[RoutedEvent]) -> None:
        if not routed_events:
            return
        if routed_events[0].event.id != self._head + 1:
            self._waiters.wake_all()
        self._waiters.dispatch(routed_events)

    def _skip_to(self, head: int) -> None:
        self._waiters.skip_to(head)
        self._waiters.wake_all()


def _ledger(tx: Transaction) -> Ledger:
    return tx.ledger


def _news(
    tx: Transaction, after: int | None, transcript_ids: list[str]
) -> tuple[Ledger, list[RoutedEvent], dict[str, int]]:
    routed_events = events.after(tx, after, _PAGE) if after is not None and after < tx.ledger.head else []
    return tx.ledger, routed_events, transcripts.revisions(tx, transcript_ids)
