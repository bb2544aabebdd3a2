"""The steps that every service shares: load a task for a caller, and store a change with its record."""

from typing import Any

from taskward import wire
from taskward.domain import transitions, visibility
from taskward.domain.events import about_task
from taskward.domain.identity import Caller
from taskward.domain.names import SWEEPER, AgentName
from taskward.domain.refusals import not_found
from taskward.domain.tasks import Task
from taskward.repository import events, history, intake, tasks
from taskward.repository.transaction import Transaction
from taskward.wire import EventType, State


def load(tx: Transaction, caller: Caller, task_id: str) -> Task:
    task = tasks.get(tx, task_id)
    if task is None or not visibility.sees(caller, task):
        raise not_found("task", task_id)
    return task


def load_to_change(tx: Transaction, caller: Caller, task_id: str) -> Task:
    """An overdue task expires first, as if a sweep had come just before, and stays so when refused."""
    task = load(tx, caller, task_id)
    expired = expire_if_overdue(tx, task)
    if expired is None:
        return task
    tx.keep()
    return expired


def expire_if_overdue(tx: Transaction, task: Task) -> Task | None:
    expired = transitions.expire(task, tx.now)
    if expired is not None:
        store(tx, task, expired, SWEEPER)
    return expired


def accept(tx: Transaction, task: Task, actor: AgentName) -> None:
    """Appends a new task to the intake and projects it. Its `seq` must be the next event's id."""
    intake.append(tx, task)
    project(tx, task, actor, EventType.TASK_CREATED)


def project(tx: Transaction, task: Task, actor: AgentName, kind: EventType) -> None:
    tasks.insert(tx, task)
    _record(tx, kind, task, None, actor, task.work.message, task.work.data)


def store(
    tx: Transaction, old: Task, new: Task, actor: AgentName, message: str | None = None, data: Any = None
) -> None:
    """The swap, its line of history and its event, which commit together or not at all."""
    tasks.swap(tx, old, new)
    kind = EventType.TASK_UPDATED if new.state is old.state else EventType.TASK_STATE_CHANGED
    _record(tx, kind, new, old.state, actor, message, data)


def _record(
    tx: Transaction,
    kind: EventType,
    task: Task,
    previous: State | None,
    actor: AgentName,
    message: str | None,
    data: Any,
) -> None:
    status = task.status
    at = task.modified_at if kind is EventType.TASK_STATE_CHANGED and previous else tx.now
    entry = wire.HistoryEntry(
        task.version,
        at,
        actor,
        previous,
        status.state,
        status.assignee,
        status.fence,
        message,
        data,
        status.reason,
    )
    history.append(tx, tx.next_event_id, task.seq, entry)
    events.append(tx, about_task(tx.next_event_id, kind, task, previous, actor, tx.now))
