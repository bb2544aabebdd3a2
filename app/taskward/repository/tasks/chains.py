"""How tasks refer to each other: as attempts of one chain, and by depending on a chain.

Both stand apart from the tasks' rows, so they outlive one that is lost.
"""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskward.domain.tasks.task import Dependency, Envelope, Status, Task
from taskward.repository.identity.tables import agents
from taskward.repository.tasks import tasks as task_store
from taskward.repository.tasks.tables import attempts, dependencies, tasks
from taskward.storage.dialects import among
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text
from taskward.wire import Kind, State

_ADD_ATTEMPT = RowWrite(attempts)
_ADD_DEPENDENCY = RowWrite(dependencies)
_ATTEMPTS = sa.select(attempts.c.chain_id, attempts.c.attempt, attempts.c.task_id).where(
    among(attempts.c.chain_id)
)
_DEPENDENTS = sa.select(dependencies.c.chain_id, dependencies.c.task_id).where(among(dependencies.c.chain_id))
_STATE = sa.select(tasks.c.state).where(tasks.c.id == dependencies.c.task_id).scalar_subquery()
# A task that has lost its row counts, since repair may bring it back within the transaction.
_WAITING_DEPENDENTS = _DEPENDENTS.where(
    sa.func.coalesce(_STATE, State.SUBMITTED.value) == State.SUBMITTED.value
)
_CLOSED_DEPENDENTS = _DEPENDENTS.where(~dependencies.c.readable)

# All three are by chain. None is a chain that has been written to, but not read.
# The number and the id of the latest attempt.
_LATEST = RowCache[str, tuple[int, str] | None](attempts)
# The dependents that were Submitted when they were read or added.
_WAITING = RowCache[str, set[str] | None](dependencies)
# The dependents that may not read the chain's result.
_CLOSED = RowCache[str, set[str] | None](dependencies)


def granted(agent: Any, chain_id: Any, attempt: Any) -> sa.ColumnElement[bool]:
    """Whether the agent owns a later attempt of that chain, or a task that depends on it."""
    owned = sa.exists().where(tasks.c.assignee == agent)
    return sa.or_(
        owned.where(
            attempts.c.chain_id == chain_id, attempts.c.attempt > attempt, tasks.c.id == attempts.c.task_id
        ),
        owned.where(
            dependencies.c.chain_id == chain_id, dependencies.c.readable, tasks.c.id == dependencies.c.task_id
        ),
    )


_GRANTED = sa.select(granted(*map(sa.bindparam, ("agent", "chain", "attempt"))))
_PLACE = attempts.alias("place")
_CITED = tasks.alias("cited")
_GRANTED_AMONG = (
    sa.select(
        _CITED.c.id,
        granted(
            sa.bindparam("agent"),
            sa.func.coalesce(_PLACE.c.chain_id, _CITED.c.id),
            sa.func.coalesce(_PLACE.c.attempt, 1),
        ),
    )
    .outerjoin_from(_CITED, _PLACE, _PLACE.c.task_id == _CITED.c.id)
    .where(among(_CITED.c.id))
)


class Last(NamedTuple):
    """The latest task of a chain."""

    id: str
    status: Status


def link(tx: Transaction, task: Task) -> None:
    """Records a task's place in its chain, and its dependencies.

    The primary key of `attempts` prevents forks.
    """
    envelope, closed = task.envelope, set[str]()
    if envelope.link is not None:
        row = {"chain_id": envelope.chain_id, "attempt": envelope.attempt, "task_id": task.id}
        latest = _LATEST.entries(tx).get(envelope.chain_id)
        _LATEST.put(
            tx, _ADD_ATTEMPT, row, envelope.chain_id, latest and max(latest, (envelope.attempt, task.id))
        )
        if task.status.has_dependents and envelope.team is None:
            _close_to_former_holders(tx, envelope)
        closed = closed_to(tx, envelope.link.replaces, envelope.depends_on)
    opens = {each.chain_id: each.readable and each.chain_id not in closed for each in envelope.depends_on}
    for chain_id, readable in opens.items():
        row = {"chain_id": chain_id, "task_id": task.id, "readable": readable}
        waiting = _WAITING.entries(tx).get(chain_id)
        _WAITING.put(tx, _ADD_DEPENDENCY, row, chain_id, waiting)
        if waiting is not None:
            waiting.add(task.id)
        if not readable and (shut_out := _CLOSED.entries(tx).get(chain_id)) is not None:
            shut_out.add(task.id)


def preload_closed(tx: Transaction, chain_ids: Collection[str]) -> None:
    """After this, `closed_to` makes no query about these chains."""
    _dependents(tx, _CLOSED, _CLOSED_DEPENDENTS, chain_ids)


def _dependents(
    tx: Transaction, cache: RowCache[str, set[str] | None], query: sa.Select[Any], chain_ids: Collection[str]
) -> set[str]:
    cached = cache.entries(tx)
    unread = {chain_id: set[str]() for chain_id in chain_ids if cached.get(chain_id) is None}
    for chain_id, task_id in tx.query_among(query, unread):
        unread[chain_id].add(task_id)
    cached.update(unread)
    return {task_id for chain_id in chain_ids for task_id in cached[chain_id] or ()}


def closed_to(tx: Transaction, task_id: str, depends_on: Collection[Dependency]) -> set[str]:
    """The chains that a task depends on, but whose results its assignee may not read."""
    known = {each.chain_id: _CLOSED.entries(tx).get(each.chain_id) for each in depends_on}
    if None not in known.values():
        return {chain_id for chain_id, shut_out in known.items() if shut_out and task_id in shut_out}
    own = (
        dependencies.c.chain_id.in_([each.chain_id for each in depends_on]),
        dependencies.c.task_id == task_id,
    )
    closed = sa.select(dependencies.c.chain_id).where(*own, ~dependencies.c.readable)
    return {chain_id for (chain_id,) in tx.query(closed)}


def _close_to_former_holders(tx: Transaction, replacement: Envelope) -> None:
    """When a chain moves to another agent, its former holder's dependent tasks lose the right to read it."""
    sender = tasks.c.originator
    operator = sa.exists().where(agents.c.name == sender, agents.c.kind == Kind.OPERATOR.value)
    unentitled = sa.exists().where(
        tasks.c.id == dependencies.c.task_id,
        sender.not_in([replacement.originator, replacement.recipient]),
        ~operator,
    )
    opened = dependencies.c.chain_id == replacement.chain_id, dependencies.c.readable
    tx.execute(dependencies.update().where(*opened, unentitled).values(readable=False))
    task_store.GRANTS.entries(tx).clear()


def preload_last(tx: Transaction, chain_ids: Iterable[str]) -> dict[str, str]:
    """Reads what `last_of` needs, and returns the id of each chain's last task."""
    cached, wanted = _LATEST.entries(tx), dict.fromkeys(chain_ids)
    unread = {chain_id: (0, chain_id) for chain_id in wanted if cached.get(chain_id) is None}
    for chain_id, attempt, task_id in tx.query_among(_ATTEMPTS, unread):
        unread[chain_id] = max(unread[chain_id], (attempt, task_id))
    cached.update(unread)
    last_ids = {chain_id: latest[1] for chain_id in wanted if (latest := cached[chain_id])}
    task_store.preload_statuses(tx, last_ids.values())
    return last_ids


def last_of(tx: Transaction, chain_ids: Collection[str]) -> dict[str, Last]:
    """A chain whose last task has no row is left out."""
    last_ids = preload_last(tx, chain_ids)
    statuses = task_store.statuses(tx, last_ids.values())
    return {
        chain_id: Last(task_id, statuses[task_id])
        for chain_id, task_id in last_ids.items()
        if task_id in statuses
    }


def attempt_id(tx: Transaction, chain_id: str, attempt: int) -> str | None:
    place = attempts.c.chain_id == chain_id, attempts.c.attempt == attempt
    return next((task_id for (task_id,) in tx.query(sa.select(attempts.c.task_id).where(*place))), None)


def preload_waiting(tx: Transaction, chain_ids: Collection[str]) -> set[str]:
    """The ids of the tasks that may still wait for any of the chains."""
    return _dependents(tx, _WAITING, _WAITING_DEPENDENTS, chain_ids)


def waiting_for(tx: Transaction, chain_id: str) -> list[Task]:
    """The chain's dependents that are Submitted, oldest first."""
    dependents = task_store.get_many(tx, preload_waiting(tx, [chain_id]))
    return sorted((task for task in dependents if task.state is State.SUBMITTED), key=lambda task: task.seq)


def preload_grants(tx: Transaction, agent: str, task_ids: Collection[str]) -> None:
    """After this, `grants_reading` makes no query about these tasks."""
    rows = tx.query(_GRANTED_AMONG, {"agent": agent, "ids": json_text(list(task_ids))})
    task_store.GRANTS.entries(tx).setdefault(agent, {}).update((task_id, bool(may)) for task_id, may in rows)


def grants_reading(tx: Transaction, agent: str, task: Task) -> bool:
    if (known := task_store.GRANTS.entries(tx).get(agent, {}).get(task.id)) is not None:
        return known
    values = {"agent": agent, "chain": task.envelope.chain_id, "attempt": task.envelope.attempt}
    return bool(tx.query(_GRANTED, values)[0][0])
