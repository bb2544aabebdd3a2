"""Sends PostgreSQL the rows of many statements in one round trip, since the write lock is held meanwhile."""

import re
from collections.abc import Sequence
from functools import lru_cache

import sqlalchemy as sa

from taskward.domain.limits import MIB
from taskward.storage.dialects.dialect import Row, RowsToWrite, long_texts
from taskward.storage.values import json_text

# Only a result that has grown over many requests is this long, so few rows cost a round trip of their own.
_LONG_TEXT = 5 * MIB


def write(connection: sa.Connection, writes: Sequence[RowsToWrite]) -> Sequence[int]:
    changed, texts = {}, {}
    for statement, name, rows in writes:
        # A row's `size` spares a look at each of its values.
        long = [row for row in rows if row.get("size", 0) > _LONG_TEXT] if "size" in statement.table.c else []
        changed[name] = sum(_write_alone(connection, statement, name, row) for row in long)
        texts[name] = json_text([row for row in rows if row.get("size", 0) <= _LONG_TEXT] if long else rows)
    in_order = sorted(writes, key=lambda each: each[1])
    together = _together(tuple(statement for statement, _, _ in in_order), connection.dialect)
    for (_, name, _), count in zip(in_order, connection.exec_driver_sql(together, texts).one(), strict=True):
        changed[name] += count
    return [changed[name] for _, name, _ in writes]


def _write_alone(connection: sa.Connection, statement: sa.Insert | sa.Update, name: str, row: Row) -> int:
    """Gives each long text a parameter of its own. In the JSON it would be escaped, and then parsed twice."""
    sql, apart = _together((statement,), connection.dialect), long_texts(row, MIB)
    for column in apart:
        sql = re.sub(rf"\brow_set\.{column}\b", f"%({column})s::TEXT", sql)
    rest = {column: value for column, value in row.items() if column not in apart}
    count: int = connection.exec_driver_sql(sql, {name: json_text([rest]), **apart}).scalar_one()
    return count


@lru_cache(maxsize=256)
def _together(statements: tuple[sa.Insert | sa.Update, ...], dialect: sa.Dialect) -> str:
    written = (statement.returning(sa.literal_column("1")).cte() for statement in statements)
    counts = (sa.select(sa.func.count()).select_from(each).scalar_subquery() for each in written)
    return str(sa.select(*counts).compile(dialect=dialect))
