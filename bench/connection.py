"""Keep-alive HTTP connections that cost next to nothing, because they share the cores with the server."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import httptools
import msgspec


class Refused(Exception):
    """A reply that was not a success. It ends the scenario: a figure with errors in it means nothing."""


class Connection(asyncio.Protocol):
    """Sends one request at a time."""

    def __init__(self, port: int) -> None:
        self._host = f"127.0.0.1:{port}"
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None

    @property
    def closed(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        self._transport.abort()

    async def read(self, path: str, token: str) -> bytes:
        """The body of the successful reply."""
        return _success("GET", path, *await self.send("GET", path, token))

    async def write(self, method: str, path: str, token: str, body: object, headers: str = "") -> bytes:
        """Sends JSON, by default with a new idempotency key as the real client does."""
        reply = self.send(method, path, token, msgspec.json.encode(body), headers or new_key())
        return _success(method, path, *await reply)

    def send(
        self, method: str, path: str, token: str, content: bytes = b"", headers: str = ""
    ) -> asyncio.Future[tuple[int, bytes]]:
        """Sends at once. The future gives the status and the body, whatever they are."""
        if self.closed:
            raise ConnectionError("The server closed the connection.")
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: {self._host}\r\nAuthorization: Bearer {token}\r\n{headers}"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.writelines((head.encode(), content))
        return self._reply

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_exception(exc or ConnectionError("The server closed the connection."))

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result((self._parser.get_status_code(), b"".join(self._chunks)))
        self._chunks.clear()


class EventStream(Connection):
    """Reads server-sent events, and keeps only their number."""

    events = 0

    async def follow(self, token: str) -> None:
        """Reads the agent's new events until it is cancelled."""
        await self.read("/v1/events/stream?cursor=now", token)
        raise ConnectionError("The server ended a stream.")

    def on_body(self, chunk: bytes) -> None:
        self.events += chunk.count(b"\ndata: ")


Kind = TypeVar("Kind", bound=Connection)


async def connect(port: int, kind: type[Kind] = Connection) -> Kind:
    _, connection = await asyncio.get_running_loop().create_connection(lambda: kind(port), "127.0.0.1", port)
    return connection


def new_key() -> str:
    # Random keys, not counted ones, so that the server's index of them works as hard as in real use.
    return f"Idempotency-Key: {secrets.token_hex(16)}\r\n"


def _success(method: str, path: str, status: int, body: bytes) -> bytes:
    if status >= 300:
        raise Refused(f"{method} {path} answered {status}: {body.decode(errors='replace')}")
    return body


class Crowd:
    """Connections and background clients that end together. A client that fails ends them all."""

    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._connections: list[Connection] = []
        self._clients: list[asyncio.Task[None]] = []

    async def connect(self, port: int, kind: type[Kind] = Connection) -> Kind:
        self._connections.append(connection := await connect(port, kind))
        return connection

    def spawn(self, client: Coroutine[Any, Any, None]) -> None:
        self._clients.append(self._group.create_task(client))

    def disperse(self) -> None:
        for client in self._clients:
            client.cancel()
        for connection in self._connections:
            connection.close()


@asynccontextmanager
async def gathering() -> AsyncIterator[Crowd]:
    async with asyncio.TaskGroup() as group:
        crowd = Crowd(group)
        try:
            yield crowd
        finally:
            crowd.disperse()
