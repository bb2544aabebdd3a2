"""Large requests and replies take turns, wait on disk, or are refused."""

import asyncio
import gc
import threading
import tracemalloc
import weakref
from itertools import pairwise, takewhile

import httpx
import pytest

from taskward.calls.service import reads
from taskward.dashboard import rendering
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.limits import MIB
from taskward.domain.refusals import Unavailable
from taskward.domain.tasks.requests import TaskWait
from taskward.engine import memory as memory_module
from taskward.engine.memory import Memory
from taskward.engine.runtime import Runtime
from taskward.engine.spool import Spool
from taskward.server.app import create_app
from taskward.server.large_replies import LargeReplies
from taskward.services.dashboard import frame
from taskward.services.tasks import tasks
from taskward.web import bodies, heavy_work, streaming
from taskward.web.bodies import ROOM, BodyReader, give_back_room
from taskward.web.waiting import polls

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

    replies = LargeReplies(app, memory := Memory())
    sending = asyncio.gather(*(replies({}, None, send) for _ in range(4)))
    await asyncio.sleep(0)
    assert len(held) == 0
    assert not memory.buffer(12 * MIB)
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


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(("limit", "at_once"), [(100, 6), (101, 2)])
async def test_only_long_pages_are_read_two_at_a_time(world, limit, at_once):
    runtime, together, inside = Runtime(world.database, admin_token="x" * 32), threading.Barrier(at_once), []

    @reads(Action.READ_TASK)
    def count(tx, caller, page):
        inside.append(tx)
        together.wait(20)
        seen = len(inside)
        together.wait(20)
        inside.remove(tx)
        return seen

    pages = (runtime.run(world.call(count, "admin", PageRequest(limit=limit))) for _ in range(12))
    assert await asyncio.gather(*pages) == [at_once] * 12


@pytest.mark.only("sqlite")
async def test_the_dashboard_reads_no_more_pages_than_it_is_rendering(world, monkeypatch):
    runtime, go_on, read = Runtime(world.database, admin_token="x" * 32), threading.Event(), []
    app, page = create_app(runtime), rendering.page
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")
    async with runtime.running(), client:
        link = await client.post("/v1/dashboard-links", headers={"authorization": f"Bearer {'x' * 32}"})
        await client.get(link.json()["url"], follow_redirects=True)
        monkeypatch.setattr(rendering, "page", lambda *a, **k: go_on.wait(60) and page(*a, **k))
        run = runtime.run
        runtime.run = lambda call: read.append(call.service) or run(call)
        pages = asyncio.gather(*(client.get("/tasks") for _ in range(8)))
        try:
            async with asyncio.timeout(30):
                while len(app.state.dashboard_turns["default"]._waiters or ()) + read.count(frame.frame) < 8:
                    await asyncio.sleep(0.01)
            assert read.count(frame.frame) == 3
        finally:
            go_on.set()
        assert [each.status_code for each in await pages] == [200] * 8


async def test_long_conversions_hold_up_no_shorter_one():
    go_on = threading.Event()
    long = asyncio.ensure_future(heavy_work.run(heavy_work.MANY + 1, go_on.wait, 60))
    try:
        await asyncio.sleep(0)
        assert await heavy_work.run(heavy_work.MANY, go_on.is_set) is False
    finally:
        go_on.set()
    await long


async def test_large_tasks_are_read_in_turn_and_hold_up_no_small_one(world):
    runtime = Runtime(world.database, admin_token="x" * 32)
    large, small = world.send(body="x" * 6 * MIB), world.send()
    began, go_on, inside = threading.Semaphore(0), threading.Event(), []

    def slowly(tx):
        inside.append(len(tasks.get_task(tx, world.callers["planner"], large.id).body))
        began.release()
        go_on.wait(60)

    async with runtime.running():
        reading = asyncio.gather(*(runtime.read(slowly) for _ in range(10)))
        try:
            await asyncio.to_thread(began.acquire, timeout=60)
            assert (await runtime.run(world.call(tasks.get_task, "planner", small.id))).id == small.id
            assert inside == [6 * MIB]
        finally:
            go_on.set()
        await reading
    assert inside == [6 * MIB] * 10


@pytest.mark.only("sqlite")
async def test_requests_that_are_woken_together_share_no_snapshot_for_large_tasks(world):
    runtime = Runtime(world.database, admin_token="x" * 32)
    ids = [world.send(body=body).id for body in ("x", "x", "x" * 50_000, "x" * 50_000)]
    snapshot = reads(Action.READ_TASK)(lambda tx, caller, task_id: tasks.get_task(tx, caller, task_id) and tx)
    together = (runtime.read_with_others(world.call(snapshot, "planner", each)) for each in ids)
    used = await asyncio.gather(*together)
    assert used[0] is used[1]
    assert len(set(used)) == 3


@pytest.mark.only("sqlite")
async def test_a_long_poll_keeps_no_copy_of_a_large_task_while_it_waits(world):
    runtime, task_id = Runtime(world.database, admin_token="x" * 32), world.send(input=[0] * 43_211).id
    wait = TaskWait.parse({"wait": 60, "afterVersion": 1})
    async with runtime.running():
        call, answers = runtime.run, []

        async def counted(each):
            return (await call(each), answers.append(True))[0]

        runtime.run = counted
        waiting = asyncio.ensure_future(polls.task(runtime, world.callers["planner"], task_id, wait))
        async with asyncio.timeout(30):
            while not answers or any(type(each) is list and len(each) == 43_211 for each in gc.get_objects()):
                gc.collect()
                await asyncio.sleep(0.01)
        runtime.waiters.close()
        assert len((await waiting).input) == 43_211


def test_at_the_cap_on_temporary_files_the_slowest_client_loses_its_own(monkeypatch):
    monkeypatch.setattr(memory_module, "_IN_TRANSIT_BYTES", 0)
    monkeypatch.setattr(memory_module, "_ON_DISK_BYTES", 2 * MIB)
    memory, data = Memory(), b"x" * MIB
    with Spool(memory) as reading, Spool(memory) as stalled, Spool(memory) as new:
        reading.write(data)
        stalled.write(data)
        parts = reading.parts()
        so_far = next(parts) + next(parts)
        new.write(data)
        assert so_far + b"".join(parts) == b"".join(new.parts()) == data
        with pytest.raises(Unavailable):
            next(stalled.parts())
        with pytest.raises(Unavailable):
            stalled.write(data)


async def test_a_large_chunk_of_a_stream_waits_on_disk_and_no_ping_comes_inside_it():
    memory, size = Memory(), 40 * MIB

    async def chunks():
        yield b"x" * size

    tracemalloc.start()
    try:
        stream = streaming.in_parts(memory, streaming.with_pings(chunks(), b"", 0))
        while not (first := await anext(stream)):
            pass
        assert tracemalloc.get_traced_memory()[0] < size / 2
    finally:
        tracemalloc.stop()
    rest = [len(part) async for part in stream]
    assert len(first) + sum(takewhile(bool, rest)) == size


@pytest.mark.only("sqlite")
async def test_under_another_server_a_body_that_stalls_is_refused(world, monkeypatch):
    monkeypatch.setattr(bodies, "_READ_SECONDS", 0)
    runtime = Runtime(world.database, admin_token="x" * 32)

    async def receive():
        await asyncio.sleep(0.001)
        return {"type": "http.request", "body": b"{}"}

    with pytest.raises(Unavailable):
        await BodyReader({}, receive, 2).read(runtime)
    assert await BodyReader({bodies.TIMED: True}, receive, 2).read(runtime) == b"{}"


async def test_a_turn_of_the_loop_lets_only_a_few_large_bodies_go_on():
    memory = Memory()
    pacing = [asyncio.ensure_future(memory.pace()) for _ in range(100)]
    done = [0]
    while done[-1] < len(pacing):
        await asyncio.sleep(0)
        done.append(sum(each.done() for each in pacing))
    assert max(after - before for before, after in pairwise(done)) == memory_module._PARTS_A_TURN
