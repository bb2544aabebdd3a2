"""Rows that a transaction has read or written, by key, so that reading one again needs no query."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Generic, TypeVar

import sqlalchemy as sa

from taskward.storage.dialects import Row
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import CACHED, Transaction
from taskward.storage.values import json_text

K = TypeVar("K")
V = TypeVar("V")


class RowCache(Generic[K, V]):
    """Declared once beside a table's queries. Each transaction has its own entries.

    Three rules keep an entry from going stale. Rows of a cached table can be staged only through `put`.
    `Transaction.execute` empties the caches of the table that it writes. An undone request empties all.
    """

    def __init__(self, table: sa.Table) -> None:
        self._table = table.name
        table.info[CACHED] = True

    def entries(self, tx: Transaction) -> dict[K, V]:
        found: dict[K, V] = tx.caches[self._table][self]
        return found

    def put(self, tx: Transaction, write: RowWrite, row: Row, key: K, value: V) -> None:
        tx.check_write(write.verb, self._table)
        tx.buffer.add(write, row)
        tx.caches[self._table][self][key] = value

    def fetch(self, tx: Transaction, statement: sa.Executable, values: Mapping[str, Any]) -> Sequence[Any]:
        """Reads by a key that has no entry. No staged row has such a key, so none needs sending first."""
        return tx.buffer.connection.execute(statement, values).all()

    def fetch_among(self, tx: Transaction, statement: sa.Executable, keys: Collection[str]) -> Sequence[Any]:
        """The same for many keys, with a statement that has an `among`."""
        return self.fetch(tx, statement, {"ids": json_text(list(keys))}) if keys else ()
