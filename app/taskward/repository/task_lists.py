"""Lists and counts the tasks that a caller may see."""

from typing import Any

import sqlalchemy as sa

from taskward.domain.content import fold
from taskward.domain.identity import Caller
from taskward.domain.task_requests import TaskFilter
from taskward.domain.tasks import Task
from taskward.repository import tasks as task_store
from taskward.repository.paging import fitting
from taskward.repository.schema import tasks
from taskward.repository.transaction import Transaction
from taskward.repository.values import micros
from taskward.wire import BROADCAST, State

Condition = sa.ColumnElement[bool]
# A place in the order of a list: `sent_at` and `seq`. Neither ever changes, so no walk skips or repeats.
Place = tuple[int, ...]


def page(
    tx: Transaction, caller: Caller, wanted: TaskFilter, before: Place | None, limit: int
) -> tuple[list[Task], Place | None]:
    """The newest tasks before a place, and the place to go on from if there are more."""
    conditions = _matching(wanted)
    if before is not None:
        place = sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in before))
        conditions.append(sa.tuple_(tasks.c.sent_at, tasks.c.seq) < place)
    # Each reason to see a task has an index in this order, which an OR of them all could not use.
    branches = [
        sa.select(tasks.c.id, tasks.c.sent_at, tasks.c.seq, tasks.c.size)
        .where(reason, *conditions)
        .order_by(tasks.c.sent_at.desc(), tasks.c.seq.desc())
        .limit(limit + 1)
        .subquery()
        .select()
        for reason in _reasons_to_see(caller)
    ]
    rows = sorted(tx.query(sa.union(*branches)), key=lambda row: (row.sent_at, row.seq), reverse=True)
    shown = fitting(rows, limit)
    following = (shown[-1].sent_at, shown[-1].seq) if len(shown) < len(rows) else None
    return task_store.get_many(tx, [row.id for row in shown]), following


def count(tx: Transaction, caller: Caller, wanted: TaskFilter) -> dict[State, int]:
    counts = sa.select(tasks.c.state, sa.func.count()).group_by(tasks.c.state)
    found: dict[str, int] = dict(tx.query(counts.where(sa.or_(*_reasons_to_see(caller)), *_matching(wanted))))
    return {state: found.get(state, 0) for state in State}


def _reasons_to_see(caller: Caller) -> list[Condition]:
    if caller.reads_everything:
        return [sa.true()]
    return [
        tasks.c.originator == caller.name,
        tasks.c.recipient == caller.name,
        tasks.c.recipient == BROADCAST,
    ]


def _matching(wanted: TaskFilter) -> list[Condition]:
    equal: list[tuple[sa.Column[Any], str | None]] = [
        (tasks.c.assignee, wanted.assignee),
        (tasks.c.originator, wanted.originator),
        (tasks.c.recipient, wanted.to),
        (tasks.c.queue, wanted.queue),
        (tasks.c.context_id, wanted.context_id),
        (tasks.c.run_id, wanted.run_id),
    ]
    conditions = [column == value for column, value in equal if value is not None]
    if wanted.state:
        conditions.append(tasks.c.state.in_([state.value for state in wanted.state]))
    if wanted.modified_after is not None:
        conditions.append(tasks.c.modified_at > micros(wanted.modified_after))
    if wanted.q is not None:
        conditions.append(tasks.c.subject_folded.contains(fold(wanted.q), autoescape=True))
    if part := wanted.short_id:
        # Not LIKE, which ignores letter case on SQLite alone.
        start = sa.func.substr(tasks.c.id, 1, len(part))
        end = sa.func.substr(tasks.c.id, sa.func.length(tasks.c.id) - (len(part) - 1))
        conditions.append(sa.or_(start == part, end == part))
    return conditions
