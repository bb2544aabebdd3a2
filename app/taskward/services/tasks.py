"""Sending, changing and reading tasks."""

from collections.abc import Collection

from taskward import wire
from taskward.domain import transitions
from taskward.domain.authority import Action
from taskward.domain.fields import PageRequest
from taskward.domain.identity import Caller
from taskward.domain.ids import new_id
from taskward.domain.queues import warning_time
from taskward.domain.refusals import Refusal
from taskward.domain.task_requests import NewTask, TaskChange, TaskFilter, TaskPageRequest
from taskward.domain.tasks import submitted
from taskward.domain.visibility import sees_inside, view
from taskward.repository import directory, history, task_lists
from taskward.repository.transaction import Transaction
from taskward.services import changes, cursors
from taskward.services.claims import check_still_held
from taskward.services.service import reads, writes
from taskward.wire import BROADCAST, Code, Kind, State


@writes(Action.SEND_TASK)
def send_task(tx: Transaction, caller: Caller, request: NewTask) -> wire.Task:
    _check_recipient(tx, request.to)
    queue = directory.all_queues(tx).get(request.queue)
    deadline = request.deadline(tx.now, queue.default_ttl_seconds if queue else None)
    envelope = request.envelope(
        new_id(tx.now), caller.name, tx.now, deadline, warning_time(queue, deadline, tx.now)
    )
    task = submitted(tx.next_event_id, envelope)
    changes.accept(tx, task, caller.name)
    return view(caller, task)


def _replay_change(
    tx: Transaction, caller: Caller, first: wire.Task, task_id: str, request: TaskChange, *_: object
) -> wire.Task:
    # An answer also sets Working, but it comes from the originator and grants nothing.
    if request.state is State.WORKING and first.assignee == caller.name and not first.awaiting_pickup:
        check_still_held(tx, caller, first)
    return first


@writes(Action.CHANGE_TASK, reads_tasks=lambda task_id, *_, **__: [task_id], replay=_replay_change)
def change_task(
    tx: Transaction,
    caller: Caller,
    task_id: str,
    request: TaskChange,
    versions: Collection[int] | None = None,
) -> wire.Task:
    task = changes.load_to_change(tx, caller, task_id)
    changed = transitions.change(caller, task, request, versions, tx.now)
    changes.store(tx, task, changed, caller.name, request.message, request.data)
    return view(caller, changed)


@reads(Action.READ_TASK)
def get_task(tx: Transaction, caller: Caller, task_id: str) -> wire.Task:
    return view(caller, changes.load(tx, caller, task_id))


@reads(Action.READ_TASK)
def get_history(
    tx: Transaction, caller: Caller, task_id: str, request: PageRequest
) -> wire.Page[wire.HistoryEntry]:
    (after,) = cursors.numbers(request.cursor, 1) or (0,)
    task = changes.load(tx, caller, task_id)
    if not sees_inside(caller, task):
        return cursors.page_by_numbers([], None)
    entries, following = history.page(tx, task.seq, after, request.limit)
    return cursors.page_by_numbers(entries, None if following is None else [following])


@reads(Action.LIST_TASKS)
def list_tasks(tx: Transaction, caller: Caller, request: TaskPageRequest) -> wire.Page[wire.Task]:
    found, following = task_lists.page(tx, caller, request, cursors.numbers(request.cursor, 2), request.limit)
    return cursors.page_by_numbers([view(caller, task) for task in found], following)


@reads(Action.LIST_TASKS)
def count_tasks(tx: Transaction, caller: Caller, request: TaskFilter) -> wire.Counts:
    counts = task_lists.count(tx, caller, request)
    return wire.Counts(**{state.name.lower(): count for state, count in counts.items()})


def _check_recipient(tx: Transaction, name: str) -> None:
    if name == BROADCAST:
        return
    agent = directory.get_agent(tx, name)
    if agent is None:
        fault = f"is not registered. Register it with `taskward agent add {name}`, or broadcast to `*`"
    elif not agent.active:
        fault = "is disabled. Choose another agent"
    elif agent.kind is not Kind.AGENT:
        fault = f"is an {agent.kind}, and only agents take tasks. Choose an agent"
    else:
        return
    raise Refusal(Code.UNKNOWN_RECIPIENT, f"`to` names `{name}`, which {fault}.")
