"""Sending tasks and reading them."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Required, TypedDict, Unpack

from taskward.client.batches import in_batches
from taskward.client.calls import Routes, polls
from taskward.client.encoding import Fields, segment
from taskward.client.endpoint import coordinated_run, trace_headers
from taskward.client.errors import WaitTimeout
from taskward.client.plans import Emit, Feed, Plan, feed, route
from taskward.wire import Counts, HistoryEntry, Page, Priority, Pulse, Result, State, Task


class NewTask(TypedDict, total=False):
    body: str | None
    input: Any
    metadata: dict[str, Any] | None
    queue: str | None
    priority: Priority | str | None
    context_id: str | None
    expires_at: datetime | str | None
    ttl_seconds: float | None
    run_id: str | None
    depends_on: Sequence[str] | None
    requires_plan: bool | None
    max_attempts: int | None
    accept_late_release: bool | None


class TaskToSend(NewTask, total=False):
    to: Required[str]
    subject: str | None
    idempotency_key: str | None


class Filters(TypedDict, total=False):
    state: State | str | Sequence[State | str] | None
    assignee: str | None
    originator: str | None
    to: str | None
    queue: str | None
    context_id: str | None
    run_id: str | None
    modified_after: datetime | str | None
    q: str | None
    short_id: str | None


class TaskRoutes(Routes):
    @route
    def send(
        self,
        to: str,
        subject: str | None = None,
        *,
        idempotency_key: str | None = None,
        **task: Unpack[NewTask],
    ) -> Plan[Task]:
        """Sends a task to one agent, or with `to="*"` to whichever claims it first.

        Under `taskward coordinate` the task belongs to that run.
        """
        body = {"to": to, "subject": subject, **task, "run_id": task.get("run_id") or coordinated_run()}
        return self._api.call("POST", "/v1/tasks", Task, body, headers=trace_headers(), key=idempotency_key)

    @route
    def send_many(
        self, tasks: Iterable[TaskToSend], *, idempotency_key: str | None = None
    ) -> Plan[list[Result]]:
        """Sends any number of tasks, each with the arguments of `send`, and returns a result for each.

        A refused task raises nothing: its result has a `problem` in place of a `task`.
        """
        run = coordinated_run()
        items = ({**task, "run_id": task.get("run_id") or run} for task in tasks)
        return in_batches(self._api, "POST", "tasks", items, idempotency_key)

    @route
    def get_task(self, task_id: str, *, after_version: int | None = None, wait: float = 0) -> Plan[Task]:
        """Reads a task. With `after_version` it first waits up to `wait` seconds for a later one."""
        query = {"after_version": after_version, "wait": wait or None}
        path, once = f"/v1/tasks/{segment(task_id)}", coordinated_run() is not None
        return self._api.call("GET", path, Task, query=query, wait=wait, once=once)

    @feed
    def list_tasks(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Feed[Task]:
        """Every task that matches, newest first, or the first `limit` of them."""
        return self._api.pages("/v1/tasks", Page[Task], _query(filters), limit)

    @route
    def count_tasks(self, **filters: Unpack[Filters]) -> Plan[Counts]:
        return self._api.call("GET", "/v1/tasks/counts", Counts, query=_query(filters))

    @feed
    def history(self, task_id: str) -> Feed[HistoryEntry]:
        """Every change of a task, oldest first."""
        return self._api.pages(f"/v1/tasks/{segment(task_id)}/history", Page[HistoryEntry], {})

    @feed
    def follow_task(self, task_id: str, *, timeout: float | None = None, chain: bool = False) -> Feed[Task]:
        """The task as it is, then its newest version after each change, until it has ended.

        With `chain` it goes on with each replacement.
        """
        waits = polls(timeout)
        task = yield from TaskRoutes.get_task.plan(self, task_id)
        yield Emit(task)
        while task.state.live or (chain and task.replaced_by):
            task = yield from self._next_version(task, waits)
            yield Emit(task)

    @route
    def wait(
        self, task_id: str, *, timeout: float | None = None, questions: bool = False, chain: bool = False
    ) -> Plan[Task]:
        """Returns the task when it has ended, however it ended, or with `questions` also when it asks.

        With `chain` it waits for each replacement too, and returns the last.
        """
        waits = polls(timeout)
        task = yield from TaskRoutes.get_task.plan(self, task_id)
        while (task.state.live or (chain and task.replaced_by)) and not (
            questions and task.state is State.INPUT_REQUIRED
        ):
            task = yield from self._next_version(task, waits)
        return task

    @route
    def pulse(self) -> Plan[Pulse]:
        """Whether anything waits for the caller. It is cheap enough to ask often."""
        return self._api.call("GET", "/v1/pulse", Pulse)

    def _next_version(self, task: Task, waits: Iterator[float]) -> Plan[Task]:
        if task.replaced_by:
            return (yield from TaskRoutes.get_task.plan(self, task.replaced_by))
        for wait in waits:
            latest = yield from TaskRoutes.get_task.plan(self, task.id, after_version=task.version, wait=wait)
            if latest.version != task.version:
                return latest
        error = WaitTimeout(f"The time to wait is over, and task {task.id} is still {task.state}.")
        error.task = task
        raise error


def _query(filters: Filters) -> Fields:
    return {"from" if name == "originator" else name: value for name, value in filters.items()}
