"""The workspaces of one process. It finds each request's runtime, and watches over those that rest."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import structlog
from msgspec.structs import replace

from taskward import wire
from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.runtime import Runtime
from taskward.engine.timers import Schedule
from taskward.engine.workspaces.current import WORKSPACE
from taskward.engine.workspaces.guest import Beside, Guest
from taskward.repository.workspaces import workspaces
from taskward.services.workspaces import build_store
from taskward.storage.errors import DatabaseRefused
from taskward.storage.transaction import Ledger
from taskward.wire import Code
from taskward.wire.workspaces.names import DEFAULT, workspace_of

log = structlog.get_logger()

_RING_SECONDS = 0.25
# Between two that are opened at the start, so that few are awake at once.
_OPENING_GAP_SECONDS = 0.04
# One that takes longer to open, as in a long migration, keeps the next waiting no more.
_OPENING_SECONDS = 2
# A read of the pulses that takes longer is not relied on.
_PULSE_PATIENCE_SECONDS = 1


class Workspaces:
    def __init__(
        self, default: Runtime, beside: Beside, schedule_of: Callable[[str], Schedule] | None = None
    ) -> None:
        self.default = default
        self._beside = beside
        self._schedule_of = schedule_of or (lambda name: default.schedule)
        self._listed: Mapping[str, wire.Workspace] = {}
        self._guests: dict[str, Guest] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._reading = asyncio.Lock()
        self._list_is_stale, self._some_are_unopened = asyncio.Event(), asyncio.Event()
        self._has_guests = asyncio.Event()
        self._has_pulses = True
        # When the read of the pulses that is under way began.
        self._asked_at = math.inf
        self._thread = ThreadPoolExecutor(1, "pulses")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self.default.running(), self._beside(self.default):
            self.default.on_directory_change = self._list_is_stale.set
            self.default.on_commit_elsewhere = self._hear_of_commit
            self._list_is_stale.set()
            self.default.metrics.count_damaged_workspaces(
                lambda: sum(bool(each.fault) for each in self._guests.values())
            )
            loops = self._follow_list(), self._open_all(), self._ring(), self._take_pulses()
            polling = [asyncio.create_task(each) for each in loops]
            try:
                yield
            finally:
                for task in polling:
                    task.cancel()
                self._thread.shutdown(wait=False)
                await asyncio.gather(*self._tasks, *(guest.close() for guest in self._guests.values()))

    async def of_secret(self, secret: str) -> Runtime:
        """For a token, a session or a link. One that names no workspace goes to `default`, to be refused."""
        WORKSPACE.set(DEFAULT)
        if (name := workspace_of(secret)) == DEFAULT:
            return self.default
        return await self.named(name) or self.default

    async def named(self, name: str) -> Runtime | None:
        """Raises `Unavailable` if it can't be opened, and refuses one that is archived."""
        if name == DEFAULT:
            return self.default
        if name not in self._guests:
            # Another process may have made or restored it a moment ago.
            await self.read_list()
            if (listed := self._listed.get(name)) is None:
                return None
            if listed.archived_at is not None:
                raise Refusal(
                    Code.UNAUTHORIZED, f"The workspace `{name}` is archived. Ask the admin to restore it."
                )
        WORKSPACE.set(name)
        return await self._guest(name).serving()

    def with_fault(self, workspace: wire.Workspace) -> wire.Workspace:
        guest = self._guests.get(workspace.name)
        return replace(workspace, fault=guest.fault) if guest else workspace

    async def build_store(self, name: str) -> None:
        def build() -> None:
            with closing(self.default.database.for_workspace(name)) as database:
                build_store(database)

        try:
            await asyncio.wrap_future(self.default.commons.threads.submit(build))
        except DatabaseRefused as error:
            raise Refusal(Code.FORBIDDEN, str(error)) from None

    def end_waiting(self) -> None:
        """Long polls answer now, and streams end."""
        for runtime in filter(None, (self.default, *(guest.runtime for guest in self._guests.values()))):
            runtime.waiters.close()

    async def read_list(self) -> None:
        # One at a time, so that an older list never replaces a newer.
        async with self._reading:
            self._listed = await self.default.read(workspaces.every)
        for name in self._guests.keys() - self._in_use():
            self._in_background(self._guests.pop(name).close())
        if self._in_use() - self._guests.keys():
            self._some_are_unopened.set()

    def _in_use(self) -> set[str]:
        return {name for name, each in self._listed.items() if each.archived_at is None}

    def _guest(self, name: str) -> Guest:
        if name not in self._guests:
            self._guests[name] = Guest(name, self.default, self._schedule_of(name), self._beside)
            self._has_guests.set()
        return self._guests[name]

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    def _hear_of_commit(self, name: str) -> None:
        if guest := self._guests.get(name):
            guest.hear_of_commit()

    async def _follow_list(self) -> None:
        while await self._list_is_stale.wait():
            self._list_is_stale.clear()
            try:
                await self.read_list()
            except Exception as error:
                if not isinstance(error, Unavailable):
                    log.exception("workspaces_unreadable")
                self._list_is_stale.set()
                await asyncio.sleep(1)

    async def _open_all(self) -> None:
        """Each is migrated in a transaction of its own, so after an interruption the next start goes on."""
        while await self._some_are_unopened.wait():
            self._some_are_unopened.clear()
            while unopened := self._in_use() - self._guests.keys():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._guest(min(unopened)).tried.wait(), _OPENING_SECONDS)
                await asyncio.sleep(_OPENING_GAP_SECONDS)

    async def _ring(self) -> None:
        """It asks no database, so that timers fire on time even if `default` is slow or damaged."""
        await self._has_guests.wait()
        while True:
            await asyncio.sleep(_RING_SECONDS)
            hangs = time.monotonic() - self._asked_at > _PULSE_PATIENCE_SECONDS
            for guest in self._guests.values():
                guest.ring(has_pulses=self._has_pulses and not hangs)

    async def _take_pulses(self) -> None:
        """One read for all of them. It is what finds other processes' commits behind a pooler."""
        await self._has_guests.wait()
        database, steps = self.default.database, None

        def look(names: set[str]) -> tuple[Ledger, Mapping[str, int]]:
            with database.read() as tx:
                return tx.ledger, tx.pulses(names)

        while True:
            self._asked_at = time.monotonic()
            try:
                ledger, pulses = await asyncio.wrap_future(self._thread.submit(look, set(self._guests)))
            except Exception as error:
                if self._has_pulses and not isinstance(error, Unavailable):
                    log.exception("pulses_unreadable")
                self._has_pulses = False
                for guest in self._guests.values():
                    guest.note_outage()
            else:
                stepped, steps = steps not in (None, ledger.reading.steps), ledger.reading.steps
                self._has_pulses = True
                for name, guest in self._guests.items():
                    guest.keep_watch(ledger, pulses.get(name), clock_stepped=stepped)
            self._asked_at = math.inf
            await asyncio.sleep(database.dialect.pulse_seconds)
