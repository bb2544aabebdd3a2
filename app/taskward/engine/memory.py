"""Shares out the memory and the disk that large requests and replies take."""

import asyncio
from collections.abc import Callable

from taskward.domain.limits import MIB
from taskward.domain.refusals import Unavailable

_IN_TRANSIT_BYTES = 32 * MIB
_ON_DISK_BYTES = 2048 * MIB
_AT_WORK_BYTES = 80 * MIB
# No request is charged more, so the very largest leaves room for others.
_LARGEST_SHARE = 60 * MIB
# Modest requests have extra room, so that they never wait behind the largest.
_MODEST_SHARE, _MODEST_EXTRA = 2 * MIB, 32 * MIB
_WAIT_SECONDS = 5
_PARTS_A_TURN = 8


class Memory:
    """Only the event loop's thread uses it."""

    def __init__(self) -> None:
        self._in_transit = self._at_work = self._on_disk = 0
        # The size of each temporary file, by the function that drops it. The longest unused is first.
        self._files: dict[Callable[[], None], int] = {}
        self._waiting: dict[asyncio.Future[None], int] = {}
        self._pace = asyncio.Semaphore(_PARTS_A_TURN)

    async def pace(self) -> None:
        """Await it before each further part of a large body, so that a turn of the loop reads only a few."""
        async with self._pace:
            await asyncio.sleep(0)

    def buffer(self, size: int) -> bool:
        """Takes room for bytes on their way from or to a client. If there is none, they belong on disk."""
        fits = self._in_transit + size <= _IN_TRANSIT_BYTES
        self._in_transit += size if fits else 0
        return fits

    def unbuffer(self, size: int) -> None:
        self._in_transit -= size

    def use_disk(self, drop: Callable[[], None], more_bytes: int) -> None:
        """Makes room by dropping the files of the slowest clients, so that they keep nobody else out."""
        size = self._files.pop(drop, 0) + more_bytes
        self._on_disk += more_bytes
        while self._on_disk > _ON_DISK_BYTES and self._files:
            self.leave_disk(slowest := next(iter(self._files)))
            slowest()
        self._files[drop] = size

    def leave_disk(self, drop: Callable[[], None]) -> None:
        self._on_disk -= self._files.pop(drop, 0)

    async def take(self, size: int) -> int:
        """Waits for room to work on a request that has arrived. Returns the share to give back."""
        share = min(size, _LARGEST_SHARE)
        if self._take_now(share):
            return share
        turn = asyncio.get_running_loop().create_future()
        self._waiting[turn] = share
        try:
            await asyncio.wait([turn], timeout=_WAIT_SECONDS)
        except asyncio.CancelledError:
            if turn.done():
                self.give_back(share)
            raise
        finally:
            self._waiting.pop(turn, None)
        if not turn.done():
            raise Unavailable("too many large requests are waiting")
        return share

    def give_back(self, share: int) -> None:
        self._at_work -= share
        for turn, wanted in list(self._waiting.items()):
            if self._take_now(wanted):
                del self._waiting[turn]
                turn.set_result(None)

    def _take_now(self, share: int) -> bool:
        fits = self._at_work + share <= _AT_WORK_BYTES + (_MODEST_EXTRA if share <= _MODEST_SHARE else 0)
        self._at_work += share if fits else 0
        return fits
