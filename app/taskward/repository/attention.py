"""The queries behind the list of what needs a person. None of them reads a backlog."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskward import wire
from taskward.domain.attention import FAILURES_IN_A_ROW
from taskward.domain.identity.presence import DISMISSED
from taskward.domain.tasks.task import RANKS
from taskward.repository.identity.tables import agents, sightings
from taskward.repository.messages.tables import messages
from taskward.repository.runs.runs import IS_OPEN
from taskward.repository.runs.tables import runs, teams
from taskward.repository.schedules.tables import schedules
from taskward.repository.tasks.tables import attempts, handoffs, offer_counts, tasks
from taskward.storage.conditions import Condition
from taskward.storage.dialects import json_has, pinned
from taskward.storage.transaction import Transaction
from taskward.storage.values import moment
from taskward.wire import AttentionKind, AttentionReason, State

# A place in the list: the time, and the id of the item's subject.
Place = tuple[int, str]

_BLOCKS_SOMETHING = sa.or_(
    sa.exists().where(runs.c.id == handoffs.c.run_id, IS_OPEN),
    sa.exists().where(
        attempts.c.chain_id == handoffs.c.chain_id,
        tasks.c.id == attempts.c.task_id,
        tasks.c.state == State.SUBMITTED.value,
    ),
    # An import can put the receipt on the waiting replacement itself.
    sa.exists().where(tasks.c.id == handoffs.c.task_id, tasks.c.state == State.SUBMITTED.value),
)
_NOT_IN_A_CLOSED_RUN = sa.or_(
    tasks.c.run_id.is_(None), sa.exists().where(runs.c.id == tasks.c.run_id, IS_OPEN)
)
_LAST_MADE = schedules.c.last_made
# Once a person has dealt with what made it skip, its next slot will fire.
_WILL_FIRE_AGAIN = sa.and_(
    schedules.c.need == AttentionReason.KEEPS_SKIPPING.value,
    sa.or_(
        sa.exists().where(runs.c.id == _LAST_MADE, ~IS_OPEN),
        sa.exists().where(tasks.c.id == _LAST_MADE, tasks.c.ended_at.is_not(None)),
    ),
    ~sa.exists().where(
        attempts.c.chain_id == _LAST_MADE, tasks.c.id == attempts.c.task_id, tasks.c.ended_at.is_(None)
    ),
    ~sa.exists().where(handoffs.c.chain_id == _LAST_MADE, handoffs.c.open),
    ~sa.exists().where(handoffs.c.run_id == _LAST_MADE, handoffs.c.open),
)


def _first_offered(rank: int) -> sa.ScalarSelect[Any]:
    in_time = sa.or_(tasks.c.deadline.is_(None), tasks.c.deadline > sa.bindparam("now"))
    offered = sa.select(tasks.c.id).where(
        tasks.c.offered_to == offer_counts.c.offered_to, pinned(tasks.c.rank, sa.literal(rank)), in_time
    )
    return offered.order_by(tasks.c.rank, tasks.c.sent_at, tasks.c.seq).limit(1).scalar_subquery()


def _ended(column: sa.Column[Any], state: State, *conditions: Condition) -> sa.Select[Any]:
    """An agent's tasks that ended in that state, through the index `tasks_by_outcome`."""
    its_own = tasks.c.assignee == agents.c.name, pinned(tasks.c.state, sa.literal(state.value))
    return (
        sa.select(column)
        .where(*its_own, tasks.c.ended_at.is_not(None), *conditions)
        .correlate(agents)
        .limit(1)
    )


_FIRST_OFFERED = (
    sa.select(offer_counts.c.offered_to, *map(_first_offered, RANKS.values()))
    .where(offer_counts.c.count > 0)
    .group_by(offer_counts.c.offered_to)
)
_BUSY = (
    sa.select(tasks.c.waits_on)
    .distinct()
    .where(tasks.c.state == State.WORKING.value, tasks.c.offered_to.is_(None))
    # In a paused run, an answered task is offered to nobody, and nobody works on it.
    .where(~json_has(tasks.c.status, "awaitingPickup"))
    .where(sa.func.coalesce(tasks.c.lease_expires_at, tasks.c.attention_at) > sa.bindparam("now"))
)
_COORDINATORS = (
    sa.select(teams.c.run_id, teams.c.agent)
    .join_from(runs, teams, teams.c.run_id == runs.c.id)
    .where(IS_OPEN, ~teams.c.member)
)
_LATEST = tasks.c.state.desc(), tasks.c.ended_at.desc()
_LAST_SUCCESS = sa.func.coalesce(
    _ended(tasks.c.ended_at, State.COMPLETED).order_by(*_LATEST).scalar_subquery(), 0
)
_DISMISSAL = sa.select(sightings.c.at).where(
    sightings.c.sign == DISMISSED, sightings.c.agent == agents.c.name
)
_LAST_DISMISSAL = sa.func.coalesce(_DISMISSAL.correlate(agents).scalar_subquery(), 0)
_FRESH_START = sa.case((_LAST_SUCCESS > _LAST_DISMISSAL, _LAST_SUCCESS), else_=_LAST_DISMISSAL)
_FAILING = sa.select(
    agents.c.name,
    _ended(tasks.c.ended_at, State.FAILED, tasks.c.ended_at > _FRESH_START)
    .order_by(tasks.c.state, tasks.c.ended_at)
    .offset(FAILURES_IN_A_ROW - 1)
    .scalar_subquery(),
    _ended(tasks.c.id, State.FAILED).order_by(*_LATEST).scalar_subquery(),
).where(agents.c.active)
_FIRST_UNCONFIRMED = (
    sa.select(handoffs.c.id)
    .where(handoffs.c.holder == agents.c.name, handoffs.c.unconfirmed_since.is_not(None), ~_BLOCKS_SOMETHING)
    .order_by(handoffs.c.unconfirmed_since, handoffs.c.id)
    .correlate(agents)
    .limit(1)
)
_UNCONFIRMED = sa.select(_FIRST_UNCONFIRMED.scalar_subquery()).select_from(agents)


class Failing(NamedTuple):
    agent: str
    since: datetime
    latest_task_id: str


def first_offered(tx: Transaction) -> dict[str, list[str]]:
    """For each audience that has tasks to claim, the id of the oldest of each priority."""
    return {to: list(filter(None, ids)) for to, *ids in tx.query(_FIRST_OFFERED, {"now": tx.now_micros})}


def busy_agents(tx: Transaction) -> set[str]:
    return {name for (name,) in tx.query(_BUSY, {"now": tx.now_micros})}


def coordinators(tx: Transaction) -> dict[str, str]:
    """The coordinator of each open run, by the run's id."""
    if teams not in tx.directory:
        tx.directory[teams] = dict(tx.query(_COORDINATORS))
    found: dict[str, str] = tx.directory[teams]
    return found


def failing_agents(tx: Transaction) -> list[Failing]:
    """Those that have failed several tasks since they last completed one, or were dismissed."""
    return [Failing(name, moment(since), latest) for name, since, latest in tx.query(_FAILING) if since]


def first_unconfirmed_stops(tx: Transaction) -> list[str]:
    """Each holder's oldest receipt that is in doubt and undecided, of those that hold nothing up."""
    return [handoff_id for (handoff_id,) in tx.query(_UNCONFIRMED) if handoff_id]


def page(
    tx: Transaction, after: Place | None, limit: int, of_run: str | None
) -> list[tuple[Place, wire.Attention]]:
    """The items that are stored with their subjects, oldest first."""

    def oldest(since: sa.Column[Any], *conditions: Condition, **shown: Any) -> Sequence[Any]:
        subject = since.table.c.id
        columns = (sa.type_coerce(value, sa.Text).label(name) for name, value in shown.items())
        due = sa.select(since, subject, *columns).where(since.is_not(None), *conditions)
        if of_run is not None:
            # Adding "" keeps the database on the index of needs, which is far shorter than a large run.
            due = due.where(shown["run_id"] + "" == of_run)
        if after is not None:
            due = due.where(
                sa.tuple_(since, subject)
                > sa.tuple_(sa.literal(after[0], sa.BigInteger), sa.literal(after[1]))
            )
        return tx.query(due.order_by(since, subject).limit(limit))

    rows = [
        *oldest(
            tasks.c.attention_at,
            # Only a stall comes with time. Anything else is in the future only if the clock was set back.
            sa.or_(tasks.c.attention != AttentionKind.STALLED.value, tasks.c.attention_at <= tx.now_micros),
            _NOT_IN_A_CLOSED_RUN,
            kind=tasks.c.attention,
            task_id=tasks.c.id,
            run_id=tasks.c.run_id,
        ),
        *oldest(
            handoffs.c.stuck_since,
            _BLOCKS_SOMETHING,
            kind=AttentionKind.RECEIPT.value,
            task_id=handoffs.c.task_id,
            run_id=handoffs.c.run_id,
            handoff_id=handoffs.c.id,
        ),
        *oldest(
            messages.c.attention_at,
            kind=AttentionKind.MESSAGE.value,
            task_id=messages.c.task_id,
            run_id=messages.c.run_id,
            message_id=messages.c.id,
        ),
        *oldest(runs.c.need_since, kind=AttentionKind.RUN.value, run_id=runs.c.id),
    ]
    if of_run is None:
        about = {"kind": AttentionKind.SCHEDULE.value, "reason": schedules.c.need, "schedule": schedules.c.id}
        rows += oldest(schedules.c.need_since, ~_WILL_FIRE_AGAIN, **about)
    return [((row[0], row[1]), _item(row)) for row in sorted(rows, key=lambda row: row[:2])[:limit]]


def _item(row: Any) -> wire.Attention:
    # Not `getattr`, because a row is slow to find that it lacks a column.
    found = row._asdict()
    ids = {name: found.get(name) for name in ("task_id", "run_id", "handoff_id", "message_id", "schedule")}
    reason = AttentionReason(found["reason"]) if "reason" in found else None
    return wire.Attention(kind=AttentionKind(found["kind"]), since=moment(row[0]), reason=reason, **ids)
