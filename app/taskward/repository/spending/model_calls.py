"""Records model calls, and adds them up."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa
from msgspec.structs import asdict

from taskward import wire
from taskward.domain.fields import CONTROL
from taskward.domain.spending.money import Tally
from taskward.domain.spending.usage import ModelCall, UsageQuery
from taskward.repository.spending.tables import model_calls
from taskward.storage.dialects import Dialect
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text, micros, moment

_CALL = model_calls.c
_INSERT = RowWrite(model_calls)
_STORED = RowCache[tuple[str, str], bool](model_calls)
_GROUPS = {"run": _CALL.run_id, "agent": _CALL.agent, "model": _CALL.model, "day": _CALL.day}
_QUARTER_HOUR = 900_000_000


class Share(NamedTuple):
    """The calls that one agent made to one model for one run in a quarter of an hour."""

    quarter_hour: datetime
    agent: str
    run_id: str
    model: str
    calls: int
    cost: int
    unpriced: int


def preload(tx: Transaction, calls: Iterable[tuple[str, str]]) -> None:
    """Takes pairs of a subject's id and a call's key, and finds which of them are stored."""
    known = _STORED.entries(tx)
    if unread := {pair for pair in calls if pair not in known and not CONTROL.search(pair[0])}:
        pairs = json_text([{"subject_id": subject_id, "key": key} for subject_id, key in unread])
        found = set(map(tuple, _STORED.fetch(tx, _stored_among(tx.dialect), {"calls": pairs})))
        known.update((pair, pair in found) for pair in unread)


@lru_cache(maxsize=8)
def _stored_among(dialect: Dialect) -> sa.Select[Any]:
    call = dialect.row_columns([_CALL.subject_id, _CALL.key], "calls")
    asked = sa.select(*(column.label(name) for name, column in call.items())).subquery("asked")
    same = sa.select(_CALL.at).where(_CALL.subject_id == asked.c.subject_id, _CALL.key == asked.c.key)
    return sa.select(asked).where(same.scalar_subquery().is_not(None))


def add(tx: Transaction, subject_id: str, run_id: str | None, agent: str, call: ModelCall) -> bool:
    """False if the subject has a call with that key."""
    preload(tx, [pair := (subject_id, call.key)])
    if _STORED.entries(tx).get(pair):
        return False
    row = {"subject_id": subject_id, "key": call.key, "run_id": run_id or "", "agent": agent}
    row |= {"model": call.model or "", "day": tx.now.date().isoformat()}
    _STORED.put(tx, _INSERT, {**row, "at": tx.now_micros, **asdict(call.tally())}, pair, value=True)
    return True


def totals(
    tx: Transaction, query: UsageQuery, only_of: str | None, after: str | None
) -> list[wire.UsageTotal]:
    """One more than the query's limit, if there are that many."""
    key = _GROUPS[query.by]
    sums = [sa.func.sum(_CALL[name]) for name in Tally.__struct_fields__]
    page = sa.select(key, sa.func.count(), *sums).group_by(key).order_by(key).limit(query.limit + 1)
    for column, value in ((_CALL.run_id, query.run_id), (_CALL.agent, query.agent), (_CALL.agent, only_of)):
        if value is not None:
            page = page.where(column == value)
    if query.since is not None:
        page = page.where(_CALL.at >= micros(query.since))
    if after is not None:
        page = page.where(key > after)
    return [wire.UsageTotal(row[0], row[1], Tally(*map(int, row[2:])).view()) for row in tx.query(page)]


def shares_since(tx: Transaction, since: datetime) -> list[Share]:
    return _shares(tx, _CALL.at >= micros(since))


def shares_of_run(tx: Transaction, run_id: str) -> list[Share]:
    return _shares(tx, _CALL.run_id == run_id)


def _shares(tx: Transaction, condition: sa.ColumnElement[bool]) -> list[Share]:
    # PostgreSQL can't tell that two bound parameters are the same, and would refuse to group by this.
    keys = _CALL.at - _CALL.at % sa.literal_column(str(_QUARTER_HOUR)), _CALL.agent, _CALL.run_id, _CALL.model
    sums = sa.func.count(), sa.func.sum(_CALL.cost), sa.func.sum(_CALL.unpriced)
    rows = tx.query(sa.select(*keys, *sums).where(condition).group_by(*keys))
    return [
        Share(moment(at), agent, run, model, calls, int(cost), int(rest))
        for at, agent, run, model, calls, cost, rest in rows
    ]
