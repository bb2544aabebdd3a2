"""Many sends or changes of tasks in one request."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastapi import Response

from taskward import wire
from taskward.calls.service import Call, Service
from taskward.domain.fields import both_spellings
from taskward.domain.identity.authority import Action
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.tasks.batches import BatchedChange, BatchedTask, NewTasks, TaskChanges
from taskward.routers.table import TRACED, Routes
from taskward.services.tasks import batches, tasks
from taskward.services.tasks.batches import Item
from taskward.web import idempotency
from taskward.web.context import RequestContext
from taskward.web.identity import Authenticated
from taskward.web.paths import segment

route = Routes("Tasks")

Shape = TypeVar("Shape", BatchedTask, BatchedChange)

# Fields of an item that the single-task routes take in the path or a header instead.
_NOT_IN_BODY = both_spellings("id", "if_match", "idempotency_key")


@route("POST", "/v1/tasks/batch", body=NewTasks, headers=TRACED, reply=wire.Results, action=Action.SEND_TASK)
async def send_tasks(http: Authenticated) -> Response:
    """Sends up to 1,000 tasks, each as if alone. One refusal undoes no other."""

    def bind(task: BatchedTask, sent: dict[str, Any]) -> Call[wire.Task]:
        call = tasks.send_task.bind(http.caller, task)
        return _with_idempotency(http, call, task.idempotency_key, "POST", "/v1/tasks", sent)

    sent = await http.items(NewTasks, "tasks")
    return await _run(http, batches.send_tasks, [_item(BatchedTask, bind, each) for each in sent])


@route("PATCH", "/v1/tasks/batch", body=TaskChanges, reply=wire.Results, action=Action.CHANGE_TASK)
async def change_tasks(http: Authenticated) -> Response:
    """Makes up to 1,000 changes in their order, each as if alone. One refusal undoes no other."""

    def bind(change: BatchedChange, sent: dict[str, Any]) -> Call[wire.Task]:
        versions, tag = (
            (None, None) if change.if_match is None else ([change.if_match], f'"{change.if_match}"')
        )
        call = tasks.change_task.bind(http.caller, change.id, change, versions)
        return _with_idempotency(
            http, call, change.idempotency_key, "PATCH", f"/v1/tasks/{segment(change.id)}", sent, if_match=tag
        )

    if http.versions() is not None:
        raise invalid("If-Match", "can't speak for many tasks; give each update its own `ifMatch`")
    sent = await http.items(TaskChanges, "updates")
    return await _run(http, batches.change_tasks, [_item(BatchedChange, bind, each) for each in sent])


def _item(shape: type[Shape], bind: Callable[[Shape, dict[str, Any]], Call[wire.Task]], sent: Any) -> Item:
    try:
        return sent if isinstance(sent, Refusal) else bind(shape.parse(sent), sent)
    except Refusal as refusal:
        return refusal


def _with_idempotency(
    http: RequestContext,
    call: Call[wire.Task],
    key: str | None,
    method: str,
    path: str,
    sent: dict[str, Any],
    *,
    if_match: str | None = None,
) -> Call[wire.Task]:
    """Gives an item the key and the fingerprint that the same request would have on its single route."""
    if key is not None:
        if key == http.header(b"idempotency-key"):
            raise invalid("idempotencyKey", "is the whole batch's key; give the item one of its own")
        body = {name: value for name, value in sent.items() if name not in _NOT_IN_BODY}
        call.idempotency = idempotency.for_request(key, method, path, if_match=if_match, body=body)
    return call


async def _run(
    http: RequestContext, service: Service[[Sequence[Item]], wire.Results], items: list[Item]
) -> Response:
    call = http.bind(service, items)
    call.count = len(items)
    return http.reply(await http.runtime.run(call))
