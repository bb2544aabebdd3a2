"""Tasks as A2A clients see them, with retries hidden. Every write goes through an ordinary service."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal, invalid, not_found
from taskward.domain.tasks import transitions
from taskward.domain.tasks.conversations import (
    MOST_TARGETS,
    Bookmark,
    Conversation,
    FollowUp,
    NewTarget,
    Shown,
    Step,
    Target,
    context_of,
    waits_for_caller,
)
from taskward.domain.tasks.requests import NewTask, TaskChange, TaskPageRequest
from taskward.domain.tasks.task import Task
from taskward.domain.tasks.visibility import is_party, view
from taskward.repository.tasks import chains, history, task_lists
from taskward.repository.tasks.push_targets import PUSH_TARGETS
from taskward.services import access
from taskward.services.tasks import changes, tasks
from taskward.storage.paging import Oversized, allowance
from taskward.storage.transaction import Transaction
from taskward.wire import Code, State
from taskward.wire.shapes import Shape

_STEPS_AT_ONCE = 200
_SMALL_BYTES = 32 * 1024
_PREFETCH_HISTORY = access.by_first_argument(history.preload)

# Each attempt, and whether the caller may read its notes, history and result.
Attempts = list[tuple[Task, bool]]


class Accepted(Shape, frozen=True, omit_defaults=True):
    task_id: str
    # None if it is large, or if the caller will wait for a later state.
    conversation: Conversation | None
    waits_from: Bookmark | None = None


def _only_its_id(accepted: Accepted) -> Accepted:
    return Accepted(accepted.task_id, None)


def _reload(tx: Transaction, caller: Caller, first: Accepted, *arguments: Any) -> Accepted:
    return _accepted(tx, caller, first.task_id, blocking=arguments[-1])


@writes(
    Action.CONVERSE,
    remember=_only_its_id,
    replay=_reload,
    offers=lambda caller, request, *_: request.offer(caller.name),
)
def start(
    tx: Transaction, caller: Caller, request: NewTask, target: NewTarget | None, blocking: bool
) -> Accepted:
    task_id = tasks.send_task(tx, caller, request).id
    if target is not None:
        PUSH_TARGETS.note_new_subject(tx, task_id)
        put_target(tx, caller, task_id, target)
    return _accepted(tx, caller, task_id, blocking)


@writes(
    Action.CONVERSE, prefetch=access.PREFETCH_TASK | _PREFETCH_HISTORY, remember=_only_its_id, replay=_reload
)
def say(
    tx: Transaction,
    caller: Caller,
    task_id: str,
    follow_up: FollowUp,
    target: NewTarget | None,
    blocking: bool,
) -> Accepted:
    attempts = _attempts(tx, caller, task_id)
    if follow_up.context_id not in (None, context_of(view(caller, attempts[0][0]))):
        raise invalid("contextId", "is not this task's; leave it out")
    head = access.load_expiring_if_overdue(tx, caller, attempts[-1][0].id)
    if target is not None and head.state.live:
        put_target(tx, caller, task_id, target)
        head = access.load_expiring_if_overdue(tx, caller, head.id)
    if head.state is State.INPUT_REQUIRED:
        answer = TaskChange(
            state=State.WORKING, message=follow_up.message, data=follow_up.data, approved=follow_up.approved
        )
        changed = transitions.change(caller, head, answer, None, tx.now)
    else:
        changed = transitions.remark(caller, head)
    changes.store(tx, head, changed, caller.name, follow_up.message, follow_up.data, follow_up.origin)
    return _accepted(tx, caller, task_id, blocking)


@writes(Action.CONVERSE, prefetch=access.PREFETCH_ENDING | _PREFETCH_HISTORY)
def cancel(tx: Transaction, caller: Caller, task_id: str) -> Conversation | None:
    """Returns the conversation, unless that is large."""
    tasks.change_task(tx, caller, _attempts(tx, caller, task_id)[-1][0].id, TaskChange(state=State.CANCELED))
    return _if_small(tx, caller, _attempts(tx, caller, task_id))


@reads(Action.READ_HISTORY)
def read(tx: Transaction, caller: Caller, task_id: str, after: int | None = None) -> Conversation:
    """Reads a conversation with its latest steps, or with the steps after the event `after`."""
    return _read(tx, caller, _attempts(tx, caller, task_id), after)


@reads(Action.READ_HISTORY, prefetch=access.PREFETCH_TASK | _PREFETCH_HISTORY)
def read_shown(
    tx: Transaction, caller: Caller, task_id: str, after: int | None, show: Callable[[Conversation], bytes]
) -> Shown:
    """Like `read`, but the reader's thread also writes the reply, in the room that the read was given."""
    return Shown(_read(tx, caller, _attempts(tx, caller, task_id), after), show)


@reads(Action.LIST_TASKS)
def list_latest(
    tx: Transaction,
    caller: Caller,
    request: TaskPageRequest,
    with_steps: bool,
    show: Callable[[wire.Page[Conversation], int], bytes],
) -> bytes:
    """Lists conversations by their last change of state or progress, newest first, and counts them."""
    heads, following, total = task_lists.latest(tx, caller, request, cursors.numbers(request.cursor, 2))
    found = []
    for head in heads:
        attempts = [access.load_to_read(tx, caller, head.id)]
        with suppress(Refusal):  # Its earlier attempts may be hidden from this caller, or deleted.
            attempts = _attempts(tx, caller, head.envelope.conversation_id)
        found.append(_read(tx, caller, attempts, None, _STEPS_AT_ONCE if with_steps else 0))
    return show(cursors.page_by_numbers(found, following), total)


@writes(Action.CONVERSE, prefetch=access.PREFETCH_TASK)
def put_target(tx: Transaction, caller: Caller, task_id: str, request: NewTarget) -> Target:
    head = _attempts(tx, caller, task_id)[-1][0]
    if not is_party(caller, head) or caller.grant is not None:
        raise Refusal(
            Code.FORBIDDEN, "Only its originator or assignee, by its own token, may have a task pushed."
        )
    own = PUSH_TARGETS.following(tx, head.envelope.conversation_id, caller.name)
    before = next((each for each in own if each.name == request.id), None)
    if before is None and len(own) >= MOST_TARGETS:
        raise invalid("url", f"would be more than {MOST_TARGETS} for one task; delete another first")
    target_id = before.id if before else new_id(tx.now)
    where = request.model_dump(exclude={"id"})
    target = Target(
        id=target_id,
        name=request.id or target_id,
        task_id=head.envelope.conversation_id,
        owner=caller.name,
        owner_kind=caller.kind,
        **where,
    )
    if before is None:
        PUSH_TARGETS.insert(tx, target)
    else:
        # Updates that were waiting for the old address go to the new one at once.
        PUSH_TARGETS.swap(tx, before, replace(target, due_at=tx.now if before.due_at else None))
    if not head.status.pushed:
        changes.mark(tx, head, caller.name, pushed=True)
    return target


@reads(Action.READ_HISTORY)
def list_targets(tx: Transaction, caller: Caller, task_id: str) -> list[Target]:
    """Lists only the caller's own webhooks, since each holds its receiver's secrets."""
    task, _ = access.load_to_read(tx, caller, task_id)
    return (
        [] if caller.grant else list(PUSH_TARGETS.following(tx, task.envelope.conversation_id, caller.name))
    )


@reads(Action.READ_HISTORY)
def get_target(tx: Transaction, caller: Caller, task_id: str, name: str) -> Target:
    for target in list_targets(tx, caller, task_id):
        if name in (target.name, ""):
            return target
    raise not_found("push configuration", name)


@writes(Action.CONVERSE)
def delete_target(tx: Transaction, caller: Caller, task_id: str, name: str) -> None:
    for target in list_targets(tx, caller, task_id):
        if target.name == name:
            PUSH_TARGETS.remove(tx, target)


def _accepted(tx: Transaction, caller: Caller, task_id: str, blocking: bool) -> Accepted:
    attempts = _attempts(tx, caller, task_id)
    head = attempts[-1][0]
    if blocking and not waits_for_caller(head.state):
        return Accepted(task_id, None, Bookmark(task_id, head.id, tx.next_event_id - 1))
    return Accepted(task_id, _if_small(tx, caller, attempts))


def _if_small(tx: Transaction, caller: Caller, attempts: Attempts) -> Conversation | None:
    """A large one is read after the commit, so that it neither holds the lock nor waits in memory."""
    if len(msgspec.json.encode(attempts)) > _SMALL_BYTES:
        return None
    before = allowance.set(_SMALL_BYTES)
    try:
        return _read(tx, caller, attempts, after=None)
    except Oversized:
        return None
    finally:
        allowance.reset(before)


def _attempts(tx: Transaction, caller: Caller, task_id: str) -> Attempts:
    attempts = [access.load_to_read(tx, caller, task_id)]
    if attempts[0][0].status.continued:
        chains.preload_later(tx, attempts[0][0])
    # For a worker that was replaced, its own attempt is the last that it may see.
    with suppress(Refusal):
        while (status := attempts[-1][0].status).continued and status.replaced_by:
            attempts.append(access.load_to_read(tx, caller, status.replaced_by))
    return attempts


def _read(
    tx: Transaction, caller: Caller, attempts: Attempts, after: int | None, limit: int = _STEPS_AT_ONCE
) -> Conversation:
    by_seq, head = {task.seq: (task, inside) for task, inside in attempts}, attempts[-1][0]
    entries, more = history.of_tasks(tx, by_seq, after, limit) if limit else ([], False)
    first_of_name = {
        task.seq: {each.name: index for index, each in reversed(list(enumerate(task.work.artifacts)))}
        for task, _ in attempts
    }
    steps = []
    for place, seq, entry in entries:
        task, inside = by_seq[seq]
        if not inside and entry.state is not entry.previous_state:
            bare = replace(entry, message=None, data=None, origin=None, artifact_indexes=[])
            steps.append(Step(place, task.envelope.attempt, bare, []))
        elif inside and (task is head or entry.state.live):
            steps.append(_step(place, task, entry, first_of_name[seq]))
    last = view(caller, head, granted=attempts[-1][1])
    first = last if len(attempts) == 1 else view(caller, attempts[0][0], granted=attempts[0][1])
    place = entries[-1][0] if entries else after or 0
    return Conversation(first, last, steps, place, more and after is not None, head.status.progressed_at)


def _step(place: int, task: Task, entry: wire.HistoryEntry, first_of_name: dict[str, int]) -> Step:
    artifacts = task.work.artifacts
    added = [
        (artifacts[index], first_of_name[artifacts[index].name] < index)
        for index in entry.artifact_indexes
        if index < len(artifacts)
    ]
    ends = entry.state.terminal and entry.state is not entry.previous_state
    return Step(place, task.envelope.attempt, entry, added, task.work.output if ends else None)
