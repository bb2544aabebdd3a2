"""Sending, changing and reading tasks."""

from fastapi import Response

from taskward import wire
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.tasks.requests import (
    NewTask,
    TaskChange,
    TaskFilter,
    TaskPageRequest,
    TaskWait,
)
from taskward.routers.table import TRACED, Routes
from taskward.routers.tasks.claims import CLAIM_REFUSALS
from taskward.services.tasks import tasks
from taskward.web.identity import Authenticated
from taskward.web.waiting import polls
from taskward.wire import Code

route = Routes("Tasks")

_COMPLETION_REFUSALS = [
    Code.PLAN_NOT_APPROVED,
    Code.OUTPUT_REQUIRED,
    Code.CHECK_REQUIRED,
    Code.LANDING_REQUIRED,
    Code.HEAD_MOVED,
]


@route(
    "POST",
    "/v1/tasks",
    body=NewTask,
    headers=TRACED,
    reply=wire.Task,
    status=201,
    refusals=[Code.UNKNOWN_RECIPIENT, Code.NOT_FOUND, Code.RUN_CLOSED, Code.NOT_TAKEN],
    action=Action.SEND_TASK,
)
async def send_task(http: Authenticated) -> Response:
    """Sends a task to one agent, or broadcasts it. `assignee` is server-owned, and ignored if sent."""
    return http.reply(await http.run(tasks.send_task, await http.body(NewTask)), 201)


@route(
    "PATCH",
    "/v1/tasks/{id:text}",
    body=TaskChange,
    reply=wire.Task,
    headers={"If-Match": "Refuse unless this is still the task's `ETag`."},
    refusals=[
        Code.VERSION_MISMATCH,
        Code.STATE_MISMATCH,
        Code.NOT_ORIGINATOR,
        *CLAIM_REFUSALS,
        *_COMPLETION_REFUSALS,
    ],
    action=Action.CHANGE_TASK,
)
async def change_task(http: Authenticated) -> Response:
    """Makes a transition or, without `state`, reports progress.

    `Working` on a Submitted task is a claim with no lease. A broadcast's audience is not its owner: exactly
    one agent wins it, and from then on authority is checked against the server-owned `assignee` alone.
    """
    change = await http.body(TaskChange)
    return http.reply(await http.run(tasks.change_task, http.path("id"), change, http.versions()))


@route("GET", "/v1/tasks", query=TaskPageRequest, reply=wire.Page[wire.Task])
async def list_tasks(http: Authenticated) -> Response:
    """Lists the tasks that the caller may see, newest first."""
    return http.reply(await http.run(tasks.list_tasks, http.query(TaskPageRequest)))


@route("GET", "/v1/tasks/counts", query=TaskFilter, reply=wire.Counts)
async def count_tasks(http: Authenticated) -> Response:
    """Counts tasks by state, under the filters of the list."""
    return http.reply(await http.run(tasks.count_tasks, http.query(TaskFilter)))


@route(
    "GET",
    "/v1/tasks/{id:text}",
    query=TaskWait,
    reply=wire.Task,
    refusals=[Code.COORDINATOR_NO_NEW_WORK_FACTS],
    action=Action.READ_TASK,
)
async def get_task(http: Authenticated) -> Response:
    """Reads a task. With `afterVersion` and `wait` it answers as soon as the task has changed."""
    waiting = polls.task(http.runtime, http.caller, http.path("id"), http.query(TaskWait))
    return http.reply(await http.while_connected(waiting))


@route("GET", "/v1/tasks/{id:text}/history", query=PageRequest, reply=wire.Page[wire.HistoryEntry])
async def get_history(http: Authenticated) -> Response:
    """Lists each change of a task with its actor and note, oldest first."""
    return http.reply(await http.run(tasks.get_history, http.path("id"), http.query(PageRequest)))
