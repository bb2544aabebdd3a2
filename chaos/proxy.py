"""A TCP proxy on loopback that cuts connections and loses replies, for HTTP and PostgreSQL alike."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random
from typing import cast

LOOPBACK = "127.0.0.1"
# Left to itself, Linux lets a socket take tens of megabytes, and no reply would ever block its sender.
_RECEIVE_BYTES = 1 << 17
_LARGE_BYTES = 1 << 20


class Proxy:
    """`targets` gives the ports that are up just now. Each connection goes to one of them."""

    def __init__(self, targets: Callable[[], list[int]], random: Random) -> None:
        self._targets = targets
        self._random = random
        self._links: set[_End] = set()
        self._joining: set[asyncio.Task[None]] = set()
        self._loss = 0.0
        self._silent = False
        self._caught: asyncio.Future[asyncio.Transport] | None = None
        self.replies_lost = 0

    async def __aenter__(self) -> "Proxy":
        self._server = await asyncio.get_running_loop().create_server(self._accept, LOOPBACK, 0)
        self.port: int = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        self.cut()

    def cut(self) -> int:
        """Ends every connection, and counts them."""
        links = list(self._links)
        for link in links:
            link.abort()
        return len(links)

    @contextmanager
    def losing(self, share: float, *, silently: bool = False) -> Iterator[None]:
        """Requests arrive, and this share of the replies breaks off. `silently` leaves the caller waiting."""
        self._loss, self._silent = share, silently
        try:
            yield
        finally:
            self._loss = 0
            for link in [link for link in self._links if link.deaf]:
                link.abort()

    @contextmanager
    def holding_a_large_reply(self) -> Iterator[asyncio.Future[asyncio.Transport]]:
        """Stops reading the next reply that passes a megabyte, until the block ends. The future says when."""
        self._caught = caught = asyncio.get_running_loop().create_future()
        try:
            yield caught
        finally:
            self._caught = None
            if caught.done() and not caught.result().is_closing():
                caught.result().resume_reading()

    def _accept(self) -> "_End":
        caller = _End(lambda data: caller.pass_on(data), lambda: self._links.discard(caller))
        self._links.add(caller)
        self._joining.add(joining := asyncio.create_task(self._join(caller)))
        joining.add_done_callback(self._joining.discard)
        return caller

    async def _join(self, caller: "_End") -> None:
        server = _End(lambda data: self._reply(caller, server, data), lambda: None)
        with suppress(OSError, IndexError):
            port = self._random.choice(self._targets())
            link, _ = await asyncio.get_running_loop().create_connection(lambda: server, LOOPBACK, port)
            link.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BYTES)
            return caller.pair_with(server)
        return caller.abort()

    def _reply(self, caller: "_End", server: "_End", data: bytes) -> None:
        if caller.deaf:
            return
        if self._caught and not self._caught.done() and server.unanswered_bytes > _LARGE_BYTES:
            server._transport.pause_reading()
            self._caught.set_result(server._transport)
        if not self._loss or self._random.random() >= self._loss:
            server.pass_on(data)
            return
        self.replies_lost += 1
        caller.deaf = True
        if not self._silent:
            server.pass_on(data[: self._random.choice([0, len(data) // 2])])
            caller.abort()


class _End(asyncio.Protocol):
    def __init__(self, on_data: Callable[[bytes], None], on_close: Callable[[], None]) -> None:
        self._on_data, self._on_close = on_data, on_close
        self._transport: asyncio.Transport | None = None
        self._other: _End | None = None
        self._early = b""
        self._closed = False
        self.deaf = False
        # What it has received since the other end last did.
        self.unanswered_bytes = 0

    def pair_with(self, other: "_End") -> None:
        self._other, other._other = other, self
        for end in (self, other):
            end.pass_on(end._early)
        if self._closed or other._closed:
            self.abort()

    def pass_on(self, data: bytes) -> None:
        if self._other is None or self._other._transport is None:
            self._early += data
        elif not self._other._transport.is_closing():
            self._other._transport.write(data)

    def abort(self) -> None:
        for end in filter(None, (self, self._other)):
            end._closed = True
            if end._transport:
                end._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        if self._closed:
            self.abort()

    def data_received(self, data: bytes) -> None:
        self.unanswered_bytes += len(data)
        if self._other:
            self._other.unanswered_bytes = 0
        self._on_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = True
        self._on_close()
        if self._other and self._other._transport:
            self._other._transport.close()
