"""Sending, changing and reading tasks."""

from collections.abc import Callable, Collection

from pydantic.alias_generators import to_camel

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action, coordinator_forbidden
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.runs.run import Run
from taskward.domain.tasks import transitions
from taskward.domain.tasks.queues import warning_time
from taskward.domain.tasks.requests import NewTask, TaskChange, TaskFilter, TaskPageRequest
from taskward.domain.tasks.task import Dependency, FromSchedule, submitted
from taskward.domain.tasks.visibility import is_party, sees_inside, view
from taskward.repository.files import files as file_store
from taskward.repository.identity import directory
from taskward.repository.tasks import history, task_lists
from taskward.services import access, files, traces
from taskward.services.runs import landings, turns
from taskward.services.tasks import blocks, changes, endings, overlaps
from taskward.services.tasks.claims import check_still_held
from taskward.storage.transaction import Transaction
from taskward.wire import Intent, Kind, State


@writes(
    Action.SEND_TASK,
    prefetch={
        blocks.preload_dependencies: lambda caller, request: request.depends_on,
        access.preload_grants: lambda caller, request: [(caller, each) for each in request.depends_on],
    },
    offers=lambda caller, request: request.offer(caller.name),
)
def send_task(
    tx: Transaction, caller: Caller, request: NewTask, slot: FromSchedule | None = None
) -> wire.Task:
    run = _run_to_join(tx, caller, request)
    request = access.with_full_name(request, run)
    access.check_recipient(tx, request.to, run.team if run else None)
    queue = directory.all_queues(tx).get(request.queue)
    deadline = request.deadline(tx.now, queue.default_ttl_seconds if queue else None)
    attempts = request.max_attempts or (queue.default_max_attempts if queue else None) or 1
    task_id = new_id(tx.now)
    envelope = request.envelope(
        task_id,
        caller.name,
        tx.now,
        expires_at=deadline,
        warn_at=warning_time(queue, deadline, tx.now),
        from_operator=caller.kind is Kind.OPERATOR,
        team=run.team if run else None,
        slot=slot,
        depends_on=tuple(_dependency(tx, caller, each, run) for each in dict.fromkeys(request.depends_on)),
        max_attempts=run.charter.max_attempts if run else attempts,
        accept_late_release=run.charter.accept_late_release if run else bool(request.accept_late_release),
        trace=traces.for_task(tx, caller, task_id, run),
    )
    task = submitted(tx.next_event_id, envelope)
    if run and not envelope.from_operator:
        task = blocks.behind_open_stops(tx, task)
    if run or envelope.depends_on:
        task = blocks.with_initial_blocks(tx, task, envelope.depends_on)
    changes.accept(tx, task, caller.name)
    return view(caller, task)


def _replay_change(
    tx: Transaction, caller: Caller, first: wire.Task, task_id: str, request: TaskChange, *_: object
) -> wire.Task:
    # Only a claim needs checking. An originator's answer also sets Working, but gives it no claim.
    if request.state is State.WORKING and first.assignee == caller.name and not first.awaiting_pickup:
        check_still_held(tx, caller, first)
    return first


def _if_moved_to(*states: State) -> Callable[..., list[str]]:
    return lambda caller, task_id, request, *_, **__: [task_id] if request.state in states else []


# The tasks themselves come first, since the other loaders start from those that have been read.
_PREFETCH_CHANGE = access.PREFETCH_TASK | {
    endings.preload_completions: _if_moved_to(State.COMPLETED),
    endings.preload_other_endings: _if_moved_to(State.FAILED, State.CANCELED),
    files.preload_for_tasks: lambda caller, task_id, request, *_, **__: (
        request.artifacts and [(caller, task_id, each.file) for each in request.artifacts if each.file]
    ),
}


@writes(Action.CHANGE_TASK, prefetch=_PREFETCH_CHANGE, replay=_replay_change)
def change_task(
    tx: Transaction,
    caller: Caller,
    task_id: str,
    request: TaskChange,
    versions: Collection[int] | None = None,
) -> wire.Task:
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    try:
        changed = transitions.change(caller, task, request, versions, tx.now)
    except Refusal as refusal:
        overlaps.note_sign_of_life(tx, task_id, caller)
        turns.note_conflict(tx, caller, refusal)
        raise
    if changed is task:
        return view(caller, task)
    if changed.work.landing is not None:
        landings.land(tx, caller, task, changed)
    if cited := [each.file for each in request.artifacts if each.file]:
        file_store.cite_in_task(tx, files.citable(tx, caller, cited, "artifacts"), task)
    if changed.state.terminal:
        # An assignee that ends its own task has stopped. After a cancel, it must confirm that with a receipt.
        intent = Intent.CANCEL if changed.state is State.CANCELED else None
        changed = endings.end(tx, task, changed, caller.name, intent, request.message, request.data)
    else:
        changes.store(tx, task, changed, caller.name, request.message, request.data)
    return view(caller, changed)


@reads(Action.READ_TASK)
def get_task(tx: Transaction, caller: Caller, task_id: str) -> wire.Task:
    task, inside = access.load_to_read(tx, caller, task_id)
    if caller.turn:
        turns.note_reading(tx, caller, task)
    return view(caller, task, granted=inside)


@reads(Action.READ_HISTORY)
def get_history(
    tx: Transaction, caller: Caller, task_id: str, request: PageRequest
) -> wire.Page[wire.HistoryEntry]:
    (after,) = cursors.numbers(request.cursor, 1) or (0,)
    task, inside = access.load_to_read(tx, caller, task_id)
    if not inside:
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


def _run_to_join(tx: Transaction, caller: Caller, request: NewTask) -> Run | None:
    if request.run_id is None:
        if caller.turn:
            raise coordinator_forbidden(f"send a task outside its run; give the `runId` {caller.turn.run_id}")
        return None
    run = access.load_run(tx, caller, request.run_id)
    run.check_steered_by(caller, "send its tasks")
    run.check_open()
    run.check_taken()
    for name in ("max_attempts", "accept_late_release"):
        if getattr(request, name) not in (None, getattr(run.charter, name)):
            raise invalid(to_camel(name), "comes from the run, which only an operator sets; leave it out")
    return run


def _dependency(tx: Transaction, caller: Caller, task_id: str, run: Run | None) -> Dependency:
    task, inside = access.load_cited(tx, caller, task_id, "dependsOn")
    # The sender passes on its right to read the result only if it will still have that right by then.
    lasting = is_party(caller, task) or (inside and not sees_inside(caller, task))
    readable = transitions.acts_as_originator(caller, task) or (lasting and task.status.replaced_by is None)
    if task.envelope.team is not None and caller.kind is not Kind.OPERATOR:
        readable = run is not None and run.id == task.envelope.run_id
    return Dependency(task.id, task.envelope.chain_id, readable)
