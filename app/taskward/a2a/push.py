"""Sends the outbox: at least once, in order for each target, and past any receiver that is dead."""

import asyncio
import importlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import structlog

from taskward.a2a import addresses, numbers
from taskward.domain.conversations import Target
from taskward.domain.identity import Caller
from taskward.domain.names import SWEEPER
from taskward.domain.refusals import Unavailable
from taskward.services import pushes
from taskward.services.pushes import Delivery
from taskward.services.runtime import Runtime
from taskward.services.waiters import PUSHES, Waiter
from taskward.wire import Kind

if TYPE_CHECKING:
    import ssl

log = structlog.get_logger()

_SEND_SECONDS = 10
_CONNECT_SECONDS = 3
# How often it looks unasked: for what another replica took and then died with.
_LOOK_SECONDS = 5
_MOST_AT_ONCE = 500


class Pusher:
    def __init__(
        self, runtime: Runtime, allow: Sequence[str], resolve: addresses.Resolve = addresses.resolve_by_system
    ) -> None:
        self._runtime, self._allow, self._resolve = runtime, allow, resolve
        self._sending: Counter[str] = Counter()
        self._running: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            with self._runtime.waiters.add(Caller(SWEEPER, Kind.OBSERVER), [PUSHES], counted=False) as waiter:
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
        finally:
            for task in self._running:
                task.cancel()

    async def _start_due(self, waiter: Waiter) -> float | None:
        """Returns the seconds until it should look again."""
        if len(self._running) >= _MOST_AT_ONCE:
            return None
        sending = self._sending.copy()
        pause = await self._runtime.read(partial(pushes.seconds_until_due, sending=sending))
        if pause is None or pause > 0:
            return pause
        for delivery in await self._runtime.write(partial(pushes.take_due, sending=sending)):
            self._sending[delivery.target.host] += 1
            self._running.add(task := asyncio.create_task(self._deliver(delivery, waiter)))
            task.add_done_callback(self._running.discard)
        return 0

    async def _deliver(self, delivery: Delivery, waiter: Waiter) -> None:
        target, delivered = delivery.target, False
        try:
            replies = await asyncio.to_thread(importlib.import_module, "taskward.a2a.replies")
            async with asyncio.timeout(_SEND_SECONDS):
                for payload in replies.notifications(delivery.conversation, target):
                    await self._post(target, numbers.restored(payload))
            delivered = True
        except Exception as error:
            if target.failures == 0:
                cause = f"its URL {error}" if isinstance(error, addresses.Barred) else type(error).__name__
                log.warning("push_undelivered", task=target.task_id, host=target.host, cause=cause)
        with suppress(Unavailable):  # Its lease runs out, and it is sent again.
            await self._runtime.write(partial(pushes.settle, delivery=delivery, delivered=delivered))
        self._sending -= Counter([target.host])
        waiter.rouse()

    async def _post(self, target: Target, payload: Any) -> None:
        import httpx

        url = httpx.URL(target.url)
        headers = {
            "host": url.netloc.decode(),
            "content-type": "application/json" if target.legacy else "application/a2a+json",
        }
        if target.token:
            headers["x-a2a-notification-token"] = target.token
        if target.scheme and target.credentials:
            headers["authorization"] = f"{target.scheme} {target.credentials}"
        options: dict[str, Any] = {
            "json": payload,
            "headers": headers,
            "extensions": {"sni_hostname": url.raw_host.decode()},
        }
        timeout = httpx.Timeout(_SEND_SECONDS, connect=_CONNECT_SECONDS)
        # No proxy and no redirect: either would lead to an address that was never vetted.
        async with httpx.AsyncClient(verify=_trusted(), trust_env=False, timeout=timeout) as client:
            for address in await addresses.vet(target.url, self._allow, self._resolve):
                with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                    async with client.stream("POST", url.copy_with(host=address), **options) as reply:
                        reply.raise_for_status()
                        return
        raise ConnectionError


@cache
def _trusted() -> "ssl.SSLContext":
    import httpx

    return httpx.create_ssl_context()
