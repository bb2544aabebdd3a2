"""Closes the connections of clients that keep the server waiting, and limits their number and headers.

Time is counted in ticks of the running event loop. So the seconds for which the server itself was frozen or
busy are never held against a client.
"""

import asyncio
import heapq
import socket
import time
from collections import defaultdict
from contextlib import suppress
from enum import Enum, auto
from typing import Any, ClassVar, cast

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from taskward.domain.refusals import Refusal
from taskward.web.bodies import TIMED
from taskward.web.problems import problem_reply
from taskward.wire import Code

HEAD_BYTES = 128 * 1024
# Only this many connections may each hold an unfinished head of over this size.
_LARGE_HEADS, _LARGE_HEAD_BYTES = 200, 16 * 1024
# Each of these many bytes of a body makes up for one second of waiting.
BODY_BYTES_A_SECOND = 100
# Otherwise the kernel takes megabytes of a reply at once, and a slow reader seems not to read at all.
_UNSENT_BYTES = 128 * 1024


class Awaited(Enum):
    """What the server waits for the client to do."""

    HEAD = auto()
    BODY = auto()
    READING = auto()
    NEXT_REQUEST = auto()


# The last is longer than proxies and clients keep an idle connection, so that they close it first.
SECONDS = {Awaited.HEAD: 20, Awaited.BODY: 30, Awaited.READING: 60, Awaited.NEXT_REQUEST: 75}


class _HeadWithBody:
    """A transport that sends a reply's head with the start of its body, in one packet instead of two."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.close, self.is_closing = transport.close, transport.is_closing
        self._head: bytes | None = None
        self._has_begun = False

    def write(self, data: bytes) -> None:
        if self._head is not None:
            data, self._head = self._head + data, None
        elif not self._has_begun and b"\r\ncontent-length: " in data:
            self._head, self._has_begun = data, True
            return
        self._has_begun = True
        self._transport.write(data)


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, which by itself times only the pause between two requests."""

    _with_large_heads: ClassVar[set["Connection"]] = set()

    def __init__(self, *, most: int, **options: Any) -> None:
        super().__init__(**options)
        self._most = most
        self._expected = Awaited.HEAD
        self._since = time.monotonic()
        self._waited = 0.0
        self._head_bytes = self._unsent = self._unread_for = 0
        self._refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        if len(self.connections) >= self._most:
            self._make_room()
        super().connection_made(transport)
        with suppress(AttributeError, OSError):  # Not every system has the option.
            sock = transport.get_extra_info("socket")
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
        if len(self.connections) > self._most:
            self._refuse(Refusal(Code.UNAVAILABLE, "The server has too many connections. Try again shortly."))
            transport.close()

    def data_received(self, data: bytes) -> None:
        # The parser keeps an unfinished header to itself, so it is fed no more than a head may still take.
        while data and not self._refused and not self.transport.is_closing():
            room = HEAD_BYTES - self._head_bytes
            if not room:
                detail = f"The request's URL and headers are larger than {HEAD_BYTES} bytes. Send less."
                self._refuse(Refusal(Code.TOO_LARGE, detail))
                return
            part, data = data[:room], data[room:]
            self._head_bytes += len(part)
            super().data_received(part)
        if self._head_bytes > _LARGE_HEAD_BYTES and not self._refused:
            self._with_large_heads.add(self)
            if len(self._with_large_heads) > _LARGE_HEADS:
                self._refuse(
                    Refusal(Code.UNAVAILABLE, "Too many large headers are arriving. Try again shortly.")
                )
                self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._with_large_heads.discard(self)
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self.scope[TIMED] = True  # type: ignore[literal-required]
        self._expect(Awaited.HEAD)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._with_large_heads.discard(self)
        if self.scope["method"] != "HEAD":
            self.cycle.transport = cast(asyncio.Transport, _HeadWithBody(self.transport))
        self._head_bytes = 0
        self._expect(Awaited.BODY)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._head_bytes = 0
        self._waited = max(0, self._waited - len(body) / BODY_BYTES_A_SECOND)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._head_bytes = 0
        self._expect(Awaited.NEXT_REQUEST)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unread_for = 0

    def on_response_complete(self) -> None:
        """It sets no timer, since after a freeze that would close on a request that had arrived."""
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()

    def tick(self) -> None:
        """Counts one second against the client, if it is the client's turn."""
        awaited, unsent = self._awaited(), self.transport.get_write_buffer_size()
        self._unread_for = self._unread_for + 1 if 0 < self._unsent <= unsent else 0
        self._unsent = unsent
        if awaited is self._expected:
            self._waited += 1
        if self._unread_for > SECONDS[Awaited.READING] or self._waited > SECONDS[self._expected]:
            self._drop()

    def _expect(self, awaited: Awaited) -> None:
        self._expected, self._since, self._waited = awaited, time.monotonic(), 0

    def _awaited(self) -> Awaited | None:
        """None while it is the server's turn, as in a long poll, or when it has not asked for a body yet."""
        if self.transport.get_write_buffer_size():
            return Awaited.READING
        if self.cycle is None or self.cycle.response_complete:
            return self._expected
        held_back = self.flow.read_paused or self.cycle.waiting_for_100_continue or self.pipeline
        return Awaited.BODY if self._expected is Awaited.BODY and not held_back else None

    def _make_room(self) -> None:
        """Drops the oldest of the commonest kind of waiting connection, so that a flood displaces itself."""
        kinds: dict[Awaited, list[Connection]] = defaultdict(list)
        for other in cast(set[Connection], self.connections):
            awaited = other._awaited()
            under_way = awaited in (Awaited.BODY, Awaited.READING)
            if awaited and not (under_way and max(other._waited, other._unread_for) < 2):
                kinds[awaited].append(other)
        commonest = max(kinds.values(), key=len, default=[])
        # Many at once, or each new connection would pay for a look at all the others.
        for other in heapq.nsmallest(1 + len(commonest) // 16, commonest, key=lambda each: each._since):
            other._drop()

    def _drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def _refuse(self, refusal: Refusal) -> None:
        """What else arrives is thrown away. Closing on it would reset the connection and lose the reply."""
        self._refused = True
        if self.cycle is not None and not self.cycle.response_complete:
            self._drop()
            return
        reply = problem_reply(refusal)
        headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
        self.transport.write(STATUS_LINE[reply.status_code] + headers + b"connection: close\r\n\r\n")
        self.transport.write(reply.body)
        self.transport.write_eof()
