"""Reads that one commit wakes together share a snapshot and its queries."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeVar

from taskward.calls.group_commit import Outcome, attempt, prefetch, settle
from taskward.calls.service import Call
from taskward.domain.limits import LIGHT_BYTES
from taskward.storage.database import Database
from taskward.storage.paging import allowance

R = TypeVar("R")

_MAX_GROUP = 100


class GroupReader:
    def __init__(self, database: Database, pool: Executor) -> None:
        self._database = database
        self._pool = pool
        self._group: list[tuple[Call[Any], asyncio.Future[Any]]] = []

    def submit(self, call: Call[R]) -> asyncio.Future[R]:
        """Its snapshot is taken after this, so it sees every commit that the caller has heard of."""
        loop = asyncio.get_running_loop()
        if not self._group:
            loop.call_soon(self._start)
        future: asyncio.Future[R] = loop.create_future()
        self._group.append((call, future))
        return future

    def _start(self) -> None:
        waiting, self._group = self._group, []
        for start in range(0, len(waiting), _MAX_GROUP):
            calls, futures = zip(*waiting[start : start + _MAX_GROUP], strict=True)
            reading = asyncio.get_running_loop().run_in_executor(self._pool, self._read, calls)
            reading.add_done_callback(partial(_hand_out, futures))

    def _read(self, calls: Sequence[Call[Any]]) -> list[Outcome]:
        # The results are all in memory together, so a large one must be read alone.
        allowance.set(LIGHT_BYTES)
        try:
            with self._database.read() as tx:
                prefetch(tx, calls)
                return [attempt(tx, call) for call in calls]
        except Exception as error:
            return [Outcome(error=error)] * len(calls)


def _hand_out(futures: Sequence[asyncio.Future[Any]], reading: asyncio.Future[list[Outcome]]) -> None:
    if not reading.cancelled():
        for future, outcome in zip(futures, reading.result(), strict=True):
            settle(future, outcome)
