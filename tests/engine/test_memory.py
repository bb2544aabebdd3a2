"""Large requests and replies take turns, wait on disk, or are refused."""

import asyncio
import threading
import weakref

import pytest

from taskward.calls.service import reads
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.limits import MIB
from taskward.domain.refusals import Unavailable
from taskward.engine import memory as memory_module
from taskward.engine.memory import Memory
from taskward.engine.runtime import Runtime
from taskward.server.large_replies import LargeReplies
from taskward.web import heavy_work
from taskward.web.bodies import ROOM, BodyReader, give_back_room

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_a_large_request_waits_for_room_and_a_modest_one_passes_it():
    memory = Memory()
    first, _ = await memory.take(500 * MIB), await memory.take(20 * MIB)
    waiting = asyncio.ensure_future(memory.take(20 * MIB))
    await asyncio.sleep(0)
    assert await memory.take(MIB) == MIB
    assert not waiting.done()
    memory.give_back(first)
    assert await waiting == 20 * MIB


@pytest.mark.only("sqlite")
async def test_large_bodies_are_refused_until_others_give_their_room_back(world, monkeypatch):
    monkeypatch.setattr(memory_module, "_WAIT_SECONDS", 0)
    runtime, scope, body = Runtime(world.database, admin_token="x" * 32), {ROOM: []}, b"x" * 4 * MIB

    async def receive():
        return {"type": "http.request", "body": body}

    for _ in range(10):
        for _ in range(5):
            assert await BodyReader(scope, receive, len(body)).read(runtime) == body
        with pytest.raises(Unavailable):
            await BodyReader(scope, receive, len(body)).read(runtime)
        give_back_room(scope)
    assert runtime.memory.buffer(32 * MIB)


async def test_replies_that_nobody_reads_wait_on_disk():
    body, held, go_on, received = b"x" * 12 * MIB, weakref.WeakSet(), asyncio.Event(), []

    class Reply:
        pass

    async def app(scope, receive, send):
        held.add(reply := Reply())
        await send({"type": "http.response.body", "body": body})
        del reply

    async def send(message):
        await go_on.wait()
        received.append(len(message.get("body", b"")))

    replies = LargeReplies(app, Memory())
    sending = asyncio.gather(*(replies({}, None, send) for _ in range(4)))
    await asyncio.sleep(0)
    assert len(held) == 2
    go_on.set()
    await sending
    assert sum(received) == 4 * len(body)


@pytest.mark.only("sqlite")
async def test_many_callers_of_one_list_leave_readers_for_the_others(world):
    runtime, go_on = Runtime(world.database, admin_token="x" * 32), threading.Event()
    slow_list = reads(Action.READ_TASK)(lambda tx, caller, page: go_on.wait(60))
    pages = asyncio.gather(*(runtime.run(world.call(slow_list, "admin", PageRequest())) for _ in range(30)))
    try:
        await asyncio.sleep(0)
        assert await runtime.read(lambda tx: "served") == "served"
    finally:
        go_on.set()
    assert await pages == [True] * 30


async def test_long_conversions_have_a_short_queue_and_hold_up_no_shorter_one():
    go_on, many = threading.Event(), heavy_work.MANY + 1
    long = asyncio.gather(*(heavy_work.run(many, go_on.wait, 60) for _ in range(3)))
    try:
        await asyncio.sleep(0)
        assert await heavy_work.run(heavy_work.MANY, go_on.is_set) is False
        with pytest.raises(Unavailable):
            heavy_work.admit(many)
    finally:
        go_on.set()
    await long
    heavy_work.admit(many)
