"""Sends A2A push notifications, as one channel of the outbox."""

import asyncio
from collections.abc import Sequence

import structlog

from taskward.a2a import addresses
from taskward.domain.tasks.conversations import Conversation, Target
from taskward.engine.outbox import OutboxSender
from taskward.engine.runtime import Runtime
from taskward.services.outbox import Delivery
from taskward.services.tasks.pushes import PUSHES
from taskward.web import lazy_imports

log = structlog.get_logger()

_SEND_SECONDS = 10
_MOST_REMEMBERED = 10_000


class Pusher:
    def __init__(
        self, runtime: Runtime, allow: Sequence[str], resolve: addresses.Resolve = addresses.resolve_by_system
    ) -> None:
        self._allow, self._resolve = allow, resolve
        self.run = OutboxSender(runtime, PUSHES, self._send).run
        # One change can make many notifications. If every retry began with the first, a receiver would
        # append the same chunks again, and a slow one would never get to the last.
        self._accepted: dict[tuple[str, str, bool, int], int] = {}

    async def _send(self, delivery: Delivery[Target, Conversation]) -> bool:
        target = delivery.target
        webhooks = await lazy_imports.load("taskward.a2a.webhooks")
        key = (target.id, target.url, target.legacy, delivery.event_id)
        accepted = self._accepted.pop(key, 0)
        try:
            payloads = await asyncio.to_thread(webhooks.payloads, delivery.content, target)
            async with asyncio.timeout(_SEND_SECONDS):
                for payload in payloads[accepted:]:
                    await webhooks.post(target, payload, self._allow, self._resolve)
                    accepted += 1
        except Exception as error:
            if target.failures == 0:
                cause = str(error) if isinstance(error, webhooks.Undelivered) else type(error).__name__
                log.warning("push_undelivered", task=target.task_id, host=target.host, cause=cause)
            if accepted:
                self._accepted[key] = accepted
            if len(self._accepted) > _MOST_REMEMBERED:
                del self._accepted[next(iter(self._accepted))]
            return False
        return True
