"""Whether a workspace is awake. Only then does anything poll its store. `default` never rests."""

import asyncio
import math
import time


class Pace:
    """Only the event loop's thread uses it."""

    def __init__(self) -> None:
        self._awake = asyncio.Event()
        self._awake.set()
        # When a request or a commit last came.
        self.stirred_at = time.monotonic()
        self._rested_at = -math.inf
        # It wakes this often for what has no exact time, such as retention.
        self.longest_rest = 300.0

    @property
    def resting(self) -> bool:
        return not self._awake.is_set()

    def stir(self) -> None:
        self.stirred_at = time.monotonic()
        self._awake.set()

    def rest(self) -> None:
        self._rested_at = time.monotonic()
        self._awake.clear()

    async def awake(self, since: float = math.inf) -> None:
        """Waits until it is awake, unless it has been after `since`, the start of the caller's last look."""
        if self._rested_at < since:
            await self._awake.wait()
