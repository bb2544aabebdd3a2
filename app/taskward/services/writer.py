"""The awaitable writer. Requests that arrive during one commit share the next."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from taskward.domain.limits import BATCH_BYTES, MIB
from taskward.domain.refusals import Unavailable
from taskward.repository.database import Database
from taskward.repository.transaction import Transaction
from taskward.services.group_commit import Job, Outcome, commit_together
from taskward.services.metrics import Metrics

R = TypeVar("R")

# A batch holds the write lock against every other process, so it must stay short.
_MAX_BATCH = 256
_MAX_QUEUED = 10_000
_MAX_QUEUED_ITEMS = 100_000
_MAX_QUEUED_BYTES = 128 * MIB


class _Entry(NamedTuple):
    job: Job
    future: asyncio.Future[Any]
    size: int
    items: int


class Writer:
    def __init__(self, database: Database, metrics: Metrics) -> None:
        self._database = database
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Entry] = deque()
        # Only the loop's thread counts these.
        self._queued_bytes = self._queued_items = 0
        self._has_work = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[Transaction], R], size: int, items: int = 1) -> asyncio.Future[R]:
        """Settles after the commit. A job whose future is cancelled before its turn does not run."""
        heavy = self._queued_bytes > _MAX_QUEUED_BYTES or self._queued_items > _MAX_QUEUED_ITEMS
        if self._stopping or len(self._queue) >= _MAX_QUEUED or heavy:
            raise Unavailable("too many writes are waiting")
        future: asyncio.Future[R] = self._loop.create_future()
        self._queue.append(_Entry(job, future, size, items))
        self._queued_bytes += size
        self._queued_items += items
        if not self._has_work.is_set():
            self._has_work.set()
        return future

    async def stop(self, patience: float) -> None:
        self._stopping = True
        self._has_work.set()
        await asyncio.to_thread(self._thread.join, patience)

    def _run(self) -> None:
        while self._queue or not self._stopping:
            self._has_work.wait()
            self._has_work.clear()
            while self._queue:
                self._commit(self._take_batch())

    def _take_batch(self) -> list[_Entry]:
        batch: list[_Entry] = []
        size = items = 0
        while self._queue and items < _MAX_BATCH and size < BATCH_BYTES:
            batch.append(self._queue.popleft())
            size += batch[-1].size
            items += batch[-1].items
        return batch

    def _commit(self, batch: list[_Entry]) -> None:
        futures = {id(entry.job): entry.future for entry in batch}
        started = time.perf_counter()
        outcomes = commit_together(
            self._database, [entry.job for entry in batch], wanted=lambda job: not futures[id(job)].done()
        )
        self._metrics.observe_batch(len(batch), time.perf_counter() - started)
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            self._loop.call_soon_threadsafe(self._settle, batch, outcomes)

    def _settle(self, batch: list[_Entry], outcomes: list[Outcome]) -> None:
        for (_, future, size, items), outcome in zip(batch, outcomes, strict=True):
            self._queued_bytes -= size
            self._queued_items -= items
            if future.done():
                continue
            if outcome.error is None:
                future.set_result(outcome.value)
            else:
                future.set_exception(outcome.error)
