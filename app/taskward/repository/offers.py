"""What waits for an agent: the tasks it could claim, and its pulse."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskward.domain.names import AgentName
from taskward.domain.task_requests import ClaimRequest
from taskward.domain.tasks import Task
from taskward.repository import tasks as task_store
from taskward.repository.paging import fitting
from taskward.repository.schema import tasks
from taskward.repository.transaction import Transaction
from taskward.repository.values import micros
from taskward.wire import BROADCAST, State

_AGENT = sa.bindparam("agent", type_=sa.Text)
_IN_TIME = sa.or_(tasks.c.deadline.is_(None), tasks.c.deadline > sa.bindparam("now"))
# `ClaimRequest.accepts`, in SQL.
_OFFERED = (
    tasks.c.offered_to == _AGENT,
    sa.and_(tasks.c.offered_to == BROADCAST, tasks.c.originator != _AGENT),
)
_ORDER = (tasks.c.rank, tasks.c.sent_at, tasks.c.seq)

_CLAIMABLE = sa.select(
    *(sa.select(sa.func.count()).where(offered, _IN_TIME).scalar_subquery() for offered in _OFFERED)
)
_WAITING = (
    sa.select(tasks.c.state, sa.func.count(), sa.func.count(tasks.c.lease_expires_at))
    .where(tasks.c.waits_on.in_(sa.bindparam("names", expanding=True)), _IN_TIME)
    .group_by(tasks.c.waits_on, tasks.c.state)
)


class _Candidate(NamedTuple):
    rank: int
    sent_at: int
    seq: int
    id: str
    size: int


class Waiting(NamedTuple):
    working: int
    working_under_lease: int
    questions: int


def next_claimable(tx: Transaction, agent: AgentName, request: ClaimRequest) -> list[Task]:
    """The agent's best tasks, by priority and then age, counting the writes still staged."""
    unsent = task_store.unsent(tx)
    queues = {f"queue_{number}": queue for number, queue in enumerate(set(request.queues))}
    # Each staged task may stand in for a row that is no longer on offer.
    values = {"agent": agent, "now": micros(tx.now), "limit": request.limit + len(unsent), **queues}
    found = [_Candidate(*row) for row in tx.peek(_best(len(queues)), values) if row.id not in unsent]
    found += [
        _Candidate(task.envelope.rank, micros(task.envelope.sent_at), task.seq, task.id, size=0)
        for task in unsent.values()
        if (offer := task.offer) and request.accepts(agent, offer) and not task.overdue(tx.now)
    ]
    return task_store.get_many(tx, [best.id for best in fitting(sorted(found), request.limit)])


def count_claimable(tx: Transaction, agent: AgentName) -> int:
    return sum(tx.query(_CLAIMABLE, {"agent": agent, "now": micros(tx.now)})[0])


def count_waiting_on(tx: Transaction, names: Sequence[str]) -> Waiting:
    rows = tx.query(_WAITING, {"names": names, "now": micros(tx.now)})
    return Waiting(
        working=sum(count for state, count, _ in rows if state == State.WORKING),
        working_under_lease=sum(leased for _, _, leased in rows),
        questions=sum(count for state, count, _ in rows if state == State.INPUT_REQUIRED),
    )


@cache
def _best(queue_count: int) -> sa.CompoundSelect[Any]:
    """One short walk of an index for each audience and queue, so the cost ignores how many tasks wait."""
    queues = [tasks.c.queue == sa.bindparam(f"queue_{number}") for number in range(queue_count)]
    return sa.union_all(
        *(
            sa.select(*_ORDER, tasks.c.id, tasks.c.size)
            .where(offered, queue, _IN_TIME)
            .order_by(*_ORDER)
            .limit(sa.bindparam("limit", type_=sa.Integer))
            .subquery()
            .select()
            for offered in _OFFERED
            for queue in queues or [sa.true()]
        )
    )
