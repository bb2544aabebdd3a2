"""Sends a large reply in parts, from disk if need be, so that slow readers don't fill the memory."""

from collections.abc import Callable
from contextlib import ExitStack
from io import BytesIO
from tempfile import TemporaryFile
from typing import IO

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskward.engine.memory import Memory

_PART_BYTES = 256 * 1024


class LargeReplies:
    def __init__(self, app: ASGIApp, memory: Memory) -> None:
        self._app = app
        self._memory = memory

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        spooled: IO[bytes] | None = None

        async def send_or_spool(message: Message) -> None:
            nonlocal spooled
            body = message.get("body", b"")
            if len(body) <= _PART_BYTES or message.get("more_body"):
                await send(message)
            elif self._memory.buffer(len(body)):
                try:
                    await _send_parts(BytesIO(body).read, send)
                finally:
                    self._memory.unbuffer(len(body))
            elif (spooled := _on_disk(body)) is None:
                await _send_parts(BytesIO(body).read, send)

        try:
            await self._app(scope, receive, send_or_spool)
            # Only now that the endpoint has returned is its copy of the reply freed.
            if spooled is not None:
                await _send_parts(spooled.read, send)
        finally:
            if spooled is not None:
                spooled.close()


def _on_disk(body: bytes) -> IO[bytes] | None:
    """None if the disk has no room. The reply may tell of a write, so it must still be sent."""
    try:
        with ExitStack() as unless_written:
            file = unless_written.enter_context(TemporaryFile())
            file.write(body)
            file.seek(0)
            unless_written.pop_all()
    except OSError:
        return None
    return file


async def _send_parts(read: Callable[[int], bytes], send: Send) -> None:
    while part := read(_PART_BYTES):
        await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body"})
