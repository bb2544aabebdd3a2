"""Short forms of what the deeds ask of each API. Each raises unless the server did as it was asked."""

import random
import re
from collections.abc import Iterable, Sequence
from typing import Any
from uuid import uuid4

from harness.dashboard_links import follow
from harness.servers import Caller, Server, ok
from harness.teams import HOUR

Json = dict[str, Any]

A2A_HEADERS = {"A2A-Version": "1.0"}
MCP_HEADERS = {"Accept": "application/json, text/event-stream"}
BATCH = 1000
_BATCH_BYTES = 4_000_000


def keyed() -> dict[str, str]:
    """As the real client sends with each write."""
    return {"Idempotency-Key": uuid4().hex}


def send_all(sender: Caller, to: Caller, each_fields: Iterable[Json]) -> list[Json]:
    tasks = [{"to": to.name, "subject": "Work", **fields} for fields in each_fields]
    return _batch(sender, "POST", "tasks", tasks)


def send_large(sender: Caller, to: Caller, count: int, size: int) -> list[str]:
    """The ids of tasks with bodies of this size, sent in as many batches as they need."""
    fields, most = [{"body": text(size)} for _ in range(count)], max(1, _BATCH_BYTES // (size + 200))
    batches = (send_all(sender, to, fields[start : start + most]) for start in range(0, count, most))
    return [task["id"] for batch in batches for task in batch]


def move_all(caller: Caller, tasks: Sequence[Json], state: str, **fields: object) -> list[Json]:
    updates = [{"id": task["id"], "fence": task["fence"], "state": state, **fields} for task in tasks]
    moved = _batch(caller, "PATCH", "updates", updates)
    assert {task["state"] for task in moved} == {state}
    return moved


def claim_all(worker: Caller, count: int, lease: int = HOUR, **fields: object) -> list[Json]:
    asked = {"limit": count, "leaseSeconds": lease, **fields}
    won = ok(worker.post("/v1/claims", json=asked, headers=keyed()))["tasks"]
    assert len(won) == count, f"the claim won {len(won)} tasks of {count}"
    return won


def count(caller: Caller, state: str, **filters: str) -> int:
    return ok(caller.get("/v1/tasks/counts", params=filters))[state]


def ids(tasks: Iterable[Json]) -> list[str]:
    return [task["id"] for task in tasks]


def text(size: int) -> str:
    """Words that PostgreSQL can't compress to nothing, and that no other text shares."""
    return random.randbytes(size // 2).hex(" ", 4)[:size]


def rpc(method: str, **params: object) -> Json:
    return {"jsonrpc": "2.0", "id": uuid4().hex, "method": method, "params": params}


def a2a(caller: Caller, to: Caller, method: str, **params: object) -> Json:
    reply = ok(caller.post(f"/agents/{to.name}/a2a", json=rpc(method, **params), headers=A2A_HEADERS))
    assert "result" in reply, str(reply)[:500]
    return reply["result"]


def a2a_message(*parts: Json, **fields: object) -> Json:
    """The parameters of a send that does not wait."""
    message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": parts, **fields}
    return {"message": message, "configuration": {"returnImmediately": True}}


def tool_call(tool: str, **arguments: object) -> Json:
    return rpc("tools/call", name=f"taskward_{tool}", arguments=arguments)


def mcp(caller: Caller, tool: str, **arguments: object) -> str:
    """The text of the tool's reply."""
    reply = ok(caller.post("/mcp", json=tool_call(tool, **arguments), headers=MCP_HEADERS))
    assert "result" in reply, str(reply)[:500]
    assert not reply["result"].get("isError"), str(reply)[:500]
    return reply["result"]["content"][0]["text"]


class Browser:
    """An operator who is signed in to the dashboard."""

    def __init__(self, server: Server) -> None:
        self._client, self._origin = server.client(), server.url
        follow(self._client, ok(server.admin.post("/v1/dashboard-links"), 201)["url"])

    @property
    def cookie(self) -> str:
        return "; ".join(f"{name}={value}" for name, value in self._client.cookies.items())

    def open(self, path: str, shows: str) -> str:
        page = self._client.get(path)
        assert page.status_code == 200, f"{path} answered {page.status_code}"
        assert shows in page.text, f"{path} does not show {shows!r}"
        return page.text

    def form(self, path: str, action: str) -> dict[str, str]:
        """The hidden fields of the page's first form for this action."""
        form = self.open(path, f'/do/{action}"').partition(f'/do/{action}"')[2].partition("</form>")[0]
        return dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form))

    def submit(self, action: str, form: dict[str, str], **fields: str) -> None:
        reply = self._client.post(f"/do/{action}", data=form | fields, headers={"Origin": self._origin})
        assert reply.status_code == 303, f"{action} answered {reply.status_code}"


def _batch(caller: Caller, method: str, field: str, items: Sequence[Json]) -> list[Json]:
    reply = caller.request(method, "/v1/tasks/batch", json={field: items}, headers=keyed())
    results = ok(reply)["results"]
    refused = [each for each in results if each["status"] >= 300]
    assert not refused, f"{len(refused)} items were refused, the first with {refused[0]}"
    return [each["task"] for each in results]
