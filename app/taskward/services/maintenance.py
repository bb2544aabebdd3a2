"""Every timer of the server. To add one, write a function here under `@TIMERS.add`.

Rows are found without the write lock, and each function checks again under it, so replicas can overlap.
"""

from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from taskward.calls import authorization
from taskward.calls.timer import Timer, Timers, When
from taskward.domain.events import about_task
from taskward.domain.identity.caller import TaskGrant, TurnGrant
from taskward.domain.names import RETRY, SWEEPER
from taskward.domain.runs.alarms import is_alarm
from taskward.domain.tasks import transitions
from taskward.domain.tasks.handoffs import allows_overlap
from taskward.repository import events
from taskward.repository.files.tables import files
from taskward.repository.idempotency.tables import replies
from taskward.repository.identity import directory
from taskward.repository.identity.tables import tokens
from taskward.repository.locks import locks
from taskward.repository.locks import tables as lock_tables
from taskward.repository.messages.tables import messages
from taskward.repository.operations import retention
from taskward.repository.runs import runs
from taskward.repository.runs import tables as run_tables
from taskward.repository.schedules import schedules
from taskward.repository.schedules import tables as schedule_tables
from taskward.repository.tasks import handoffs, progress, tasks
from taskward.repository.tasks import tables as task_tables
from taskward.services import locks as lock_service
from taskward.services.runs import turns
from taskward.services.schedules import firing
from taskward.services.tasks import blocks, changes, endings, receipts
from taskward.storage.due import EachRow, OldestRow
from taskward.storage.tables import events as event_log
from taskward.storage.transaction import Transaction
from taskward.wire import EventType, Intent

AtOnce = Callable[[Transaction, list[str], datetime], Collection[str]]

TIMERS = Timers()
# A day is promised. The extra hour is for a retry that is on its way.
_KEY_LIFETIME = timedelta(hours=25)
_TASK = task_tables.tasks.c


@TIMERS.add(EachRow(_TASK.deadline), When.SWEEPING)
def expire(tx: Transaction, task_id: str, cutoff: datetime) -> int:
    task = tasks.get(tx, task_id)
    return task is not None and endings.expire_if_overdue(tx, task) is not None


@TIMERS.add(EachRow(_TASK.warn_at))
def warn(tx: Transaction, task_id: str, cutoff: datetime) -> int:
    task = tasks.get(tx, task_id)
    if task is None or task.warning_due is None or task.warning_due > tx.now:
        return 0
    changes.mark(tx, task, SWEEPER, warned=True)
    if task.overdue(tx.now):
        return 0
    events.append(tx, about_task(tx.next_event_id, EventType.TASK_EXPIRING, task, SWEEPER, tx.now))
    return 1


@TIMERS.add(EachRow(_TASK.lease_expires_at), When.AFTER_GRACE)
def lapse(tx: Transaction, task_id: str, cutoff: datetime) -> int:
    task = tasks.get(tx, task_id)
    if task is None or (lapsed := transitions.lapse(task, tx.now)) is None:
        return 0
    # A task that is also past its deadline ends as Expired, not as Failed.
    if endings.expire_if_overdue(tx, task) is None:
        endings.end(tx, task, lapsed, SWEEPER, None if allows_overlap(task) else Intent.LEASE_LAPSED)
    return 1


@TIMERS.add(EachRow(_TASK.not_before))
def end_delay(tx: Transaction, task_id: str, cutoff: datetime) -> int:
    task = tasks.get(tx, task_id)
    if task is None or task.delay_ends is None or task.delay_ends > tx.now:
        return 0
    changes.mark(tx, task, RETRY, delayed=False)
    return 1


@TIMERS.add(EachRow(task_tables.handoffs.c.due_at))
def age_receipt(tx: Transaction, handoff_id: str, cutoff: datetime) -> int:
    handoff = handoffs.get(tx, handoff_id)
    return handoff is not None and receipts.apply_timeouts(tx, handoff) is not handoff


@TIMERS.add(EachRow(run_tables.turns.c.due_at), only_if=runs.any_open)
def lapse_turn(tx: Transaction, turn_id: str, cutoff: datetime) -> int:
    turn = runs.get_turn(tx, turn_id)
    return turn is not None and turns.lapse_if_due(tx, turn) is not turn


@TIMERS.add(EachRow(lock_tables.locks.c.expires_at))
def expire_lock(tx: Transaction, grant_id: str, cutoff: datetime) -> int:
    return lock_service.expire(tx, locks.get(tx, grant_id))


@TIMERS.add(EachRow(schedule_tables.schedules.c.due_at))
def run_schedule(tx: Transaction, name: str, cutoff: datetime) -> int:
    if (schedule := schedules.get(tx, name)) is None:
        return 0
    firing.fire_due(tx, schedule)
    # Even if another replica was first. The sweeper sets aside a row that twice had nothing to do, and a
    # schedule is due again and again. Its row was written either way, so its `due_at` is right.
    return 1


def _check_tokens(tx: Transaction, token_ids: list[str], cutoff: datetime) -> list[str]:
    """Deletes the rows of tasks' and turns' tokens that have already stopped working."""
    callers = {str(each.token_id): each for each in directory.callers_with(tx, token_ids)}
    grants = [each.grant for each in callers.values()]
    tasks.preload_light(tx, (each.task_id for each in grants if isinstance(each, TaskGrant)))
    runs.preload_turns(tx, [each.turn_id for each in grants if isinstance(each, TurnGrant)])
    kept = {key for key, caller in callers.items() if authorization.grant_holds(tx, caller, action=None)}
    directory.keep_or_delete_narrow_tokens(tx, kept, deleted=callers.keys() - kept)
    return list(callers)


def _preload_expiries(tx: Transaction, task_ids: list[str]) -> None:
    endings.preload_by_ids(tx, task_ids)
    # The expiry of a coordinator's own deadline asks whether its run goes on.
    progress.preload(
        tx, {str(task.envelope.run_id) for task in tasks.already_read(tx, task_ids) if is_alarm(task)}
    )


def _reading(preload: Callable[[Transaction, list[str]], object]) -> AtOnce:
    def read(tx: Transaction, ids: list[str], cutoff: datetime) -> list[str]:
        preload(tx, ids)
        return []

    return read


def _add_for_many(name: str, at_once: AtOnce, rows: EachRow, when: When, age: timedelta = Timer.age) -> None:
    AT_ONCE[name] = at_once
    TIMERS.append(Timer(name, lambda tx, row_id, cutoff: len(at_once(tx, [row_id], cutoff)), rows, when, age))


# By a timer's name, what runs first for all of its rows that are due, so that none needs round trips of its
# own. It returns the ids that it has dealt with, and the timer's function is called for the others.
AT_ONCE: dict[str, AtOnce] = {
    expire.name: _reading(_preload_expiries),
    warn.name: _reading(tasks.preload_light),
    lapse.name: _reading(endings.preload_by_ids),
    end_delay.name: _reading(tasks.preload_light),
    age_receipt.name: _reading(receipts.preload),
    lapse_turn.name: _reading(runs.preload_turns),
    expire_lock.name: _reading(locks.preload),
    run_schedule.name: _reading(firing.preload),
}
_add_for_many("check_token", _check_tokens, EachRow(tokens.c.checked_at), When.ALWAYS, _KEY_LIFETIME)
_add_for_many(
    "refresh_dependents",
    lambda tx, row_ids, cutoff: blocks.refresh_late_dependents(tx, row_ids),
    EachRow(task_tables.late_dependents.c.due_at),
    When.ALWAYS,
)
for _name, _delete, _rows in (
    ("delete_task", retention.delete_tasks, EachRow(_TASK.ended_at, retention.task_is_needed)),
    ("delete_run", retention.delete_runs, EachRow(run_tables.runs.c.closed_at, retention.run_is_needed)),
    (
        "delete_message",
        retention.delete_messages,
        EachRow(messages.c.settled_at, retention.message_is_needed),
    ),
    ("delete_file", retention.delete_files, EachRow(files.c.uncited_since)),
):
    _add_for_many(_name, _delete, _rows, When.RETENTION)


@TIMERS.add(OldestRow(event_log.c.at, order=event_log.c.id), When.RETENTION)
def prune_events(tx: Transaction, _: str, cutoff: datetime) -> int:
    return retention.prune_events(tx, cutoff)


@TIMERS.add(OldestRow(replies.c.created_at, order=replies.c.created_at), age=_KEY_LIFETIME)
def forget_replies(tx: Transaction, _: str, cutoff: datetime) -> int:
    return retention.forget_replies(tx, cutoff)
