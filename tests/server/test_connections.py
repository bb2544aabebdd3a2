"""Slow and silent clients. The tests give the ticks, so no time passes."""

import asyncio
import socket
from contextlib import suppress

import pytest
import uvicorn
from uvicorn.server import ServerState

from harness.servers import ok, refused
from taskward.server import connections
from taskward.server.connections import HEAD_BYTES, SECONDS, Awaited, Connection

pytestmark = pytest.mark.anyio

GET = b"GET / HTTP/1.1\r\n\r\n"
POLL = b"GET /poll HTTP/1.1\r\n\r\n"
UPLOAD = b"POST / HTTP/1.1\r\nContent-Length: 100000\r\n\r\n"


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def app(scope, receive, send):
    if scope["path"] == "/poll":
        await asyncio.Event().wait()
    while (await receive()).get("more_body"):
        pass
    sized = [(b"content-length", b"1")] if scope["path"] == "/sized" else []
    await send({"type": "http.response.start", "status": 200, "headers": sized})
    await send({"type": "http.response.body", "body": b"x" * (4_000_000 if scope["path"] == "/large" else 1)})


class Client:
    def __init__(self, sock, connection):
        self.socket, self.connection = sock, connection

    async def send(self, data):
        self.socket.sendall(data)
        for _ in range(10):
            await asyncio.sleep(0)

    async def wait(self, seconds, sending=b""):
        for _ in range(seconds):
            if self.is_open:
                await self.send(sending)
                self.connection.tick()

    @property
    def is_open(self):
        return not self.connection.transport.is_closing()


@pytest.fixture
async def connect():
    config, state, clients = uvicorn.Config(app, log_config=None, ws="none"), ServerState(), []

    async def connect(data):
        ours, theirs = socket.socketpair()
        _, connection = await asyncio.get_running_loop().connect_accepted_socket(
            lambda: Connection(most=4, config=config, server_state=state, app_state={}), theirs
        )
        clients.append(Client(ours, connection))
        with suppress(BrokenPipeError):
            await clients[-1].send(data)
        return clients[-1]

    yield connect
    for client in clients:
        client.connection.transport.abort()
        client.socket.close()
    for task in state.tasks:
        task.cancel()
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    ("start", "drip", "awaited"),
    [
        (b"", b"", Awaited.HEAD),
        (b"GET / HTTP/1.1\r\nX: ", b"x", Awaited.HEAD),
        (GET + b"GET / HT", b"", Awaited.HEAD),
        (UPLOAD + b"x" * 50_000, b"", Awaited.BODY),
        (UPLOAD, b"x", Awaited.BODY),
        (GET, b"\r\n", Awaited.NEXT_REQUEST),
        (b"GET /large HTTP/1.1\r\n\r\n", b"", Awaited.READING),
    ],
    ids=["nothing", "dripped head", "second head", "half a body", "dripped body", "idle", "unread reply"],
)
async def test_a_client_that_keeps_the_server_waiting_is_dropped(connect, start, drip, awaited):
    client = await connect(start)
    await client.wait(SECONDS[awaited], drip)
    assert client.is_open
    await client.wait(2, drip)
    assert not client.is_open


@pytest.mark.parametrize(
    ("start", "each_second"),
    [(POLL, b""), (UPLOAD, b"x" * 100), (UPLOAD.replace(b" / ", b" /poll ") + b"x" * 70_000, b"")],
    ids=["long poll", "steady upload", "upload that the server is not reading"],
)
async def test_a_client_that_does_its_part_is_kept(connect, start, each_second):
    client = await connect(start)
    await client.wait(200, each_second)
    assert client.is_open


async def test_a_slow_reader_is_kept(connect):
    client = await connect(b"GET /large HTTP/1.1\r\n\r\n")
    for _ in range(5):
        await client.wait(50)
        assert client.socket.recv(500_000)
    assert client.is_open


async def test_at_the_limit_silent_connections_make_way_and_busy_ones_do_not(connect):
    poll, kept_alive = await connect(POLL), await connect(GET)
    silent = [await connect(b"") for _ in range(10)]
    assert (await connect(GET)).socket.recv(12) == b"HTTP/1.1 200"
    assert [each.is_open for each in (poll, kept_alive, silent[0])] == [True, True, False]
    polls = [poll, *[await connect(POLL) for _ in range(3)]]
    assert (await connect(GET)).socket.recv(12) == b"HTTP/1.1 503"
    assert all(each.is_open for each in polls)


@pytest.mark.only("sqlite")
def test_headers_have_a_limit(server):
    ok(server.admin.get("/v1/me", headers={"x-padding": "x" * (HEAD_BYTES - 1000)}))
    for size in (HEAD_BYTES, 8_000_000):
        refused(server.admin.get("/v1/me", headers={"x-padding": "x" * size}), 413, "too_large")


async def test_only_so_many_large_heads_may_be_unfinished_at_once(connect, monkeypatch):
    monkeypatch.setattr(connections, "_LARGE_HEADS", 1)
    begun = b"GET / HTTP/1.1\r\nCookie: " + b"x" * 20_000
    first, second = await connect(begun), await connect(begun)
    assert second.socket.recv(12) == b"HTTP/1.1 503"

    await first.send(b"\r\n\r\n")

    assert first.socket.recv(12) == b"HTTP/1.1 200"
    assert (await connect(begun)).is_open


@pytest.mark.parametrize(("method", "ending"), [(b"GET", b"\r\n\r\nx"), (b"HEAD", b": 1\r\n\r\n")])
async def test_a_short_reply_is_one_write(connect, monkeypatch, method, ending):
    client, writes = await connect(b""), []
    monkeypatch.setattr(client.connection.transport, "write", writes.append)

    await client.send(method + b" /sized HTTP/1.1\r\n\r\n")

    assert [each.startswith(b"HTTP/1.1 200") and each.endswith(ending) for each in writes] == [True]
