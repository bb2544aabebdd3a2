"""Sends notifications: one loop for each receiver, so that none waits for another.

It shares the outbox's tables and lease, but not `OutboxSender`. That sends each event alone, to any target,
and cancels a send that outlasts the lease. Here a burst is one message, only a process that has a URL can
send to it, and a call of Apprise can't be cancelled, so the lease is renewed instead.
"""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

import structlog

from taskward.domain.notifications import wording
from taskward.domain.refusals import Unavailable
from taskward.engine.runtime import Runtime
from taskward.services import notifications
from taskward.services.notifications import Finding, News
from taskward.services.outbox import LEASE

if TYPE_CHECKING:
    from taskward.notifications.receivers import Receiver, Result

log = structlog.get_logger()

_TICK_SECONDS = 1.0
# Some items come with time alone, and make no event.
_QUIET_TICKS = 5
# However long the list is, reading it takes about a twentieth of the time.
_REST_FACTOR, _LONGEST_REST_SECONDS = 20, 30
_RENEW_SECONDS = LEASE.total_seconds() / 4
_HURRIED_SECONDS = 0.1
_STOP_SECONDS = 3


class Notifier:
    def __init__(self, runtime: Runtime, receivers: Sequence["Receiver"] = (), local_url: str = "") -> None:
        """Links begin with the runtime's public URL, or else with `local_url`."""
        self.services = {each.id: each.service for each in receivers}
        self._runtime = runtime
        self._senders = [_Sender(runtime, each, runtime.public_url or local_url) for each in receivers]
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self._senders:
            self._runtime.pace.longest_rest = _LONGEST_REST_SECONDS
            # Before the first request, which may close a run.
            with suppress(Unavailable):
                await self._runtime.write(partial(notifications.register, ids=self.services))
        self._tasks.update(asyncio.create_task(sender.run()) for sender in self._senders)
        try:
            yield
            await self.send_now(_STOP_SECONDS)
        finally:
            for task in self._tasks:
                task.cancel()

    async def send_now(self, seconds: float) -> None:
        """Returns once each receiver has all the news or has failed, or else after that long."""
        hurried = [asyncio.create_task(sender.finish()) for sender in self._senders]
        for task in hurried:
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        if hurried:
            await asyncio.wait(hurried, timeout=seconds)


class _Sender:
    def __init__(self, runtime: Runtime, receiver: "Receiver", url: str) -> None:
        self._runtime, self._receiver, self._url = runtime, receiver, url
        self._one_at_a_time = asyncio.Lock()
        self._reading_took = 0.0
        self._faulty = False

    async def run(self) -> None:
        waiters = self._runtime.waiters
        while True:
            head, looked_at = waiters.head, time.monotonic()
            found = await self._round(hurry=False)
            rest = min(_REST_FACTOR * self._reading_took, _LONGEST_REST_SECONDS)
            await asyncio.sleep(max(_TICK_SECONDS, rest))
            for _ in range(_QUIET_TICKS - 1):
                if found and found.after.due_at is None and waiters.head == head:
                    await asyncio.sleep(_TICK_SECONDS)
            await self._runtime.pace.awake(since=looked_at)

    async def finish(self) -> None:
        """Tries once to send all that is known by now, unless the last try has just failed."""
        while found := await self._round(hurry=True):
            another_replica_sends = found.after.lease and not found.after.failures
            if found.caught_up and not another_replica_sends:
                return
            await asyncio.sleep(_HURRIED_SECONDS)

    async def _round(self, *, hurry: bool) -> Finding | None:
        try:
            async with self._one_at_a_time:
                found = await self._look_and_send(hurry)
            self._faulty = False
            return found
        except Unavailable:
            return None
        except Exception:
            if not self._faulty:
                log.exception("notifications_stuck", receiver=self._receiver.name)
            self._faulty = True
            return None

    async def _look_and_send(self, hurry: bool) -> Finding:
        runtime, key, clock = self._runtime, self._receiver.id, asyncio.get_running_loop().time
        while True:
            began = clock()
            found = await runtime.read(partial(notifications.look, recipient_id=key, hurry=hurry))
            self._reading_took, lease = clock() - began, secrets.token_hex(8)
            if found is None:
                await runtime.write(partial(notifications.register, ids=[key]))
            elif found.after == found.before and not found.news:
                return found
            elif await runtime.write(partial(notifications.begin, found=found, lease=lease)):
                if found.news:
                    await self._send(found, found.news, lease)
                return found

    async def _send(self, found: Finding, news: News, lease: str) -> None:
        receiver = self._receiver
        linked = [(entry.text, self._link(news, *entry.page)) for entry in news.entries]
        body = wording.body(linked, news.total, self._link(news), receiver.room)
        renewing = asyncio.create_task(self._keep_renewing(lease))
        try:
            result = await receiver.send(news.title, body)
        finally:
            renewing.cancel()
        if result.cause is None:
            log.info("notification_sent", receiver=receiver.name, count=news.total)
        elif not found.before.failures or result.cause != found.before.cause:
            log.warning("notification_failed", receiver=receiver.name, cause=result.cause)
        await self._record(news, lease, result)

    async def _keep_renewing(self, lease: str) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(Unavailable):
                await self._runtime.write(
                    partial(notifications.renew, recipient_id=self._receiver.id, lease=lease)
                )

    async def _record(self, news: News, lease: str, result: "Result") -> None:
        """It waits out an outage of the database, or the message would be sent again."""
        settle = partial(
            notifications.settle, recipient_id=self._receiver.id, lease=lease, news=news, **result._asdict()
        )
        while True:
            with suppress(Unavailable):
                return await self._runtime.write(settle)
            await asyncio.sleep(_TICK_SECONDS)

    def _link(self, news: News, *page: str) -> str:
        query = f"?workspace={news.workspace}" if news.workspace else ""
        return f"{self._url}/{'/'.join(quote(each, safe='') for each in page)}{query}"
