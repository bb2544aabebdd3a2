"""The awaitable writer. Requests that arrive during one commit share the next."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from taskward.calls.group_commit import UNWANTED, Job, Outcome, commit_together, settle
from taskward.domain.limits import LIGHT_BYTES, MIB
from taskward.domain.refusals import Unavailable
from taskward.engine.backlog import Backlog, Entry
from taskward.engine.metrics import Metrics
from taskward.engine.workspaces.current import start_thread
from taskward.storage.database import Database
from taskward.storage.transaction import Transaction

R = TypeVar("R")

# A group starts no more requests after this long, whatever makes them slow.
_GROUP_SECONDS = 0.2
# With its commit, even a full group of ordinary requests takes less.
_SLOW_SECONDS = 0.4
_MAX_WAITING = 10_000
_MAX_WAITING_ITEMS = 100_000
_MAX_WAITING_BYTES = 48 * MIB
# While the database is stalled, only this many requests wait to see whether it has recovered.
_MAX_PROBES = 16
_WATCH_SECONDS = 0.25
_HOLD_SECONDS = 0.01
_IDLE_SECONDS = 1


class Writer:
    def __init__(self, database: Database, metrics: Metrics, patience: float) -> None:
        self._database = database
        self._metrics = metrics
        self._patience = patience
        self._stall_seconds = max(5, database.dialect.lock_timeout + 1)
        self._loop = asyncio.get_running_loop()
        self._arrivals: deque[Entry] = deque()
        # Only the writer's thread uses it.
        self._backlog = Backlog()
        self._has_work = threading.Event()
        self._stopping = False
        self._finished: deque[tuple[list[Entry], list[Outcome]]] = deque()
        # Only the loop's thread uses these. `_waiting` has all who have no reply yet, oldest first.
        self._waiting: dict[Entry, None] = {}
        self._bytes = self._items = 0
        self._committed_at = self._loop.time()
        self._stalled = False
        self._holding: asyncio.TimerHandle | None = None
        self._watchdog: asyncio.TimerHandle | None = None
        # There is a thread only while there is work, so that an idle workspace has none.
        self._thread: threading.Thread | None = None
        self._staffing = threading.Lock()

    def submit(self, job: Callable[[Transaction], R], size: int, items: int = 1) -> asyncio.Future[R]:
        """The future is set after the commit.

        A job whose future is cancelled before it starts does not run.
        """
        most = _MAX_PROBES if self._stalled else _MAX_WAITING
        heavy = size > LIGHT_BYTES and self._bytes > _MAX_WAITING_BYTES
        many = len(self._waiting) >= most or (items > 1 and self._items > _MAX_WAITING_ITEMS)
        if heavy or many or self._stopping:
            # The refused write may have been a heartbeat, so this counts as an outage and leases get a grace
            # period.
            self._database.outages += 1
            raise Unavailable("too many writes are waiting")
        future: asyncio.Future[R] = self._loop.create_future()
        entry = Entry(job, future, size, items, self._loop.time())
        self._waiting[entry] = None
        self._arrivals.append(entry)
        self._bytes += size
        self._items += items
        if self._watchdog is None:
            self._watchdog = self._loop.call_later(_WATCH_SECONDS, self._watch)
        if not self._has_work.is_set():
            self._has_work.set()
        with self._staffing:
            if self._thread is None:
                self._thread = start_thread("writer", self._database.dialect.workspace, self._run)
        return future

    async def stop(self, patience: float) -> None:
        self._stopping = True
        self._has_work.set()
        if thread := self._thread:
            await asyncio.to_thread(thread.join, patience)

    def _watch(self) -> None:
        """Fails requests that have waited too long.

        It runs on the loop, since the writer's thread may hang.
        """
        now = self._loop.time()
        for entry in self._waiting:
            stalled = now - max(entry.since, self._committed_at) > self._stall_seconds
            if not stalled and now - entry.since < self._patience:
                break
            if not entry.future.done():
                self._stalled |= stalled
                self._database.outages += 1
                entry.future.set_exception(Unavailable("the database did not answer in time"))
        self._watchdog = self._loop.call_later(_WATCH_SECONDS, self._watch) if self._waiting else None

    def _run(self) -> None:
        while True:
            had_work = self._has_work.wait(_IDLE_SECONDS)
            self._has_work.clear()
            while self._gather():
                self._commit(self._backlog.take())
            with self._staffing:
                if (self._stopping or not had_work) and not self._arrivals:
                    self._thread = None
                    return

    def _gather(self) -> bool:
        while self._arrivals:
            self._backlog.add(self._arrivals.popleft())
        return bool(self._backlog)

    def _commit(self, group: list[Entry]) -> None:
        futures = {id(entry.job): entry.future for entry in group}

        def latecomers() -> list[Job]:
            late = self._backlog.top_up(group) if self._gather() else []
            group.extend(late)
            futures.update((id(entry.job), entry.future) for entry in late)
            return [entry.job for entry in late]

        outcomes = [UNWANTED] * len(group)
        if not all(entry.future.done() for entry in group):
            started = time.perf_counter()
            outcomes = commit_together(
                self._database,
                [entry.job for entry in group],
                wanted=lambda job: not futures[id(job)].done(),
                latecomers=latecomers,
                seconds=_GROUP_SECONDS,
                on_sending=self._release,
            )
            self._metrics.observe_group(len(outcomes), seconds := time.perf_counter() - started)
            self._backlog.note(group[: len(outcomes)], was_slow=seconds > _SLOW_SECONDS)
        self._backlog.put_back(group[len(outcomes) :])
        self._finished.append((group[: len(outcomes)], outcomes))
        # Among several replicas the next group must wait for the lock, and replies may as well go meanwhile.
        self._on_loop(self._hold if self._gather() and self._database.writes_alone() else self._settle_all)

    def _on_loop(self, callback: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            self._loop.call_soon_threadsafe(callback)

    def _hold(self) -> None:
        """Delays replies until the next group has been sent to the database.

        Python runs one thread at a time. Sent now, they would slow that group while it holds the write lock,
        and then both threads would idle through its commit.
        """
        if self._holding is None:
            self._holding = self._loop.call_later(_HOLD_SECONDS, self._settle_all)

    def _release(self) -> None:
        if self._finished:
            self._on_loop(self._settle_all)

    def _settle_all(self) -> None:
        if self._holding is not None:
            self._holding.cancel()
            self._holding = None
        while self._finished:
            self._settle(*self._finished.popleft())

    def _settle(self, group: list[Entry], outcomes: list[Outcome]) -> None:
        for entry, outcome in zip(group, outcomes, strict=True):
            del self._waiting[entry]
            self._bytes -= entry.size
            self._items -= entry.items
            settle(entry.future, outcome)
        if any(
            outcome is not UNWANTED and not isinstance(outcome.error, Unavailable) for outcome in outcomes
        ):
            self._committed_at, self._stalled = self._loop.time(), False
