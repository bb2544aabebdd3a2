"""How tasks refer to each other: as attempts of one chain, and by depending on a chain.

Both stand apart from the tasks' rows, so they outlive one that is lost.
"""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskward.domain.tasks.task import Dependency, Envelope, Status, Task
from taskward.repository.identity import directory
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
_CLOSE = RowWrite(
    dependencies,
    [dependencies.c.chain_id, dependencies.c.task_id],
    lambda row: (
        dependencies.update()
        .where(dependencies.c.chain_id == row["chain_id"], dependencies.c.task_id == row["task_id"])
        .values(readable=sa.false())
    ),
)
_EARLIER_AT_ONCE = 100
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
_SENDER = sa.select(tasks.c.originator).where(tasks.c.id == dependencies.c.task_id).scalar_subquery()
_OPEN_DEPENDENTS = _DEPENDENTS.add_columns(_SENDER).where(dependencies.c.readable)

# All four are by chain. None is a chain that has been written to, but not read.
# The number and the id of the latest attempt.
_LATEST = RowCache[str, tuple[int, str] | None](attempts)
# The dependents that were Submitted when they were read or added.
_WAITING = RowCache[str, set[str] | None](dependencies)
# The dependents that may not read the chain's result.
_CLOSED = RowCache[str, set[str] | None](dependencies)
# The dependents that may, each with its sender. A new one drops the entry, so that its row is sent before
# `_CLOSE` can name it.
_SENDERS = RowCache[str, dict[str, str]](dependencies)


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
        if readable:
            _SENDERS.entries(tx).pop(chain_id, None)
        elif (shut_out := _CLOSED.entries(tx).get(chain_id)) is not None:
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


def preload_senders(tx: Transaction, chain_ids: Iterable[str]) -> None:
    """After this, replacing an attempt of these chains makes no query about their dependents."""
    cached = _SENDERS.entries(tx)
    unread: dict[str, dict[str, str]] = {chain_id: {} for chain_id in chain_ids if chain_id not in cached}
    for chain_id, task_id, sender in tx.query_among(_OPEN_DEPENDENTS, unread):
        if sender is not None:
            unread[chain_id][task_id] = sender
    cached.update(unread)


def _close_to_former_holders(tx: Transaction, replacement: Envelope) -> None:
    """When a chain moves to another agent, its former holder's dependent tasks lose the right to read it."""
    preload_senders(tx, [chain_id := replacement.chain_id])
    senders = _SENDERS.entries(tx)[chain_id]
    for task_id, sender in list(senders.items()):
        if sender in (replacement.originator, replacement.recipient):
            continue
        if (agent := directory.get_agent(tx, sender)) is None or agent.kind is not Kind.OPERATOR:
            shut_out = _CLOSED.entries(tx).get(chain_id)
            _CLOSED.put(tx, _CLOSE, {"chain_id": chain_id, "task_id": task_id}, chain_id, shut_out)
            if shut_out is not None:
                shut_out.add(task_id)
            del senders[task_id]
            task_store.GRANTS.entries(tx).clear()


def preload_earlier(tx: Transaction, replacements: Iterable[Task]) -> list[Task]:
    """Reads the attempts before these, the nearest first, and returns those that it has read."""
    links = {link.chain_id: link for task in replacements if (link := task.envelope.link)}
    earlier = [link.replaces for link in links.values()]
    long = [chain_id for chain_id, link in links.items() if link.attempt > 2]
    for chain_id, attempt, task_id in sorted(tx.query_among(_ATTEMPTS, long), key=lambda row: -row.attempt):
        if 0 < links[chain_id].attempt - attempt <= _EARLIER_AT_ONCE:
            earlier.append(task_id)
    earlier += [chain_id for chain_id in long if links[chain_id].attempt <= _EARLIER_AT_ONCE]
    task_store.preload_light(tx, earlier)
    return task_store.already_read(tx, earlier)


def preload_later(tx: Transaction, task: Task) -> None:
    """Reads the attempts that follow a replaced one, unless the next has been read."""
    if not task_store.already_read(tx, [str(task.status.replaced_by)]):
        places = sorted(tx.query_among(_ATTEMPTS, [task.envelope.chain_id]))
        task_store.preload_light(tx, [row.task_id for row in places if row.attempt > task.envelope.attempt])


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


def preload_grants(tx: Transaction, agent: str, task_ids: Collection[str]) -> None:
    """After this, `grants_reading` makes no query about these tasks."""
    known = task_store.GRANTS.entries(tx).setdefault(agent, {})
    if unread := [task_id for task_id in task_ids if task_id not in known]:
        rows = tx.query(_GRANTED_AMONG, {"agent": agent, "ids": json_text(unread)})
        known.update((task_id, bool(may)) for task_id, may in rows)


def grants_reading(tx: Transaction, agent: str, task: Task) -> bool:
    if (known := task_store.GRANTS.entries(tx).get(agent, {}).get(task.id)) is not None:
        return known
    values = {"agent": agent, "chain": task.envelope.chain_id, "attempt": task.envelope.attempt}
    return bool(tx.query(_GRANTED, values)[0][0])
