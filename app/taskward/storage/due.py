"""Finds the rows whose time has come, for any number of timers, in one query that walks only indexes."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

import sqlalchemy as sa

from taskward.storage.conditions import Condition
from taskward.storage.paging import fitting
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros, moment

BATCH = 200
_NO_SIZE = sa.literal_column("0", sa.BigInteger)


@dataclass(frozen=True, eq=False)
class EachRow:
    """Each row is due at the time in an indexed column. The timer is given the row's `id`."""

    time: sa.Column[Any]
    # From the cutoff, the condition under which a row is spared.
    unless: Callable[[sa.ColumnElement[int]], Condition] | None = None


@dataclass(frozen=True, eq=False)
class OldestRow:
    """For a timer that handles many rows at once. It is due when the oldest of them is."""

    time: sa.Column[Any]
    # The indexed column that puts the oldest row first.
    order: sa.Column[Any]


Due = EachRow | OldestRow


def find(
    tx: Transaction, timers: Mapping[str, tuple[Due, datetime]], skip: Collection[str]
) -> list[tuple[str, str]]:
    """Takes each timer's rows and cutoff by its name. Gives up to a batch of ids for each name."""
    values = {name: micros(cutoff) for name, (_, cutoff) in timers.items()} | {"skip": list(skip)}
    rows = tx.query(_statement(tuple((name, due) for name, (due, _) in timers.items())), values)
    return [(row.timer, row.subject) for row in fitting(rows, len(rows))]


def all_waiting(tx: Transaction, rows: EachRow) -> list[str]:
    """The id of every row that has a time set, due or not."""
    time = rows.time
    return [row.id for row in tx.query(sa.select(time.table.c.id).where(time.is_not(None)).order_by(time))]


def earliest(
    tx: Transaction, times: Collection[sa.Column[Any]], also: tuple[sa.Column[Any], Condition]
) -> datetime | None:
    """The first of the times in these indexed columns, and in one more where its rows meet a condition."""
    every = [*((time, sa.true()) for time in times), also]
    firsts = (sa.select(sa.func.min(time).label("at")).where(time.is_not(None), only) for time, only in every)
    found = [row.at for row in tx.query(sa.union_all(*firsts)) if row.at is not None]
    return moment(min(found)) if found else None


@cache
def _statement(timers: tuple[tuple[str, Due], ...]) -> sa.CompoundSelect[Any]:
    return sa.union_all(*(_branch(name, due).subquery().select() for name, due in timers))


def _branch(timer: str, due: Due) -> sa.Select[Any, Any, Any]:
    name = sa.literal(timer, sa.Text)
    cutoff = sa.bindparam(timer, type_=sa.BigInteger)
    skip = sa.bindparam("skip", expanding=True, type_=sa.Text)
    if isinstance(due, OldestRow):
        oldest = sa.select(due.time).order_by(due.order).limit(1).scalar_subquery()
        one = sa.select(name.label("timer"), name.label("subject"), _NO_SIZE.label("size"))
        return one.where(oldest <= cutoff, name.not_in(skip))
    columns = due.time.table.c
    size = columns.get("size", columns.get("length", _NO_SIZE))
    rows = sa.select(name.label("timer"), columns.id.label("subject"), size.label("size")).order_by(due.time)
    if due.unless is not None:
        rows = rows.where(~due.unless(cutoff))
    return rows.where(due.time <= cutoff, columns.id.not_in(skip)).limit(BATCH)
