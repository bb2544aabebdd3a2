"""The awaitable writer. Requests that arrive during one commit share the next."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from taskward.domain.refusals import Unavailable
from taskward.repository.database import Database
from taskward.repository.transaction import Transaction
from taskward.services.batch import Job, Outcome, commit_together
from taskward.services.metrics import Metrics

R = TypeVar("R")

# A batch holds the write lock against every other process, so it must stay short.
_MAX_BATCH = 256
_MAX_QUEUED = 10_000


class Writer:
    def __init__(self, database: Database, metrics: Metrics) -> None:
        self._database = database
        self._metrics = metrics
        self._loop = asyncio.get_running_loop()
        self._queue: deque[tuple[Job, asyncio.Future[Any]]] = deque()
        self._has_work = threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[Transaction], R]) -> asyncio.Future[R]:
        """Settles after the commit. A job whose future is cancelled before its turn does not run."""
        if self._stopping or len(self._queue) >= _MAX_QUEUED:
            raise Unavailable("too many writes are waiting")
        future: asyncio.Future[R] = self._loop.create_future()
        self._queue.append((job, future))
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
                self._commit([self._queue.popleft() for _ in range(min(len(self._queue), _MAX_BATCH))])

    def _commit(self, batch: list[tuple[Job, asyncio.Future[Any]]]) -> None:
        futures = {id(job): future for job, future in batch}
        started = time.perf_counter()
        outcomes = commit_together(
            self._database, [job for job, _ in batch], wanted=lambda job: not futures[id(job)].done()
        )
        self._metrics.observe_batch(len(batch), time.perf_counter() - started)
        with suppress(RuntimeError):  # The loop has closed, and nobody waits any more.
            self._loop.call_soon_threadsafe(_settle, [future for _, future in batch], outcomes)


def _settle(futures: list[asyncio.Future[Any]], outcomes: list[Outcome]) -> None:
    for future, outcome in zip(futures, outcomes, strict=True):
        if future.done():
            continue
        if outcome.error is None:
            future.set_result(outcome.value)
        else:
            future.set_exception(outcome.error)
