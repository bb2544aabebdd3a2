"""Lists and counts the tasks that a caller may see."""

import sqlalchemy as sa

from taskward.domain.content import fold
from taskward.domain.identity import Caller
from taskward.domain.task_requests import TaskFilter, TaskPageRequest
from taskward.domain.tasks import Task
from taskward.repository import runs
from taskward.repository import tasks as task_store
from taskward.repository.conditions import Condition, equal_where_given, starts_or_ends_with
from taskward.repository.paging import fitting
from taskward.repository.schema import attempts, tasks
from taskward.repository.transaction import Transaction
from taskward.repository.values import micros
from taskward.wire import BROADCAST, State

# A place in the order of a list: `sent_at` and `seq`. Neither ever changes, so no walk skips or repeats.
Place = tuple[int, ...]


def page(
    tx: Transaction,
    caller: Caller,
    wanted: TaskFilter,
    before: Place | None,
    limit: int,
    after: Place | None = None,
) -> tuple[list[Task], Place | None]:
    """The newest tasks before a place, and the place to go on from if there are more."""
    conditions = _matching(wanted)
    if before is not None:
        conditions.append(sa.tuple_(tasks.c.sent_at, tasks.c.seq) < _place(before))
    if after is not None:
        conditions.append(sa.tuple_(tasks.c.sent_at, tasks.c.seq) > _place(after))
    # Each reason to see a task has an index in this order, which an OR of them all could not use.
    branches = [
        sa.select(tasks.c.id, tasks.c.sent_at, tasks.c.seq, tasks.c.size)
        .where(reason, *conditions)
        .order_by(tasks.c.sent_at.desc(), tasks.c.seq.desc())
        .limit(limit + 1)
        .subquery()
        .select()
        for reason in _reasons_to_see(tx, caller)
    ]
    rows = sorted(tx.query(sa.union(*branches)), key=lambda row: (row.sent_at, row.seq), reverse=True)
    shown = fitting(rows, limit)
    following = (shown[-1].sent_at, shown[-1].seq) if len(shown) < len(rows) else None
    return task_store.get_many(tx, [row.id for row in shown]), following


def place_behind(tx: Transaction, count: int) -> Place | None:
    """The place that this many newer tasks come after, or None if there are no more than that."""
    newest = sa.select(tasks.c.sent_at, tasks.c.seq).order_by(tasks.c.sent_at.desc(), tasks.c.seq.desc())
    return next((tuple(row) for row in tx.query(newest.offset(count).limit(1))), None)


def latest(
    tx: Transaction, caller: Caller, wanted: TaskPageRequest, before: Place | None
) -> tuple[list[Task], Place | None, int]:
    """For standard clients: each conversation's head, by its last change of state, and their number."""
    plain = wanted.model_copy(update={"context_id": None, "modified_after": None})
    conditions = [sa.or_(*_reasons_to_see(tx, caller)), ~tasks.c.continued, *_matching(plain)]
    if wanted.modified_after is not None:
        conditions.append(tasks.c.modified_at >= micros(wanted.modified_after))
    if (context := wanted.context_id) is not None:
        # A task that was given no context is its own.
        chain = sa.select(attempts.c.task_id).where(attempts.c.chain_id == context)
        own = sa.and_(tasks.c.context_id.is_(None), sa.or_(tasks.c.id == context, tasks.c.id.in_(chain)))
        conditions.append(sa.or_(tasks.c.context_id == context, own))
    total: int = tx.query(sa.select(sa.func.count()).select_from(tasks).where(*conditions))[0][0]
    if before is not None:
        conditions.append(sa.tuple_(tasks.c.modified_at, tasks.c.seq) < _place(before))
    heads = sa.select(tasks.c.id, tasks.c.modified_at, tasks.c.seq, tasks.c.size).where(*conditions)
    rows = tx.peek(heads.order_by(tasks.c.modified_at.desc(), tasks.c.seq.desc()).limit(wanted.limit + 1))
    shown = fitting(rows, wanted.limit)
    following = (shown[-1].modified_at, shown[-1].seq) if len(shown) < len(rows) else None
    return task_store.get_many(tx, [row.id for row in shown]), following, total


def _place(place: Place) -> sa.Tuple:
    return sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in place))


def count(tx: Transaction, caller: Caller, wanted: TaskFilter) -> dict[State, int]:
    counts = sa.select(tasks.c.state, sa.func.count()).group_by(tasks.c.state)
    found: dict[str, int] = dict(
        tx.query(counts.where(sa.or_(*_reasons_to_see(tx, caller)), *_matching(wanted)))
    )
    return {state: found.get(state, 0) for state in State}


def _reasons_to_see(tx: Transaction, caller: Caller) -> list[Condition]:
    if caller.reads_everything:
        return [sa.true()]
    return [
        tasks.c.originator == caller.name,
        tasks.c.recipient == caller.name,
        sa.and_(tasks.c.recipient == BROADCAST, tasks.c.run_id.is_(None)),
        *runs.in_a_run_of(tx, caller.name, tasks.c.run_id),
    ]


def _matching(wanted: TaskFilter) -> list[Condition]:
    conditions = equal_where_given(
        tasks,
        assignee=wanted.assignee,
        originator=wanted.originator,
        recipient=wanted.to,
        queue=wanted.queue,
        context_id=wanted.context_id,
        run_id=wanted.run_id,
    )
    if wanted.state:
        conditions.append(tasks.c.state.in_([state.value for state in wanted.state]))
    if wanted.modified_after is not None:
        conditions.append(tasks.c.modified_at > micros(wanted.modified_after))
    if wanted.q is not None:
        conditions.append(tasks.c.subject_folded.contains(fold(wanted.q), autoescape=True))
    if wanted.short_id:
        conditions.append(starts_or_ends_with(tasks.c.id, wanted.short_id))
    return conditions
