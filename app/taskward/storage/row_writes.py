"""Writes that are gathered, and then sent with one statement for each kind."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import msgspec
import sqlalchemy as sa

from taskward.storage.dialects import KEY, Columns, Dialect, Row
from taskward.storage.errors import SwapLost

_numbers = itertools.count()


@dataclass(eq=False)
class RowWrite:
    """A statement that writes many rows of one table at once. Each row must change exactly one."""

    table: sa.Table
    # An update: the columns of its rows, and how it is built from them.
    columns: Sequence[sa.Column[Any]] = ()
    update: Callable[[Columns], sa.Update] | None = None
    # The column that names a row. An update needs it, and so does an insert of rows that are updated.
    key: str | None = None
    # An update's compare-and-swap: each column that it compares, with the row's name for the expected value.
    expects: Mapping[str, str] = field(default_factory=dict)
    # An insert that meets its primary key adds this column to the row that is there.
    adds: str | None = None
    # Finishes a row as it is sent, once the updates that can be merged have been.
    encode: Callable[[Row], Row] | None = None
    parameter: str = field(default_factory=lambda: f"rows_{next(_numbers)}")
    _statements: dict[type[Dialect], sa.Insert | sa.Update] = field(default_factory=dict)

    @cached_property
    def verb(self) -> str:
        return "update" if self.update else "insert"

    def statement(self, dialect: Dialect) -> sa.Insert | sa.Update:
        if type(dialect) not in self._statements:
            self._statements[type(dialect)] = self._build(
                dialect.row_columns(self._carried, self.parameter), dialect
            )
        return self._statements[type(dialect)]

    def merged(self, earlier: Row, later: Row) -> Row | None:
        """One update that does what both would. None unless the later expects what the earlier leaves."""
        if not self.expects or any(earlier[name] != later[old] for name, old in self.expects.items()):
            return None
        return earlier | later | {old: earlier[old] for old in self.expects.values()}

    def split(self, rows: list[Row], long_text: int) -> tuple[list[Row], list[Row]]:
        """The rows that can travel together, and those that have a long text."""
        long = {id(row): row for name in self._texts for row in rows if len(row.get(name) or "") > long_text}
        return [row for row in rows if id(row) not in long] if long else rows, list(long.values())

    def write_alone(self, connection: sa.Connection, dialect: Dialect, row: Row) -> int:
        """In JSON a text is copied many times over: escaped, parsed, and by SQLite once for each column."""
        plain = msgspec.to_builtins(row)
        named = {each.name: sa.bindparam(f"row_{each.name}", type_=each.type) for each in self._carried}
        values = {f"row_{name}": plain.get(name) for name in named}
        counted = {"preserve_rowcount": True}
        return connection.execute(self._build(named, dialect), values, execution_options=counted).rowcount

    @cached_property
    def _carried(self) -> Sequence[sa.Column[Any]]:
        return self.columns or list(self.table.c)

    @cached_property
    def _texts(self) -> list[str]:
        return [each.name for each in self._carried if type(each.type) is sa.Text and each.type is not KEY]

    def _build(self, row: Columns, dialect: Dialect) -> sa.Insert | sa.Update:
        if self.update:
            return self.update(row)
        # Without a WHERE, SQLite takes ON CONFLICT for the start of a join.
        rows = sa.select(*row.values()).where(sa.true())
        if self.adds is None:
            return self.table.insert().from_select(list(row), rows)
        insert = dialect.insert(self.table).from_select(list(row), rows)
        total = self.table.c[self.adds] + insert.excluded[self.adds]
        upsert: sa.Insert = insert.on_conflict_do_update(
            index_elements=list(self.table.primary_key), set_={self.adds: total}
        )
        return upsert


def send(connection: sa.Connection, dialect: Dialect, staged: Sequence[tuple[RowWrite, Row]]) -> None:
    for each in _rounds(staged):
        together = {}
        for write, rows in each.items():
            short, long = write.split(
                list(map(write.encode, rows)) if write.encode else rows, dialect.long_text
            )
            if any(write.write_alone(connection, dialect, row) != 1 for row in long):
                raise SwapLost(write.table.name)
            if short:
                together[write] = short
        writes = [(write.statement(dialect), write.parameter, rows) for write, rows in together.items()]
        counts = dialect.write_rows(connection, writes) if writes else []
        for (write, rows), changed in zip(together.items(), counts, strict=True):
            if changed != len(rows):
                raise SwapLost(write.table.name)


def _rounds(staged: Sequence[tuple[RowWrite, Row]]) -> list[dict[RowWrite, list[Row]]]:
    """A statement can't write one row twice, so a write that can't be merged goes in the row's next round."""
    rounds: list[dict[RowWrite, list[Row]]] = [defaultdict(list)]
    # Where each row's latest write is: its round, its kind, and its place among that kind.
    latest: dict[tuple[str, Any], tuple[int, RowWrite, int]] = {}
    for write, row in staged:
        if write.key is None:
            rounds[0][write].append(row)
            continue
        number, name = 0, (write.table.name, row[write.key])
        if name in latest:
            number, kind, place = latest[name]
            rows = rounds[number][kind]
            if kind is write and (both := write.merged(rows[place], row)):
                rows[place] = both
                continue
            number += 1
        if number == len(rounds):
            rounds.append(defaultdict(list))
        rows = rounds[number][write]
        latest[name] = number, write, len(rows)
        rows.append(row)
    return rounds if staged else []


class BackgroundSend(threading.Thread):
    """Sends rows while the writer runs the next requests, so that the database and Python work at once."""

    def __init__(
        self, connection: sa.Connection, dialect: Dialect, staged: Sequence[tuple[RowWrite, Row]]
    ) -> None:
        super().__init__(name="sender", daemon=True)
        self._send = partial(send, connection, dialect, staged)
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._send()
        except BaseException as error:
            self.error = error
