"""Protobuf's conversions are slow, so large data must go around it, and be converted off the event loop."""

import asyncio
import gc
import json
import threading
from collections import Counter

import httpx
import pytest
from google.protobuf import json_format

from harness.servers import ok
from taskward.a2a import numbers
from taskward.engine.runtime import Runtime
from taskward.server.app import create_app

pytestmark = pytest.mark.anyio

TOKEN = "x" * 32
DATA = {"rows": list(range(1500))}


AT_ONCE = {"1.0": {"returnImmediately": True}, "0.3": {"blocking": False}}
FORMS = {
    "plain": ("1.0", "SendMessage", {"role": "ROLE_USER"}, {}),
    "with an unknown field": ("1.0", "SendMessage", {"role": "ROLE_USER", "new": 1}, {}),
    "0.3": ("0.3", "message/send", {"role": "user"}, {"kind": "data"}),
}


@pytest.fixture
def converted(monkeypatch):
    """Counts the values that protobuf converts, and those that are copied on the event loop."""
    counts = Counter()

    def count(owner, name, kind):
        convert = getattr(owner, name)

        def counted(*arguments):
            counts[kind] += kind == "protobuf" or threading.current_thread() is threading.main_thread()
            return convert(*arguments)

        monkeypatch.setattr(owner, name, counted)

    count(json_format._Parser, "_ConvertValueMessage", "protobuf")
    count(json_format._Printer, "_ValueMessageToJsonObject", "protobuf")
    count(numbers, "_copy", "on the loop")
    return counts


@pytest.fixture
async def embedded(world):
    """The runtime of an application in this process, and a function that calls it by JSON-RPC."""
    runtime = Runtime(world.database, admin_token=TOKEN)
    transport = httpx.ASGITransport(create_app(runtime))
    async with runtime.running(), httpx.AsyncClient(transport=transport) as client:

        async def call(version, method, content=None, **params):
            content = content or json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            headers = {"authorization": f"Bearer {TOKEN}", "a2a-version": version}
            return await client.post("http://localhost/a2a", content=content, headers=headers)

        yield runtime, call


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("form", FORMS)
async def test_large_data_and_metadata_pass_neither_protobuf_nor_the_loop(embedded, converted, form):
    (_, call), (version, method, fields, kind) = embedded, FORMS[form]
    rows = {"rows": list(range(20_000))}
    parts = [{"data": rows, "metadata": rows}]
    message = {"messageId": "m", "parts": [parts[0] | kind], "metadata": rows} | fields
    sent = await call(version, method, message=message, metadata=rows, configuration=AT_ONCE[version])
    task_id = (result := sent.json()["result"]).get("task", result)["id"]
    [said] = (await call("1.0", "GetTask", id=task_id)).json()["result"]["history"]
    assert (said["parts"], said["metadata"]) == (parts, rows)
    assert (await call("1.0", "ListTasks")).json()["result"]["tasks"][0]["history"] == [said]
    assert (await call("0.3", "tasks/cancel", id=task_id)).json()["result"]["history"][0]["metadata"] == rows
    assert converted["protobuf"] < 100
    assert converted["on the loop"] == 0


@pytest.mark.only("sqlite")
async def test_a_request_with_endless_parts_or_an_endless_id_is_refused(embedded):
    _, call = embedded

    async def send(count):
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": ",,,,,,"}] * count}
        return await call("1.0", "SendMessage", message=message, configuration=AT_ONCE["1.0"])

    assert len((await send(4000)).json()["result"]["task"]["history"][0]["parts"]) == 4000
    assert (await send(6000)).status_code == 413
    long_id = json.dumps({"jsonrpc": "2.0", "id": "i" * 1001, "method": "ListTasks"})
    assert (await call("1.0", None, content=long_id)).status_code == 413


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("streams", [False, True], ids=["blocking", "stream"])
@pytest.mark.parametrize("form", FORMS)
async def test_a_send_that_waits_keeps_no_copy_of_its_message(embedded, form, streams):
    (runtime, call), (version, method, fields, kind) = embedded, FORMS[form]
    if streams:
        method = "SendStreamingMessage" if version == "1.0" else "message/stream"
    message = {"messageId": "m", "parts": [{"data": {"rows": "ROWS"}} | kind]} | fields
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}})
    waiting = asyncio.ensure_future(call(version, None, content=body.replace('"ROWS"', str([0] * 43_210))))

    def copies():
        gc.collect()
        return sum(type(each) is list and len(each) == 43_210 for each in gc.get_objects())

    async with asyncio.timeout(30):
        # A stream reads once more after it has begun to wait.
        while not len(runtime.waiters) or copies():
            await asyncio.sleep(0.01)
    assert not waiting.done()
    runtime.waiters.close()
    assert "0,0,0" in (await waiting).text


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
        data |= {"value": [1.0], "data": {"data": {}, "more": 2**60}}
        at_once = {"returnImmediately": True} if version == "1.0" else {"blocking": False}
        params = {"message": {"messageId": "m", "metadata": data, **message(data)}, "configuration": at_once}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params} if method else params
        reply = ok(planner.post(f"/agents/{worker.name}{path}", json=body, headers={"a2a-version": version}))
        result = reply.get("result", reply)
        task = result.get("task", result)
        [sent] = task["history"]
        stored = worker.task(task["id"])
        both = [sent.get("parts") or sent["content"], sent["metadata"], stored["input"], stored["metadata"]]
        return json.dumps(both, sort_keys=True).replace(json.dumps(filler), "FILLER")

    assert send(DATA["rows"]) == send([7, 7])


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
