"""Reads a request's body within the limits on its size and on memory."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope

from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.runtime import Runtime
from taskward.engine.spool import Spool
from taskward.web.heavy_work import values_in
from taskward.wire import Code

_REQUEST_LIMIT = "TASKWARD_MAX_REQUEST_BYTES"
# A body of up to this many bytes is read without reserving memory for it.
_SMALL = 16 * 1024
# What a body takes while it is worked on: some copies of its text, and an object for each value.
_COPIES, _VALUE_BYTES = 4, 100
# The scope key for a list of functions, each of which gives back memory that the request has reserved.
ROOM = "taskward.room"
# The scope has this key if the server closes the connections of slow clients. An embedder's may not.
TIMED = "taskward.timed"
_READ_SECONDS = 120


def give_back_room(scope: Scope) -> None:
    """Call it when the request's work is done, and it only replies or waits."""
    taken = scope.get(ROOM)
    while taken:
        taken.pop()()


class BodyReader:
    def __init__(self, scope: Scope, receive: Receive, declared_size: int) -> None:
        self._room = scope.get(ROOM)
        self._is_timed = TIMED in scope
        self._deadline: float | None = None
        self._receive = receive
        self._declared_size = declared_size
        self._all_read = False
        self.size = 0

    async def read(self, runtime: Runtime) -> bytes:
        limit, start = runtime.database.limits.request_bytes, b""
        self._deadline = None if self._is_timed else asyncio.get_running_loop().time() + _READ_SECONDS
        while not self._all_read and self.size <= _SMALL:
            start += await self._next_part(limit, _REQUEST_LIMIT)
        if self.size <= _SMALL:
            return start
        # Room to work is reserved only once all has arrived, so a slow sender keeps nobody out.
        with Spool(runtime.memory) as spool:
            values = _add(spool, start)
            del start
            while not self._all_read:
                await runtime.memory.pace()
                values += _add(spool, await self._next_part(limit, _REQUEST_LIMIT))
            if self._room is not None:
                share = await runtime.memory.take(_COPIES * self.size + _VALUE_BYTES * values)
                self._room.append(partial(runtime.memory.give_back, share))
            return b"".join(spool.parts(-1))

    async def stream(self, limit: int, setting: str) -> AsyncIterator[bytes]:
        while not self._all_read:
            yield await self._next_part(limit, setting)

    async def _next_part(self, limit: int, setting: str) -> bytes:
        """Refuses the body as soon as its declared or its actual size passes the limit."""
        if self._declared_size <= limit:
            message = await (self._receive() if self._deadline is None else self._receive_in_time())
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            data: bytes = message.get("body", b"")
            self.size += len(data)
            self._all_read = not message.get("more_body", False)
            if self.size <= limit:
                return data
        raise Refusal(Code.TOO_LARGE, f"The request is larger than {limit} bytes ({setting}). Send less.")

    async def _receive_in_time(self) -> Message:
        try:
            async with asyncio.timeout_at(self._deadline):
                return await self._receive()
        except TimeoutError:
            raise Unavailable("a request's body did not arrive in time") from None


def _add(spool: Spool, part: bytes) -> int:
    """Returns about how many values the part has."""
    spool.write(part)
    return values_in(part)


def replay(body: bytes) -> Receive:
    """An ASGI `receive` that hands an SDK a body which has already been read."""

    async def receive() -> Message:
        return {"type": "http.request", "body": body}

    return receive
