"""Lets a quiet workspace's request past a busy workspace's crowd.

Workspaces have their own locks and queues, but in one process they share the event loop, and Python runs one
thread at a time. So while a quiet workspace has a request under way, the busy ones pause. And while one may
come, they start and answer only a few requests in each turn of the loop, so that it is noticed soon.
"""

import asyncio
import math
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

R = TypeVar("R")

# With this many requests or items under way, a workspace is busy, and it stays so for a moment.
_CROWD, _BUSY_SECONDS = 4, 1
# A quiet workspace is expected back for this long.
_EXPECTED_SECONDS = 30
# A request that takes longer, as one that waits for a lock, holds up nobody any more.
_LONGEST_PAUSE = 0.025
_IN_A_TURN = 2


class Crossing:
    """What the workspaces of one process share."""

    def __init__(self) -> None:
        self.holder: Lane | None = None
        self.until = -math.inf
        self.clear_for_threads, self.clear_for_tasks = threading.Event(), asyncio.Event()
        self._taken_at = self._free_from = -math.inf
        # The last two workspaces that made a request while quiet, with the time.
        self._quiet: dict[Lane, float] = {}

    def expects_other_than(self, lane: "Lane", now: float) -> bool:
        return any(each is not lane and now - at < _EXPECTED_SECONDS for each, at in self._quiet.items())

    def note_quiet(self, lane: "Lane", now: float) -> None:
        self._quiet.pop(lane, None)
        self._quiet[lane] = now
        if len(self._quiet) > 2:
            del self._quiet[next(iter(self._quiet))]

    def take(self, lane: "Lane", now: float) -> asyncio.TimerHandle | None:
        """If it was free, returns the timer that will release it."""
        if self.holder is not None or now < self._free_from:
            return None
        self.holder, self._taken_at, self.until = lane, now, now + _LONGEST_PAUSE
        self.clear_for_threads.clear()
        self.clear_for_tasks.clear()
        return asyncio.get_running_loop().call_later(_LONGEST_PAUSE, self.release, now)

    def release(self, taken_at: float) -> None:
        if self.holder is not None and taken_at == self._taken_at:
            now = time.monotonic()
            # The busy get at least half of the time, however many are quiet.
            self.holder, self._free_from = None, now + min(now - taken_at, _LONGEST_PAUSE)
            self.clear_for_threads.set()
            self.clear_for_tasks.set()


class Lane:
    """One workspace's way across."""

    def __init__(self, crossing: Crossing) -> None:
        self._crossing = crossing
        self._load = 0
        self._busy_until = -math.inf
        self._few = asyncio.Semaphore(_IN_A_TURN)

    async def take_turn(self) -> None:
        crossing, now = self._crossing, time.monotonic()
        if now < self._busy_until and crossing.expects_other_than(self, now):
            async with self._few:
                await asyncio.sleep(0)
                if crossing.holder not in (None, self):
                    await crossing.clear_for_tasks.wait()

    async def cross(self, work: Callable[[], Awaitable[R]], weight: int) -> R:
        crossing, now, timer = self._crossing, time.monotonic(), None
        self._load += weight
        if self._load >= _CROWD:
            self._busy_until = math.inf
        elif now >= self._busy_until:
            crossing.note_quiet(self, now)
            timer = crossing.take(self, now)
        try:
            result = await work()
        finally:
            self._load -= weight
            if self._load < _CROWD and self._busy_until == math.inf:
                self._busy_until = time.monotonic() + _BUSY_SECONDS
            if timer is not None:
                timer.cancel()
                # After the reply, which the caller sends before the loop turns again.
                asyncio.get_running_loop().call_soon(crossing.release, now)
        await self.take_turn()
        return result

    def give_way(self) -> None:
        """For this workspace's threads."""
        crossing = self._crossing
        if crossing.holder not in (None, self) and (now := time.monotonic()) < self._busy_until:
            crossing.clear_for_threads.wait(max(0, crossing.until - now))
