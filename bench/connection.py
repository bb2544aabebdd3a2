"""A keep-alive HTTP connection that costs next to nothing, because it shares the cores with the server."""

import asyncio
import secrets

import httptools
import msgspec


class Refused(Exception):
    """A reply that was not a success. It ends the run: a figure with errors in it means nothing."""


class Connection(asyncio.Protocol):
    """Sends one request at a time, each with a new idempotency key, as the real client does."""

    def __init__(self, port: int) -> None:
        self._host = f"127.0.0.1:{port}"
        self._parser = httptools.HttpResponseParser(self)
        self._chunks: list[bytes] = []
        self._reply: asyncio.Future[tuple[int, bytes]] | None = None

    @classmethod
    async def open(cls, port: int) -> "Connection":
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: cls(port), "127.0.0.1", port
        )
        return connection

    def close(self) -> None:
        self._transport.close()

    async def write(self, method: str, path: str, token: str, body: object) -> bytes:
        """Sends a JSON body, and returns the body of the successful reply."""
        if self._transport.is_closing():
            raise ConnectionError("The server closed the connection.")
        content = msgspec.json.encode(body)
        # Random keys, not counted ones, so that the server's index of them works as hard as in real use.
        head = (
            f"{method} {path} HTTP/1.1\r\nHost: {self._host}\r\nAuthorization: Bearer {token}\r\n"
            f"Idempotency-Key: {secrets.token_hex(16)}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n"
        )
        self._reply = asyncio.get_running_loop().create_future()
        self._transport.write(head.encode() + content)
        status, reply = await self._reply
        if status >= 300:
            raise Refused(f"{method} {path} answered {status}: {reply.decode(errors='replace')}")
        return reply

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
