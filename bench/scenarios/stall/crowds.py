"""Deeds on many connections at once, quick or slow."""

import asyncio
import json
import socket
import time
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import uvloop

from bench.connection import Connection, gathering
from bench.scenarios.stall.calls import (
    A2A_HEADERS,
    MCP_HEADERS,
    a2a_message,
    count,
    rpc,
    send_large,
    text,
    tool_call,
)
from bench.scenarios.stall.scene import PATIENCE_SECONDS, Scene, Stories
from harness.boards import upload
from harness.servers import Caller

STORIES = Stories()


def _at_once(
    scene: Scene,
    callers: int,
    caller: Caller,
    path: str,
    holding: str,
    content: Callable[[], bytes] | None = None,
    headers: Mapping[str, str] | None = None,
) -> int:
    """Counts the replies that hold this text. There must be some, and every other must be a 503."""
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())

    async def ask(connection: Connection) -> str:
        method, sent = ("POST", content()) if content else ("GET", b"")
        status, body = await connection.send(method, path, caller.token, sent, lines)
        connection.close()
        if status == 503:
            return "busy"
        return "served" if status < 300 and holding.encode() in body else f"{status} {body[:200]!r}"

    async def ask_all() -> list[str]:
        async with gathering() as crowd, asyncio.timeout(PATIENCE_SECONDS):
            connections = [await crowd.connect(scene.server.port) for _ in range(scene.sized(callers))]
            return await asyncio.gather(*map(ask, connections))

    answers = Counter(uvloop.run(ask_all()))
    assert answers["served"], answers
    assert answers.keys() <= {"served", "busy"}, answers
    return answers["served"]


def _same(body: object) -> Callable[[], bytes]:
    content = json.dumps(body).encode()
    return lambda: content


@STORIES.add
def readers(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    last = send_large(planner, worker, 5, scene.sized(3_000_000))[-1]
    with scene.deed("REST: 30 callers list five tasks of 3 MB"):
        _at_once(scene, 30, planner, "/v1/tasks", last)
    with scene.deed("A2A: 30 callers list five tasks of 3 MB"):
        _at_once(scene, 30, planner, f"/agents/{worker.name}/a2a", last, _same(rpc("ListTasks")), A2A_HEADERS)
    with scene.deed("MCP: 30 callers list five tasks of 3 MB"):
        _at_once(scene, 30, planner, "/mcp", last, _same(tool_call("list_tasks")), MCP_HEADERS)
    signed_in = {"Cookie": scene.browser.cookie}
    with scene.deed("Dashboard: 30 callers list five tasks of 3 MB"):
        _at_once(scene, 30, scene.admin, "/tasks", last, headers=signed_in)
    with scene.deed("Dashboard: 30 callers open a task of 3 MB"):
        _at_once(scene, 30, scene.admin, f"/tasks/{last}", last, headers=signed_in)
    with scene.deed("REST: 30 callers read a task of 3 MB"):
        _at_once(scene, 30, planner, f"/v1/tasks/{last}", last)
    file = upload(planner, text(scene.sized(25 * 2**20) - 3).encode() + b"End")
    with scene.deed("REST: five callers download a file of 25 MiB"):
        _at_once(scene, 5, planner, f"/v1/files/{file}", "End")


@STORIES.add
def senders(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    body = "x" * scene.sized(4_000_000)

    def send() -> bytes:
        """Each needs a message id of its own."""
        return json.dumps(rpc("SendMessage", **a2a_message({"text": "Work"}, {"text": body}))).encode()

    with scene.deed("REST: 300 callers send a task of 4 MB"):
        sent = _at_once(
            scene, 300, planner, "/v1/tasks", "Submitted", _same({"to": worker.name, "body": body})
        )
    assert count(planner, "Submitted") == sent
    with scene.deed("MCP: 30 callers send a task of 4 MB"):
        call = _same(tool_call("send_task", to=worker.name, body=body))
        sent += _at_once(scene, 30, planner, "/mcp", "Submitted", call, MCP_HEADERS)
    assert count(planner, "Submitted") == sent
    with scene.deed("A2A: 30 callers send a task of 4 MB"):
        sent += _at_once(scene, 30, planner, f"/agents/{worker.name}/a2a", "SUBMITTED", send, A2A_HEADERS)
    assert count(planner, "Submitted") == sent


@STORIES.add
def slow_clients(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    [task] = send_large(planner, worker, 1, scene.sized(3_000_000))
    headers = f"HTTP/1.1\r\nHost: 127.0.0.1:{scene.server.port}\r\nAuthorization: Bearer {planner.token}\r\n"
    post = f"POST /v1/tasks {headers}Content-Type: application/json\r\nContent-Length: 4000000\r\n\r\n"
    for name, clients, sent in [
        ("1,000 clients send nothing", 1000, ""),
        ("1,000 clients send half a header", 1000, f"GET /v1/me {headers}Padding: {'x' * 60_000}"),
        ("300 clients send part of an upload", 300, post + " " * 1_000_000),
        ("100 clients never read a reply of 3 MB", 100, f"GET /v1/tasks/{task} {headers}\r\n"),
        ("1,000 clients wait for events", 1000, f"GET /v1/events?cursor=now&wait=60 {headers}\r\n"),
    ]:
        with scene.deed(f"REST: {name}"), ExitStack() as stack:
            for _ in range(scene.sized(clients)):
                address = ("127.0.0.1", scene.server.port)
                stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS)).sendall(
                    sent.encode()
                )
            # A newcomer is served, with a body that needs room in memory. Then the clients hang up together.
            scene.server.client(planner).submit(worker, body="x" * 100_000)
            time.sleep(scene.sized(300) / 1000)
