"""A table of JSON documents by id, with columns derived from each for its indexes."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
import sqlalchemy as sa

from taskward.domain.fields import CONTROL
from taskward.storage.dialects import Columns, Row, among, one_of
from taskward.storage.errors import SwapLost
from taskward.storage.paging import fitting
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text

T = TypeVar("T")


class _RowDelete(RowWrite):
    verb = "delete"


class Documents(Generic[T]):
    def __init__(self, table: sa.Table, shape: type[T], columns: Callable[[T], Row], key: str = "id") -> None:
        """Writes are kept in order by `key`. Name a unique column that a later row may take over."""
        self._table = table
        self._decode = msgspec.json.Decoder(shape).decode
        self._columns = columns
        # Each document with its row's version, or None for an id that is known to have no row.
        self._cache = RowCache[str, tuple[T, int] | None](table)
        self._by_id = sa.select(table.c.document, table.c.version).where(table.c.id == sa.bindparam("id"))
        self._by_ids = sa.select(table.c.id, table.c.document, table.c.version).where(among(table.c.id))
        self._insert = RowWrite(table, key=key, encode=self._encoded)
        self._swap = RowWrite(
            table,
            [*table.c, sa.Column("old_version", sa.BigInteger)],
            self._compare_and_swap,
            key=key,
            expects={"version": "old_version"},
            encode=self._encoded,
        )
        self._delete = _RowDelete(table, [table.c.id], self._delete_by_id, key=key)

    def preload(self, tx: Transaction, keys: Iterable[str]) -> None:
        """Reads many in one query. One that can't be decoded is left for `get`, so that it fails alone."""
        cached = self._cache.entries(tx)
        wanted = {key for key in keys if key not in cached and not CONTROL.search(key)}
        for row in self._cache.fetch_among(tx, self._by_ids, wanted):
            wanted.remove(row.id)
            with suppress(msgspec.DecodeError):
                cached[row.id] = self._decode(row.document), row.version
        cached.update(dict.fromkeys(wanted))

    def preload_by(
        self, tx: Transaction, column: sa.Column[Any], values: Iterable[str]
    ) -> dict[str, list[str]]:
        """The same by another indexed column. Returns the ids that have each value, in their order."""
        cached = self._cache.entries(tx)
        ids: dict[str, list[str]] = {value: [] for value in values if not CONTROL.search(value)}
        matching = sa.select(*self._by_ids.selected_columns, column).where(among(column))
        for key, text, version, value in sorted(tx.query_among(matching, ids)):
            ids[value].append(key)
            with suppress(msgspec.DecodeError):
                cached[key] = self._decode(text), version
        return ids

    def get(self, tx: Transaction, key: str) -> T | None:
        found = self._get_with_version(tx, key)
        return None if found is None else found[0]

    def find(
        self,
        tx: Transaction,
        conditions: Iterable[sa.ColumnElement[bool]],
        order: sa.ColumnElement[Any] | None = None,
        limit: int | None = None,
    ) -> Sequence[T]:
        """In a write, give only an order that the conditions' index has, or PostgreSQL walks the table."""
        matching = sa.select(*self._by_ids.selected_columns).where(*conditions).order_by(order).limit(limit)
        found = {key: (self._decode(text), version) for key, text, version in tx.query(matching)}
        if tx.writable:  # So that a swap of one needs no query.
            self._cache.entries(tx).update(found)
        return [document for document, _ in found.values()]

    def is_read(self, tx: Transaction, key: str) -> bool:
        return key in self._cache.entries(tx)

    def already_read(self, tx: Transaction, keys: Iterable[str]) -> list[T]:
        """For reading ahead: it makes no query."""
        cached = self._cache.entries(tx)
        return [found[0] for key in dict.fromkeys(keys) if (found := cached.get(key))]

    def page(
        self,
        tx: Transaction,
        conditions: Sequence[sa.ColumnElement[bool]],
        order: sa.ColumnElement[Any],
        limit: int,
    ) -> tuple[Sequence[T], bool]:
        """One page, bounded by the limit and by total size, and whether there are more."""
        size = self._table.c.get("size", sa.func.length(self._table.c.document).label("size"))
        sizes = tx.query(sa.select(size).where(*conditions).order_by(order).limit(limit + 1))
        count = len(fitting(sizes, limit))
        return self.find(tx, conditions, order, count) if count else [], count < len(sizes)

    def insert(self, tx: Transaction, new: T) -> None:
        self._put(tx, self._insert, self._columns(new), new, version=1)

    def swap(self, tx: Transaction, old: T, new: T) -> None:
        """Replaces `old`, which must still be what is stored, so that no change is overwritten unseen."""
        row = self._columns(new)
        stored = self._get_with_version(tx, row["id"])
        if stored is None or stored[0] != old:
            raise SwapLost(self._table.name)
        self._put(tx, self._swap, row | {"old_version": stored[1]}, new, version=stored[1] + 1)

    def delete(self, tx: Transaction, old: T) -> None:
        """It must have a row."""
        row = self._columns(old)
        self._cache.put(tx, self._delete, row, row["id"], None)

    def _delete_by_id(self, row: Columns) -> Any:
        return self._table.delete().where(one_of(self._table.c.id, sa.select(row["id"])))

    def _get_with_version(self, tx: Transaction, key: str) -> tuple[T, int] | None:
        cached = self._cache.entries(tx)
        if key not in cached:
            rows = [] if CONTROL.search(key) else self._cache.fetch(tx, self._by_id, {"id": key})
            cached[key] = (self._decode(rows[0].document), rows[0].version) if rows else None
        return cached[key]

    def _put(self, tx: Transaction, write: RowWrite, row: Row, value: T, *, version: int) -> None:
        row |= {"document": value, "version": version}
        self._cache.put(tx, write, row, row["id"], (value, version))

    def _encoded(self, row: Row) -> Row:
        """A run changes with each task of a batch, and only its last version is worth encoding."""
        text = json_text(row["document"])
        return row | (
            {"document": text, "size": len(text)} if "size" in self._table.c else {"document": text}
        )

    def _compare_and_swap(self, row: Columns) -> sa.Update:
        table = self._table
        changing = {name: value for name, value in row.items() if name not in ("id", "seq", "old_version")}
        unchanged = table.c.id == row["id"], table.c.version == row["old_version"]
        return table.update().where(*unchanged).values(changing)
