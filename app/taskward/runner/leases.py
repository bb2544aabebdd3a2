"""A runner's side of a lease, on a task, a turn or anything else: until when a command may run."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from taskward.client.errors import Fenced, NotFound, TaskwardError, Unauthorized
from taskward.runner.processes import GRACE_SECONDS, now

Result = TypeVar("Result")

_RETRY_SECONDS = 0.1


class Lease:
    """`renew` makes one renewal. Once it is refused, a command may run on for `linger` seconds."""

    def __init__(
        self, seconds: float, renew: Callable[[], Awaitable[object]], *, every: float = 5, linger: float = 0
    ) -> None:
        self._seconds = seconds
        self._renew = renew
        self._every = min(seconds / 6, every)
        self._linger = linger
        self._renewed_at = -math.inf
        self._answered = asyncio.Event()
        self.refused = False
        self.stop_reason: str | None = None
        self.listeners: set[Callable[[], None]] = set()

    @property
    def dead_by(self) -> float:
        """When SIGKILL is due, just before the server may take the lease for over."""
        return self._renewed_at + self._seconds - min(self._seconds / 8, 1)

    @property
    def stop_at(self) -> float:
        return self.dead_by - min(self._seconds / 8, GRACE_SECONDS)

    def stop(self, reason: str) -> None:
        """Stops the command that runs under this lease, and lets no other start."""
        self.stop_reason = self.stop_reason or reason
        self._answered.set()
        self._announce()

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Renews inside the block, and once before it: after a long poll, the lease's age is unknown."""
        async with beside(self._keep()):
            await self._answered.wait()
            yield

    async def _keep(self) -> None:
        while True:
            # The server renews at some time after the request leaves, so this errs on the safe side.
            asked_at, pause = now(), _RETRY_SECONDS
            try:
                async with asyncio.timeout(min(self._seconds / 3, 10)):
                    await self._renew()
            except (Fenced, NotFound, Unauthorized) as refusal:
                self.refused = True
                if self._answered.is_set():
                    await asyncio.sleep(self._linger)
                return self.stop(str(refusal))
            except (TaskwardError, TimeoutError):
                pass
            else:
                self._renewed_at, pause = asked_at, self._every
                if now() < self.stop_at:
                    self._answered.set()
            self._announce()
            await asyncio.sleep(pause)

    def _announce(self) -> None:
        for listener in self.listeners:
            listener()


@asynccontextmanager
async def beside(work: Coroutine[Any, Any, Result]) -> AsyncIterator[asyncio.Task[Result]]:
    """Runs `work` for as long as the block lasts."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await cancel(task)


async def cancel(*tasks: asyncio.Task[Any]) -> None:
    # Again and again, since a cancellation that meets a connection as it opens can be swallowed.
    while pending := [task for task in tasks if not task.done()]:
        for task in pending:
            task.cancel()
        await asyncio.wait(pending, timeout=0.2)
    for task in tasks:
        with suppress(asyncio.CancelledError):
            task.result()
