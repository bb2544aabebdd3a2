"""Whole tables into and out of a database, for `taskward copy`."""

from collections.abc import Iterator
from contextlib import contextmanager

from taskward.storage.dialects.bulk.access import Bulk, Values
from taskward.storage.dialects.bulk.postgresql import PostgresqlBulk
from taskward.storage.dialects.bulk.sqlite import SqliteBulk
from taskward.storage.dialects.dialect import Dialect

__all__ = ["Bulk", "Values", "bulk_access"]


@contextmanager
def bulk_access(dialect: Dialect) -> Iterator[Bulk]:
    """On a connection of its own. Closing that rolls back what is not committed, and frees every lock."""
    kind = PostgresqlBulk if dialect.file is None else SqliteBulk
    engine = dialect.engine(isolation_level="AUTOCOMMIT", hide_parameters=True)
    with kind.naming_faults(dialect):
        connection = engine.connect()
        try:
            yield kind(dialect, connection)
        finally:
            connection.invalidate()
            connection.close()
