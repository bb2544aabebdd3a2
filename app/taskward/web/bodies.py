"""Reads a request's body within the limits on its size and on memory."""

from collections.abc import AsyncIterator
from functools import partial
from tempfile import SpooledTemporaryFile

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.runtime import Runtime
from taskward.web.heavy_work import values_in
from taskward.wire import Code

_REQUEST_LIMIT = "TASKWARD_MAX_REQUEST_BYTES"
# A body of up to this many bytes is read without reserving memory for it.
_SMALL = 16 * 1024
# What a body takes while it is worked on: some copies of its text, and an object for each value.
_COPIES, _VALUE_BYTES = 4, 100
# The scope key for a list of functions, each of which gives back memory that the request has reserved.
ROOM = "taskward.room"


def give_back_room(scope: Scope) -> None:
    """Call it when the request's work is done, and it only replies or waits."""
    taken = scope.get(ROOM)
    while taken:
        taken.pop()()


class BodyReader:
    def __init__(self, scope: Scope, receive: Receive, declared_size: int) -> None:
        self._room = scope.get(ROOM)
        self._receive = receive
        self._declared_size = declared_size
        self._all_read = False
        self.size = 0

    async def read(self, runtime: Runtime) -> bytes:
        limit, start = runtime.database.limits.request_bytes, b""
        while not self._all_read and self.size <= _SMALL:
            start += await self._next_part(limit, _REQUEST_LIMIT)
        if self.size <= _SMALL:
            return start
        try:
            return await self._read_large(runtime, start, limit)
        except OSError as error:
            raise Unavailable(f"no room for a request's body: {error.strerror}") from None

    async def _read_large(self, runtime: Runtime, part: bytes, limit: int) -> bytes:
        """Room to work is reserved only once all has arrived, so a slow sender keeps nobody out."""
        memory, buffered, values = runtime.memory, 0, 0
        with SpooledTemporaryFile() as spool:
            try:
                while True:
                    if buffered + len(part) == self.size and memory.buffer(len(part)):
                        buffered += len(part)
                    else:
                        spool.rollover()
                        memory.unbuffer(buffered)
                        buffered = 0
                    spool.write(part)
                    values += values_in(part)
                    part = b""
                    if self._all_read:
                        break
                    part = await self._next_part(limit, _REQUEST_LIMIT)
                if self._room is not None:
                    share = await memory.take(_COPIES * self.size + _VALUE_BYTES * values)
                    self._room.append(partial(memory.give_back, share))
                spool.seek(0)
                return spool.read()
            finally:
                memory.unbuffer(buffered)

    async def stream(self, limit: int, setting: str) -> AsyncIterator[bytes]:
        while not self._all_read:
            yield await self._next_part(limit, setting)

    async def _next_part(self, limit: int, setting: str) -> bytes:
        """Refuses the body as soon as its declared or its actual size passes the limit."""
        if self._declared_size <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            data: bytes = message.get("body", b"")
            self.size += len(data)
            self._all_read = not message.get("more_body", False)
            if self.size <= limit:
                return data
        raise Refusal(Code.TOO_LARGE, f"The request is larger than {limit} bytes ({setting}). Send less.")


def replay(body: bytes) -> Receive:
    """An ASGI `receive` that hands an SDK a body which has already been read."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive
