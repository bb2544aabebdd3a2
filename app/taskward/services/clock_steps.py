"""After a step of the database's clock, every lease, time-out and delay keeps the time that it had left.

Points in time, such as a task's deadline or a schedule's slot, stay as they are. To have a new kind of wait
follow a step, add its column, its loader and a function to `_WAITS`.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

import structlog
from msgspec.structs import replace

from taskward.calls.group_commit import attempt
from taskward.domain.clock_steps import ClockStep
from taskward.domain.limits import REPLY_BYTES
from taskward.repository.locks import locks
from taskward.repository.locks import tables as lock_tables
from taskward.repository.outbox.outbox import channel_of, preload_any
from taskward.repository.outbox.tables import push_targets
from taskward.repository.runs import runs
from taskward.repository.runs import tables as run_tables
from taskward.repository.schedules import schedules
from taskward.repository.tasks import handoffs, tasks
from taskward.repository.tasks import tables as task_tables
from taskward.services import outbox
from taskward.storage import due
from taskward.storage.transaction import Transaction

log = structlog.get_logger()

_AT_ONCE = 2000


def move_waits(tx: Transaction, step: ClockStep) -> None:
    schedules.wake_those_planned_ahead(tx)
    for rows, preload, move in _WAITS:
        waiting = due.all_waiting(tx, rows)
        while waiting:
            preload(tx, waiting[:_AT_ONCE])
            moved = 0
            for subject in waiting[:_AT_ONCE]:
                # Every write waits for this, so a damaged row must not stop it.
                if error := attempt(tx, partial(move, subject=subject, step=step)).error:
                    log.error("chore_failed", chore="move_waits", subject=subject, exc_info=error)
                moved += 1
                if tx.cached_bytes > REPLY_BYTES:
                    break
            del waiting[:moved]
            tx.empty_caches()


def any_wait(tx: Transaction) -> bool:
    return any(due.all_waiting(tx, rows) for rows, *_ in _WAITS) or schedules.any_planned_ahead(tx)


def _move_lease(tx: Transaction, subject: str, step: ClockStep) -> None:
    if (task := tasks.get(tx, subject)) and (lease := task.lease):
        ends = step.moved(lease.expires_at, set_ahead=timedelta(seconds=lease.seconds))
        if ends != lease.expires_at:
            tasks.swap(tx, task, replace(task, lease=replace(lease, expires_at=ends)))


def _move_delay(tx: Transaction, subject: str, step: ClockStep) -> None:
    if (task := tasks.get(tx, subject)) and task.delay_ends:
        ends = step.moved(task.delay_ends, set_ahead=task.envelope.delay)
        if ends != task.delay_ends:
            tasks.swap(tx, task, task.marked(not_before=ends))


def _move_lock(tx: Transaction, subject: str, step: ClockStep) -> None:
    if grant := locks.get(tx, subject):
        ends = step.moved(grant.lock.expires_at, set_ahead=timedelta(seconds=grant.lease_seconds))
        locks.swap(tx, grant, replace(grant, lock=replace(grant.lock, expires_at=ends)))


def _move_turn(tx: Transaction, subject: str, step: ClockStep) -> None:
    if turn := runs.get_turn(tx, subject):
        ends = step.moved(turn.shown.expires_at, set_ahead=timedelta(seconds=turn.lease_seconds))
        runs.swap_turn(tx, turn, turn.changed(started_at=step.moved(turn.shown.started_at), expires_at=ends))


def _move_receipt(tx: Transaction, subject: str, step: ClockStep) -> None:
    if handoff := handoffs.get(tx, subject):
        handoffs.put(tx, handoff, handoff.changed(requested_at=step.moved(handoff.receipt.requested_at)))


def _move_push(tx: Transaction, subject: str, step: ClockStep) -> None:
    if (targets := channel_of(tx, subject)) and (target := targets.get(tx, subject)) and target.due_at:
        longest = max(outbox.LEASE, replace(target, failures=target.failures - 1).retry_delay or timedelta())
        targets.swap(tx, target, replace(target, due_at=step.moved(target.due_at, set_ahead=longest)))


_WAITS: list[tuple[due.EachRow, Callable[..., object], Callable[..., None]]] = [
    (due.EachRow(task_tables.tasks.c.lease_expires_at), tasks.preload_light, _move_lease),
    (due.EachRow(task_tables.tasks.c.not_before), tasks.preload_light, _move_delay),
    (due.EachRow(lock_tables.locks.c.expires_at), locks.preload, _move_lock),
    (due.EachRow(run_tables.turns.c.due_at), runs.preload_turns, _move_turn),
    (due.EachRow(task_tables.handoffs.c.due_at), handoffs.preload, _move_receipt),
    (due.EachRow(push_targets.c.due_at), preload_any, _move_push),
]
