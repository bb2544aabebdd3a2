"""Stores a change of a task together with its history entry, its event and its run's fact."""

from typing import Any

from taskward import wire
from taskward.domain.events import about_task
from taskward.domain.identity.presence import WORK
from taskward.domain.names import AgentName
from taskward.domain.runs.run import can_progress, fact_of, is_routine
from taskward.domain.tasks.task import Task
from taskward.repository import events
from taskward.repository.operations import intake
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, history, hourly_counts, tasks
from taskward.repository.tasks.push_targets import PUSH_TARGETS
from taskward.services import traces
from taskward.services.runs import idleness, run_log
from taskward.services.tasks import overlaps
from taskward.storage.transaction import Transaction
from taskward.wire import EventType, Kind, State


def accept(tx: Transaction, task: Task, actor: AgentName) -> None:
    """Stores a new task in the intake and in its table. Its `seq` must be the next event's id."""
    intake.append(tx, task)
    chains.link(tx, task)
    if task.envelope.team is not None:
        run = run_log.stored(tx, task.envelope.team.run_id)
        runs.swap(tx, run, run.changed(task_count=run.progress.task_count + 1))
    project(tx, task, actor, EventType.TASK_CREATED)


def project(tx: Transaction, task: Task, actor: AgentName, kind: EventType) -> None:
    tasks.insert(tx, task)
    _record(tx, kind, task, old=None, actor=actor, message=task.work.message, data=task.work.data)


def store(
    tx: Transaction,
    old: Task,
    new: Task,
    actor: AgentName,
    message: str | None = None,
    data: Any = None,
    origin: Any = None,
    claim_key: str | None = None,
) -> None:
    """The swap, its line of history and its event, which commit together or not at all."""
    if (trace := new.envelope.trace) is not None:
        new = traces.note_change(tx, trace, old, new)
    tasks.swap(tx, old, _with_offer_time(tx, old, new))
    if actor == new.status.assignee:
        tx.presence.note(actor, WORK, tx.now)
    was, now = old.status.state, new.status.state
    if new.envelope.link and was is State.SUBMITTED and now is State.WORKING:
        overlaps.note_claim(tx, new)
    if now is not was:
        kind = EventType.TASK_STATE_CHANGED
    else:
        kind = EventType.TASK_UNBLOCKED if old.status.blocked_by and new.offer else EventType.TASK_UPDATED
    _record(tx, kind, new, old, actor, message, data, origin, claim_key)


def mark(tx: Transaction, task: Task, actor: AgentName, **marks: Any) -> None:
    """Changes internal status fields. If that makes the task claimable, an event says so."""
    marked = task.marked(**marks)
    tasks.swap(tx, task, _with_offer_time(tx, task, marked))
    if task.offer is None and marked.offer is not None:
        events.append(tx, about_task(tx.next_event_id, EventType.TASK_UNBLOCKED, marked, actor, tx.now))


def _with_offer_time(tx: Transaction, old: Task, new: Task) -> Task:
    return new.marked(offered_at=tx.now) if new.offered_to and not old.offered_to else new


def _record(
    tx: Transaction,
    kind: EventType,
    task: Task,
    old: Task | None,
    actor: AgentName,
    message: str | None,
    data: Any,
    origin: Any = None,
    claim_key: str | None = None,
) -> None:
    status, previous, event_id = task.status, old.status.state if old else None, tx.next_event_id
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
        list(range(len(old.work.artifacts) if old else 0, len(task.work.artifacts))),
        origin,
        status.approved if status.verdict_version == task.version else None,
    )
    if status.pushed:
        with tx.acting_as_server():
            for target in PUSH_TARGETS.following(tx, task.envelope.conversation_id):
                PUSH_TARGETS.enqueue(tx, target, event_id)
    if status.state.terminal and kind in (EventType.TASK_STATE_CHANGED, EventType.TASK_CREATED):
        # An imported task counts in the hour in which it ended.
        hourly_counts.add_ending(tx, status.state, status.last_modified_at or tx.now)
    history.append(tx, event_id, task.seq, entry)
    events.append(tx, about_task(event_id, kind, task, actor, tx.now, previous, claim_key))
    if (team := task.envelope.team) is None:
        return
    if not (old and can_progress(old) and can_progress(task)):
        idleness.judge_at_commit(tx, team)
    if actor != team.coordinator:
        by_operator = tx.acting is not None and tx.acting.caller.kind is Kind.OPERATOR
        if fact := fact_of(old, task, by_operator=by_operator):
            run_log.add_fact(tx, team.run_id, fact, actor, routine=is_routine(fact, task), task_id=task.id)
