"""What signals mean to a runner, and how it paces itself after failures."""

import asyncio
import logging
import signal
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from taskward.runner.leases import Lease, beside

Result = TypeVar("Result")

# For the stop itself, and then for telling a server that may be away.
_FAREWELL_SECONDS = 10.0
_LONGEST_PAUSE = 300.0
_INTERRUPTED = "Its runner was interrupted."

log = logging.getLogger("taskward.runner")


class Shutdown:
    """SIGTERM lets the work in hand finish. Ctrl-C, or the terminal's closing, stops it."""

    def __init__(self) -> None:
        self.asked = asyncio.Event()
        self.signal: int | None = None
        self._interrupted = False
        self._leases: set[Lease] = set()

    async def around(self, work: Coroutine[Any, Any, object]) -> None:
        """Runs `work`. After Ctrl-C it has a few seconds to report, and after a second Ctrl-C none."""
        loop = asyncio.get_running_loop()
        self._farewell = asyncio.timeout(None)
        loop.add_signal_handler(signal.SIGTERM, self._drain)
        loop.add_signal_handler(signal.SIGINT, self._interrupt, signal.SIGINT)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            loop.add_signal_handler(signal.SIGHUP, self._interrupt, signal.SIGHUP)
        try:
            async with beside(work) as task, self._farewell:
                await asyncio.wait([task])
        except TimeoutError:
            if not self._farewell.expired():
                raise
            log.warning("Left before the server had been told.")

    def cover(self, lease: Lease) -> None:
        self._leases.add(lease)
        if self._interrupted:
            lease.stop(_INTERRUPTED)

    def uncover(self, lease: Lease) -> None:
        self._leases.discard(lease)

    async def unless_asked(self, waiting: Coroutine[Any, Any, Result]) -> Result | None:
        """The result of a wait, or None if a signal came first."""
        async with beside(waiting) as task, beside(self.asked.wait()) as asked:
            await asyncio.wait([task, asked], return_when=asyncio.FIRST_COMPLETED)
        return None if task.cancelled() else task.result()

    def _drain(self) -> None:
        if self._leases:
            log.info("Finishing the work in hand, and taking no more. Ctrl-C stops it now.")
        self.signal = self.signal or signal.SIGTERM
        self.asked.set()

    def _interrupt(self, number: int) -> None:
        # A closing terminal can send two hang-ups.
        at_once = self._interrupted and number == signal.SIGINT
        with suppress(RuntimeError):
            self._farewell.reschedule(
                asyncio.get_running_loop().time() + (0 if at_once else _FAREWELL_SECONDS)
            )
        self.signal, self._interrupted = number, True
        self.asked.set()
        for lease in self._leases:
            lease.stop(_INTERRUPTED)


def pause_after(failures: int) -> float:
    """Seconds to wait after so many failures in a row: none after one, then 1, 2, 4 and so on."""
    return 0.0 if failures < 2 else min(2.0 ** min(failures - 2, 16), _LONGEST_PAUSE)
