"""Sends a large reply in parts, from disk if need be, so that slow readers don't fill the memory."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskward.domain.refusals import Unavailable
from taskward.engine.memory import Memory
from taskward.engine.spool import PART_BYTES, Spool


class LargeReplies:
    def __init__(self, app: ASGIApp, memory: Memory) -> None:
        self._app = app
        self._memory = memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spool: Spool | None = None

        async def send_or_spool(message: Message) -> None:
            nonlocal spool
            if len(message.get("body", b"")) <= PART_BYTES or message.get("more_body"):
                await send(message)
            else:
                spool = Spool(self._memory)
                spool.write_anyway(message["body"])

        try:
            await self._app(scope, receive, send_or_spool)
            # Only now that the endpoint has returned is its copy of the reply freed.
            if spool is not None:
                await _send_parts(spool, send)
        finally:
            if spool is not None:
                spool.close()


async def _send_parts(spool: Spool, send: Send) -> None:
    try:
        for part in spool.parts():
            await send({"type": "http.response.body", "body": part, "more_body": True})
    except Unavailable:
        return  # The server closes the connection of a reply that is unfinished.
    await send({"type": "http.response.body"})
