"""Protobuf's conversions are slow, so those of large data must not run on the event loop."""

import asyncio
import json
import threading
from collections import Counter

import httpx
import pytest
from google.protobuf import json_format

from harness.servers import ok
from taskward.a2a.stepping import Stepper, on_loop
from taskward.engine.runtime import Runtime
from taskward.server.app import create_app
from taskward.web import heavy_work

pytestmark = pytest.mark.anyio

TOKEN = "x" * 32
DATA = {"rows": list(range(1500))}


@pytest.fixture
def converted(monkeypatch):
    """Counts the values that are converted, by whether that was on the loop."""
    counts = Counter()

    def count(owner, name):
        convert = getattr(owner, name)

        def counted(*arguments):
            counts[threading.current_thread() is threading.main_thread()] += 1
            return convert(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(json_format._Parser, "_ConvertValueMessage")
    count(json_format._Printer, "_ValueMessageToJsonObject")
    return counts


@pytest.mark.only("sqlite")
async def test_large_data_is_converted_off_the_loop(world, converted):
    runtime = Runtime(world.database, admin_token=TOKEN)
    transport = httpx.ASGITransport(create_app(runtime))
    headers = {"authorization": f"Bearer {TOKEN}", "a2a-version": "1.0"}
    async with runtime.running(), httpx.AsyncClient(transport=transport, headers=headers) as client:

        async def call(method, **params):
            converted.clear()
            body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            reply = await client.post("http://localhost/a2a", json=body)
            assert converted[True] == 0
            assert len(DATA["rows"]) <= converted[False] < 50 * len(DATA["rows"])
            return reply

        # Unlike a part's data, its metadata has to pass through protobuf.
        parts = [{"data": {"rows": DATA["rows"] * 50}, "metadata": DATA}]
        message = {"messageId": "m", "role": "ROLE_USER", "parts": parts}
        sent = await call("SendMessage", message=message, configuration={"returnImmediately": True})
        task = sent.json()["result"]["task"]
        assert task["history"][0]["parts"] == parts
        assert (await call("GetTask", id=task["id"])).json()["result"] == task
        assert (await call("ListTasks")).json()["result"]["tasks"][0]["history"] == task["history"]
        await call("CancelTask", id=task["id"])
        # The same message finds its task, which has ended, and so the stream ends too.
        assert "TASK_STATE_CANCELED" in (await call("SendStreamingMessage", message=message)).text
        assert "error" in (await call("SendMessage", message=message | {"role": None})).json()


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("path", "version", "method", "message"),
    [
        ("/a2a", "1.0", "SendMessage", lambda data: {"role": "ROLE_USER", "parts": [{"data": data}]}),
        ("/a2a", "1.0", "SendMessage", lambda data: {"role": "ROLE_USER", "parts": [{"data": [data]}]}),
        (
            "/a2a",
            "0.3",
            "message/send",
            lambda data: {"role": "user", "parts": [{"kind": "data", "data": data}]},
        ),
        (
            "/a2a/rest/message:send",
            "1.0",
            None,
            lambda data: {"role": "ROLE_USER", "parts": [{"data": data}]},
        ),
        (
            "/a2a/rest/v1/message:send",
            "0.3",
            None,
            lambda data: {"role": "ROLE_USER", "content": [{"data": {"data": data}}]},
        ),
    ],
    ids=["object", "list", "0.3", "rest", "0.3 rest"],
)
def test_large_data_is_stored_and_returned_as_small_data_is(planner, worker, path, version, method, message):
    def send(filler):
        data = {"whole": 2.0, "large": 2**60, "odd": ["\u2028", None, {}, []], "filler": filler}
        at_once = {"returnImmediately": True} if version == "1.0" else {"blocking": False}
        params = {"message": {"messageId": "m", **message(data)}, "configuration": at_once}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params} if method else params
        reply = ok(planner.post(f"/agents/{worker.name}{path}", json=body, headers={"a2a-version": version}))
        result = reply.get("result", reply)
        task = result.get("task", result)
        [sent] = task["history"]
        both = [sent.get("parts") or sent["content"], worker.task(task["id"])["input"]]
        return json.dumps(both, sort_keys=True).replace(json.dumps(filler), "FILLER")

    assert send(DATA["rows"]) == send([7, 7])


async def test_a_cancellation_during_a_step_in_a_thread_reaches_the_coroutine_after_it():
    began, go_on, seen = threading.Event(), threading.Event(), []

    async def convert():
        began.set()
        go_on.wait(60)
        try:
            await on_loop(asyncio.sleep(60))
        except asyncio.CancelledError:
            seen.append("cancelled")
            raise

    running = asyncio.ensure_future(Stepper(heavy_work.MANY).run(convert()))
    await asyncio.to_thread(began.wait, 60)
    running.cancel()
    await asyncio.sleep(0)
    go_on.set()
    await asyncio.wait([running])
    assert (running.cancelled(), seen) == (True, ["cancelled"])


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(("version", "method"), [("1.0", "SubscribeToTask"), ("0.3", "tasks/resubscribe")])
def test_a_stream_carries_large_data_in_each_event(planner, worker, version, method):
    task = ok(worker.move(planner.submit(worker, input=DATA), "Working"))
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"id": task["id"]}}
    with planner.stream("POST", "/a2a", json=body, headers={"a2a-version": version}) as stream:
        events = (line for line in stream.iter_lines() if line.startswith("data:"))
        first = next(events)
        artifacts = [{"name": name, "mediaType": "application/json", "data": DATA} for name in "ab"]
        ok(worker.move(task, "Completed", artifacts=artifacts, output=DATA))
        text = json.dumps(DATA, separators=(",", ":"))
        assert [event.count(text) for event in (first, *events)] == [1, 1, 1, 1, 0]
