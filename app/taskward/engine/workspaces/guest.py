"""The life of a workspace other than `default` in one process: it is opened, works, rests and is closed.

At rest it has no thread and no connection, though requests may be waiting in it. A request wakes it, as do a
commit by another process and the time of its next timer.
"""

import asyncio
import math
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TypeVar

import structlog

from taskward.domain.refusals import Unavailable
from taskward.engine.runtime import Runtime
from taskward.engine.timers import Schedule
from taskward.engine.workspaces.current import WORKSPACE
from taskward.storage.clock import uptime
from taskward.storage.database import Database
from taskward.storage.errors import Damaged, DatabaseRefused
from taskward.storage.migrations import HEAD, migrate_workspace, sound_revision
from taskward.storage.transaction import Ledger, Transaction

log = structlog.get_logger()

R = TypeVar("R")

# What runs beside each workspace's runtime, such as its senders.
Beside = Callable[[Runtime], AbstractAsyncContextManager[object]]

_QUIET_SECONDS = 1
# How often its store is checked for damage, while it is awake.
_CHECK_SECONDS = 1
# After it failed to open, it is tried again at the first of these, or at the second if a request came.
_RETRY_SECONDS, _SOONEST_RETRY_SECONDS = 30, 1


class Closed(Unavailable):
    """The workspace is not open, so nothing of the request was done."""


class Guest:
    def __init__(self, name: str, default: Runtime, schedule: Schedule, beside: Beside) -> None:
        self.name = name
        self.runtime: Runtime | None = None
        self.fault: str | None = None
        self.tried = asyncio.Event()
        self._default, self._schedule, self._beside = default, schedule, beside
        self._wanted, self._closing = asyncio.Event(), asyncio.Event()
        # Set from meeting a corrupt page until the whole store has been read and found sound.
        self._suspect = False
        self._pulse: int | None = None
        self._hanging_up: Future[None] | None = None
        # Of its last rest: when it ends, as an uptime, and its store's offset of the clock.
        self._alarm, self._offset = math.inf, 0
        self._life = asyncio.create_task(self._live())

    async def serving(self) -> Runtime:
        if self.runtime is None:
            self._wanted.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.tried.wait(), self._default.database.dialect.lock_timeout)
        if self.runtime is None:
            raise Closed(self.fault or f"the workspace {self.name} is being opened or migrated")
        self.runtime.pace.stir()
        return self.runtime

    async def close(self) -> None:
        self._closing.set()
        if self.runtime is None:
            self._life.cancel()
        await asyncio.wait([self._life])

    def hear_of_commit(self) -> None:
        if self.runtime is not None and self.runtime.waiters:
            self.runtime.pace.stir()
            self.runtime.watcher.hear_of_commit()

    def ring(self, *, has_pulses: bool) -> None:
        """Wakes it if its rest is over, or if nothing else would tell its waiters of a commit."""
        if self.runtime is None or not self.runtime.pace.resting:
            return
        if uptime() >= self._alarm or (self.runtime.waiters and not has_pulses):
            self.runtime.pace.stir()
        elif self.runtime.database.holds_connections() and (not self._hanging_up or self._hanging_up.done()):
            self._hanging_up = self._default.commons.threads.submit(self.runtime.database.close)

    def keep_watch(self, ledger: Ledger, pulse: int | None, *, clock_stepped: bool) -> None:
        """Does for a resting workspace what its own threads would. `ledger` is that of `default`."""
        if (runtime := self.runtime) is None:
            return
        changed, self._pulse = pulse != self._pulse, pulse
        if runtime.pace.resting:
            # Otherwise it would take its rest for an outage, and give leases and absent agents more time.
            reading = ledger.reading._replace(offset=self._offset)
            runtime.chores.timers.grace.keep_watch()
            runtime.database.presence.reached_database(reading.now)
            changed = changed or clock_stepped or bool(runtime.database.presence.to_store(reading.now))
        if changed:
            runtime.pace.stir()

    def note_outage(self) -> None:
        """At rest it can't see an outage, in which heartbeats may be failing on other replicas."""
        if self.runtime is not None and self.runtime.pace.resting:
            self.runtime.database.outages += 1

    async def _live(self) -> None:
        WORKSPACE.set(self.name)
        while True:
            try:
                await self._serve(await self._in_thread(self._open))
            except Exception as error:
                self._note_fault(error)
            if self._closing.is_set():
                return
            self.tried.set()
            await asyncio.sleep(_SOONEST_RETRY_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), _RETRY_SECONDS)
            self._wanted.clear()

    async def _serve(self, runtime: Runtime) -> None:
        """Until it is closed, or its store is found damaged. Nothing that was cached then outlives it."""
        try:
            async with runtime.running(), self._beside(runtime):
                self.runtime, self.fault = runtime, None
                self.tried.set()
                resting = asyncio.create_task(self._rest_whenever_idle(runtime))
                ends = [asyncio.create_task(each) for each in (self._closing.wait(), self._damage(runtime))]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                for task in (resting, *ends):
                    task.cancel()
                runtime.waiters.close()
        finally:
            self._default.commons.threads.submit(runtime.database.close)

    async def _damage(self, runtime: Runtime) -> None:
        """Returns when it has found some. An outage is none: the runtime rides that out."""
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await runtime.pace.awake()
            self._suspect |= runtime.database.met_corruption
            try:
                if self._suspect:
                    await self._in_thread(partial(self._check_pages, runtime.database))
                if await self._in_thread(partial(sound_revision, runtime.database)) != HEAD:
                    raise Damaged("An older backup has been restored, and is being migrated.")
            except Damaged as error:
                self._note_fault(error)
                self._wanted.set()
                return
            except Exception:
                continue  # The timers log the cause.

    def _in_thread(self, work: Callable[[], R]) -> asyncio.Future[R]:
        return asyncio.wrap_future(self._default.commons.threads.submit(work))

    def _note_fault(self, error: Exception) -> None:
        known = isinstance(error, DatabaseRefused | Unavailable)
        fault = str(error) if known else f"It failed with {type(error).__name__}; see the server's log."
        if fault != self.fault:
            log.error("workspace_unavailable", **({"cause": fault} if known else {"exc_info": error}))
        self.runtime, self.fault = None, fault

    def _check_pages(self, database: Database) -> None:
        database.dialect.check_pages()
        self._suspect = database.met_corruption = False

    def _open(self) -> Runtime:
        database, before = self._default.database.for_workspace(self.name), WORKSPACE.set(self.name)
        try:
            if self._suspect:
                self._check_pages(database)
            migrate_workspace(database)
            return self._default.for_workspace(database, self._schedule)
        except BaseException:
            database.close()
            raise
        finally:
            WORKSPACE.reset(before)

    async def _rest_whenever_idle(self, runtime: Runtime) -> None:
        while True:
            await asyncio.sleep(max(0.1, runtime.pace.stirred_at + _QUIET_SECONDS - time.monotonic()))
            if await self._may_rest(runtime):
                runtime.pace.rest()
                await runtime.chores.stop()
                await runtime.pace.awake()
                runtime.chores.start()

    async def _may_rest(self, runtime: Runtime) -> bool:
        """Sets the alarm too."""
        pace, timers, stirred_at = runtime.pace, runtime.chores.timers, runtime.pace.stirred_at
        if time.monotonic() - stirred_at < _QUIET_SECONDS or timers.ticked_at < stirred_at:
            return False

        def look(tx: Transaction) -> tuple[Ledger, float]:
            due = timers.next_due(tx)
            return tx.ledger, math.inf if due is None else (due - tx.now).total_seconds()

        try:
            ledger, seconds = await runtime.read(look)
        except Exception:
            seconds = 0  # The timers log the cause.
        if seconds < _QUIET_SECONDS:
            pace.stir()
            return False
        self._offset = ledger.reading.offset
        self._alarm = ledger.reading.after + min(seconds, pace.longest_rest) * 1e6
        # A watcher that is slow or failing may have yet to tell the waiters of a commit.
        return pace.stirred_at == stirred_at and ledger.head == runtime.waiters.head
