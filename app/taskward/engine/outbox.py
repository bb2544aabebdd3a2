"""Sends one channel of the outbox: at least once, in order for each target, and past a dead receiver."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic

import structlog

from taskward.domain.identity.caller import Caller
from taskward.domain.names import SWEEPER
from taskward.domain.refusals import Unavailable
from taskward.domain.wakeups import OUTBOX
from taskward.engine.runtime import Runtime
from taskward.engine.waiters import Waiter
from taskward.services.outbox import Channel, Content, Delivery, Fate, T
from taskward.wire import Kind

log = structlog.get_logger()

# It looks this often without being woken, to find deliveries that a replica took before it died.
_LOOK_SECONDS = 5
_MOST_AT_ONCE = 500
# The other connections are left to requests.
_READS_AT_ONCE = 3


class OutboxSender(Generic[T, Content]):
    def __init__(
        self,
        runtime: Runtime,
        channel: Channel[T, Content],
        send: Callable[[Delivery[T, Content]], Awaitable[bool]],
    ) -> None:
        """`send` says whether the receiver took the delivery."""
        self._runtime, self._channel, self._send = runtime, channel, send
        self._sending: Counter[str] = Counter()
        self._running: set[asyncio.Task[None]] = set()
        self._ended: list[tuple[Delivery[T, None], Fate]] = []
        self._settling = asyncio.Lock()
        self._reading = asyncio.Semaphore(_READS_AT_ONCE)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            with self._runtime.waiters.add(Caller(SWEEPER, Kind.OBSERVER), [OUTBOX], counted=False) as waiter:
                while not waiter.closing:
                    waiter.take()
                    pause: float | None = None
                    try:
                        pause = await self._start_due(waiter)
                    except Unavailable:
                        pause = 1
                    except Exception:
                        log.exception("push_failed")
                    await waiter.wait(
                        loop.time() + min(_LOOK_SECONDS, _LOOK_SECONDS if pause is None else pause)
                    )
                    await self._runtime.pace.awake()
        finally:
            for task in self._running:
                task.cancel()

    async def _start_due(self, waiter: Waiter) -> float | None:
        """Returns the seconds until it should look again."""
        if len(self._running) >= _MOST_AT_ONCE:
            return None
        # More would only wait for their content, while their leases ran out.
        async with self._reading:
            sending = self._sending.copy()
            pause = await self._runtime.read(partial(self._channel.seconds_until_due, sending=sending))
        if pause is None or pause > 0:
            return pause
        for delivery in await self._runtime.write(partial(self._channel.take_due, sending=sending)):
            self._sending[delivery.target.host] += 1
            self._running.add(task := asyncio.create_task(self._deliver(delivery, waiter)))
            task.add_done_callback(self._running.discard)
        return 0

    async def _deliver(self, taken: Delivery[T, None], waiter: Waiter) -> None:
        try:
            ending = taken, await self._try(taken)
            # One write at a time settles all that have ended meanwhile, for the same few statements.
            self._ended.append(ending)
            async with self._settling:
                ended, self._ended = self._ended, []
                if ended:
                    await self._runtime.write(partial(self._channel.settle, ended=ended))
        except Unavailable:
            pass  # Its lease runs out, and it is taken again.
        except Exception:
            log.exception("push_failed")
        finally:
            self._sending -= Counter([taken.target.host])
            waiter.wake()

    async def _try(self, taken: Delivery[T, None]) -> Fate:
        try:
            async with self._reading:
                delivery = await self._runtime.read(partial(self._channel.read, taken=taken))
        except Unavailable:
            raise
        except Exception:
            log.exception("push_unreadable", task=taken.target.follows)
            return Fate.FAILED
        if delivery is None:
            return Fate.UNWANTED
        return Fate.DELIVERED if await self._send(delivery) else Fate.FAILED
