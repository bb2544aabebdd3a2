"""Agents, tokens and queues: read on every request, and seldom changed."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from taskward import wire
from taskward.domain.identity.caller import Caller, TaskGrant, TurnGrant
from taskward.domain.limits import LIGHT_BYTES
from taskward.domain.names import AgentName
from taskward.domain.spending.deferrals import account_of
from taskward.repository.identity.tables import agents, tokens
from taskward.repository.tasks.tables import queues
from taskward.storage.dialects import among
from taskward.storage.paging import fitting
from taskward.storage.row_writes import RowWrite
from taskward.storage.tables import ledger
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text, micros, moment
from taskward.wire.shapes import Shape

_AGENT = sa.select(agents).where(agents.c.name == sa.bindparam("name"))
_ACTIVE = sa.select(agents).where(agents.c.active).order_by(agents.c.name)
_TOKEN_OWNER = sa.select(tokens.c.id, agents.c.name, agents.c.kind, tokens.c.narrowed_to).join_from(
    tokens, agents, tokens.c.agent == agents.c.name
)
_OWNER_BY_HASH = _TOKEN_OWNER.where(tokens.c.hash == sa.bindparam("hash"))
_TOKENS_AMONG = sa.select(tokens.c.id).where(among(tokens.c.id))
_OWNERS_AMONG = _TOKEN_OWNER.where(among(tokens.c.id))
_ADD_TOKEN = RowWrite(tokens)
_SET_PROFILE = RowWrite(
    agents,
    [agents.c.name, agents.c.profile],
    lambda row: agents.update().where(agents.c.name == row["name"]).values(profile=row["profile"]),
    key="name",
)
_AGENTS_AT_ONCE = 5000
_FIRST_AGENTS = (
    sa.select(
        *agents.c["name", "kind", "active", "created_at"],
        sa.case((sa.func.length(agents.c.profile) <= LIGHT_BYTES, agents.c.profile)).label("profile"),
    )
    .order_by(agents.c.name)
    .limit(_AGENTS_AT_ONCE)
)


class _Profile(Shape, frozen=True):
    description: str | None = None
    skills: list[str | wire.Skill] = []
    account: str | None = None
    task_budget_usd: float | None = None
    wait: wire.AccountWait | None = None


def get_agent(tx: Transaction, name: str) -> wire.Agent | None:
    agent: wire.Agent | None = tx.directory.get((agents, name))
    if agent is None:
        known = after_a_miss(tx, _AGENT)
        if (row := known.get(name)) is None and (name in known or not 0 < len(known) < _AGENTS_AT_ONCE):
            row = next(iter(tx.query(_AGENT, {"name": name})), None)
        if row is not None:
            agent = tx.directory[agents, name] = _agent(row)
    return agent


def after_a_miss(tx: Transaction, question: object) -> dict[str, Any]:
    """Once a write has had to ask the question about one agent, the others that may be next, by name.

    Any change of the directory empties its cache, and each agent of a group would then ask for itself. Each
    name has its agent's row, or None if that is large.
    """
    if not tx.writable:
        return {}
    if (missed := (after_a_miss, question)) not in tx.directory:
        tx.directory[missed] = True
        return {}
    if _FIRST_AGENTS not in tx.directory:
        tx.directory[_FIRST_AGENTS] = {row.name: row.profile and row for row in tx.query(_FIRST_AGENTS)}
    found: dict[str, Any] = tx.directory[_FIRST_AGENTS]
    return found


def list_agents(tx: Transaction, after: str | None, limit: int) -> list[wire.Agent]:
    page = sa.select(agents).where(agents.c.name > (after or "")).order_by(agents.c.name).limit(limit)
    return [_agent(row) for row in tx.query(page)]


def count_fitting(tx: Transaction, after: str | None, limit: int) -> tuple[int, bool]:
    """How many of the next agents a page has room for, and whether there are more."""
    later = sa.select(sa.func.length(agents.c.profile).label("size")).where(agents.c.name > (after or ""))
    sizes = tx.query(later.order_by(agents.c.name).limit(limit + 1))
    return (count := len(fitting(sizes, limit))), count < len(sizes)


def active_by_name(tx: Transaction) -> dict[str, bool]:
    """Whether each identity of the kind `agent` is active."""
    if agents not in tx.directory:
        rows = tx.query(sa.select(agents.c.name, agents.c.active).filter_by(kind=wire.Kind.AGENT.value))
        tx.directory[agents] = dict(rows)
    found: dict[str, bool] = tx.directory[agents]
    return found


def of_account(tx: Transaction, account: str) -> list[wire.Agent]:
    return [agent for agent in _active(tx).values() if account_of(agent) == account]


def ever_waiting(tx: Transaction) -> dict[str, wire.Agent]:
    """By name, the agents that have a stored wait. It may have ended."""
    if (key := (agents, wire.AccountWait)) not in tx.directory:
        tx.directory[key] = {agent.name: agent for agent in _active(tx).values() if agent.wait}
    found: dict[str, wire.Agent] = tx.directory[key]
    return found


def _active(tx: Transaction) -> dict[str, wire.Agent]:
    if _ACTIVE not in tx.directory:
        tx.directory[_ACTIVE] = {row.name: _agent(row) for row in tx.query(_ACTIVE)}
    found: dict[str, wire.Agent] = tx.directory[_ACTIVE]
    return found


def add_agent(tx: Transaction, agent: wire.Agent) -> None:
    row = {"name": agent.name, "kind": agent.kind.value, "active": True, "profile": _profile(agent)}
    _change(tx, agents.insert().values(**row, created_at=micros(agent.created_at)))


def set_profiles(tx: Transaction, changed: Sequence[wire.Agent]) -> None:
    """It keeps the cache, because all the agents of a provider may report its refusal in one group."""
    if not changed:
        return
    kept, by_name = dict(tx.directory), {agent.name: agent for agent in changed}
    for agent in changed:
        tx.stage(_SET_PROFILE, {"name": agent.name, "profile": _profile(agent)})
        kept[agents, agent.name] = agent
    kept.pop((agents, wire.AccountWait), None)
    if _ACTIVE in kept:
        kept[_ACTIVE] = {name: by_name.get(name, agent) for name, agent in kept[_ACTIVE].items()}
    announce_change(tx)
    tx.directory = kept


def set_kind(tx: Transaction, name: str, kind: wire.Kind) -> None:
    _change(tx, agents.update().where(agents.c.name == name).values(kind=kind.value))


def disable_agent(tx: Transaction, name: str) -> None:
    _change(tx, agents.update().where(agents.c.name == name).values(active=False))
    _change(tx, tokens.delete().where(tokens.c.agent == name))


def add_token(tx: Transaction, token: wire.Token, digest: str) -> None:
    row = {"id": token.id, "hash": digest, "agent": token.agent, "created_at": micros(token.created_at)}
    tx.execute(tokens.insert().values(row))


def add_narrow_token(
    tx: Transaction, token_id: str, digest: str, issuer: Caller, grant: TaskGrant | TurnGrant
) -> None:
    row = {"id": token_id, "hash": digest, "agent": issuer.name, "parent_id": issuer.token_id}
    now = tx.now_micros
    tx.stage(_ADD_TOKEN, row | {"narrowed_to": json_text(grant), "created_at": now, "checked_at": now})


def keep_or_delete_narrow_tokens(tx: Transaction, kept: Collection[str], deleted: Collection[str]) -> None:
    """For tasks' and turns' tokens. No process caches these, so none needs to be told."""
    if kept:
        tx.execute(tokens.update().where(tokens.c.id.in_(kept)).values(checked_at=tx.now_micros))
    if deleted:
        tx.execute(tokens.delete().where(tokens.c.id.in_(deleted)))


def replace_secret(tx: Transaction, token_id: str, digest: str, new_id: str) -> bool:
    """Voids a token and puts another in its place. False if it was no longer in force."""
    return _change(tx, tokens.update().where(tokens.c.id == token_id).values(id=new_id, hash=digest)) > 0


def revoke_token(tx: Transaction, agent: str, token_id: str) -> bool:
    """Also revokes the task and turn tokens that this token issued."""
    family = sa.or_(tokens.c.id == token_id, tokens.c.parent_id == token_id)
    return _change(tx, tokens.delete().where(family, tokens.c.agent == agent)) > 0


def revoke_all_but(tx: Transaction, agent: str, token_id: str) -> None:
    _change(tx, tokens.delete().where(tokens.c.agent == agent, tokens.c.id != token_id))


def list_tokens(tx: Transaction, agent: str, after: str | None, limit: int) -> list[wire.Token]:
    mine = sa.select(tokens).where(
        tokens.c.agent == agent, tokens.c.narrowed_to.is_(None), tokens.c.id > (after or "")
    )
    rows = tx.query(mine.order_by(tokens.c.id).limit(limit))
    return [wire.Token(row.id, row.agent, moment(row.created_at)) for row in rows]


def find_caller(tx: Transaction, digest: str) -> Caller | None:
    return _caller(tx, tx.query(_OWNER_BY_HASH, {"hash": digest}))


def caller_with(tx: Transaction, token_id: str) -> Caller | None:
    return next(iter(callers_with(tx, [token_id])), None)


def callers_with(tx: Transaction, token_ids: Collection[str]) -> list[Caller]:
    return [caller for row in tx.query_among(_OWNERS_AMONG, token_ids) if (caller := _caller(tx, [row]))]


def _caller(tx: Transaction, rows: Sequence[Any]) -> Caller | None:
    for token_id, name, kind, narrowed_to in rows:
        grant = narrowed_to and msgspec.json.decode(narrowed_to, type=TaskGrant | TurnGrant)
        return Caller(AgentName(name), wire.Kind(kind), token_id, tx.ledger.directory_version, grant)
    return None


def preload_tokens(tx: Transaction, callers: Iterable[Caller]) -> None:
    """Asks at once about all those whose tokens were last checked before the directory changed."""
    version, known = tx.ledger.directory_version, tx.directory
    stale = {each.token_id for each in callers if each.checked_at_version != version}
    for token_id in tokens_in_force(tx, [each for each in stale if each and (tokens, each) not in known]):
        known[tokens, token_id] = True


def token_in_force(tx: Transaction, token_id: str) -> bool:
    if (tokens, token_id) not in tx.directory and tokens_in_force(tx, [token_id]):
        tx.directory[tokens, token_id] = True
    return (tokens, token_id) in tx.directory


def tokens_in_force(tx: Transaction, token_ids: Collection[str]) -> set[str]:
    return {row.id for row in tx.query_among(_TOKENS_AMONG, token_ids)}


def all_queues(tx: Transaction) -> dict[str, wire.Queue]:
    """The queues that have defaults, in the order of their names."""
    if queues not in tx.directory:
        rows = tx.query(sa.select(queues).order_by(queues.c.name))
        tx.directory[queues] = {row.name: msgspec.json.decode(row.defaults, type=wire.Queue) for row in rows}
    found: dict[str, wire.Queue] = tx.directory[queues]
    return found


def put_queue(tx: Transaction, queue: wire.Queue) -> None:
    _change(tx, queues.delete().where(queues.c.name == queue.name))
    _change(tx, queues.insert().values(name=queue.name, defaults=json_text(queue)))


def announce_change(tx: Transaction) -> None:
    tx.check_write("update", ledger.name)
    tx.before_commit(_raise_version, "")
    # Use a new dict: the old one is shared with other transactions, which must not see uncommitted data.
    tx.directory, tx.directory_changed = {}, True


def _raise_version(tx: Transaction, _: str) -> None:
    # It follows the clock, so that a database which lost its last commits never uses a version twice.
    version = max(tx.ledger.directory_version + 1, tx.now_micros)
    tx.execute(ledger.update().values(directory_version=version))


def _change(tx: Transaction, statement: sa.Insert | sa.Update | sa.Delete) -> int:
    changed = tx.execute(statement)
    announce_change(tx)
    return changed


def _agent(row: sa.Row[tuple[object, ...]]) -> wire.Agent:
    profile = msgspec.structs.asdict(msgspec.json.decode(row.profile, type=_Profile))
    kind = wire.Kind(row.kind)
    return wire.Agent(row.name, kind, active=row.active, created_at=moment(row.created_at), **profile)


def _profile(agent: wire.Agent) -> str:
    return json_text(_Profile(*(getattr(agent, name) for name in _Profile.__struct_fields__)))
