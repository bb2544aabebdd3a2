"""Whole tables into and out of PostgreSQL. Nothing outlasts a transaction, so PgBouncer can pool."""

import time
from collections.abc import Collection, Generator, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import sqlalchemy as sa

from taskward.storage.database import is_busy
from taskward.storage.dialects.bulk.access import Bulk, Values, is_number
from taskward.storage.dialects.postgresql import Postgresql
from taskward.wire.workspaces.names import DEFAULT

# An idle server reads the ledger every 0.25 seconds, and its timers do so every 0.5.
WATCH_SECONDS = 0.75
# Every transaction of Taskward reads the ledger first. The write lock is not used, since it belongs to the
# whole database, and the two stores may be schemas of one.
_KEEP_OTHERS_OUT = "LOCK TABLE ledger IN ACCESS EXCLUSIVE MODE"
_WAITING_READERS = (
    "SELECT count(*) FROM pg_locks WHERE NOT granted AND mode = 'AccessShareLock'"
    " AND relation = 'ledger'::regclass"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_IDENTITY = (
    "SELECT extract(epoch FROM pg_postmaster_start_time()), current_database(), to_regclass('ledger')::oid"
)
# If this machine vanishes, PostgreSQL would keep its locks for two hours, and the next copy out.
_NOTICE_A_LOST_CLIENT = (
    "SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5;"
    "SET LOCAL tcp_keepalives_count = 4"
)
# Within a statement, PostgreSQL stores one batch while the next is read. It reports a fault only at the end.
_BATCHES_IN_A_STATEMENT = 16
# The first that fits. In binary form, a text or a JSON value is just its bytes.
_BINARY_TYPES = [
    (sa.Boolean, "bool"),
    (sa.SmallInteger, "int2"),
    (sa.BigInteger, "int8"),
    (sa.Integer, "int4"),
    (sa.Float, "float8"),
    (object, "bytea"),
]


class PostgresqlBulk(Bulk):
    @staticmethod
    def _driver_errors() -> tuple[type[Exception], ...]:
        import psycopg

        return (psycopg.Error,)

    def identity(self) -> object:
        return tuple(self.connection.exec_driver_sql(_IDENTITY).one())

    def is_in_use(self) -> bool:
        """Locks the ledger for a moment, and sees whether anyone comes to read it.

        The list of sessions would not do. A pooler keeps idle ones, and a session does not show its schema.
        """
        self._begin()
        # A live server's readers queue behind this request, so it must not wait long.
        self.connection.exec_driver_sql("SET LOCAL lock_timeout = 500")
        try:
            self.connection.exec_driver_sql(_KEEP_OTHERS_OUT)
        except sa.exc.DBAPIError as error:
            if is_busy(error):
                return True
            raise
        # A server always reads the ledger of `default`, so to watch that one is enough.
        if self.dialect.workspace != DEFAULT:
            return False
        enough = time.monotonic() + WATCH_SECONDS
        while not self.connection.exec_driver_sql(_WAITING_READERS).scalar():
            if time.monotonic() > enough:
                return False
            time.sleep(0.02)
        return True

    def change_mark(self, tables: Collection[str]) -> object:
        """`xmin` is the transaction that wrote a row, so any insert or update changes the sum."""
        marks = (
            f"SELECT {number}, count(*), sum(xmin::text::bigint) FROM {self._quote(name)}"
            for number, name in enumerate(sorted(tables))
        )
        return sorted(map(tuple, self.connection.exec_driver_sql(" UNION ALL ".join(marks))))

    def begin_load(self) -> None:
        self._begin()
        self.connection.exec_driver_sql(
            f"SET LOCAL lock_timeout = {max(1, round(self.dialect.lock_timeout * 1000))}; {_KEEP_OTHERS_OUT};"
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off'"
        )

    def read(self, table: sa.Table, *, in_order: bool) -> Generator[Values, None, None]:
        values, types = zip(*map(self._as_read, table.c), strict=True)
        statement = f"COPY ({self._select(table, values, in_order)}) TO STDOUT (FORMAT BINARY)"
        with self._driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types(types)
            yield from copy.rows()

    def clear(self, table: sa.Table) -> None:
        self.connection.exec_driver_sql(f"TRUNCATE {self._quote(table.name)}")

    def write(self, table: sa.Table, batches: Iterable[Sequence[Values]]) -> None:
        rest = iter(batches)
        for first in rest:
            self._copy_in(table, chain([first], islice(rest, _BATCHES_IN_A_STATEMENT - 1)))

    def _copy_in(self, table: sa.Table, batches: Iterable[Sequence[Values]]) -> None:
        import psycopg

        # FREEZE, which `clear` allows, spares the first readers and the first vacuum a rewrite of every page.
        statement = f"COPY {self._with_columns(table)} FROM STDIN (FORMAT BINARY, FREEZE)"
        with self._driver.cursor() as cursor, cursor.copy(statement) as copy:
            copy.set_types([_binary_type(column) for column in table.c])
            for rows in batches:
                try:
                    for row in rows:
                        copy.write_row(row)
                except (TypeError, OverflowError):
                    # SQLite lets any column hold any value.
                    raise psycopg.DataError("the source has a value that does not fit its column") from None

    def analyze(self, table: sa.Table) -> None:
        self.connection.exec_driver_sql(f"ANALYZE {self._quote(table.name)}")

    def _begin(self) -> None:
        assert isinstance(self.dialect, Postgresql)
        self.connection.exec_driver_sql(
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {self.dialect.set_path} {_NOTICE_A_LOST_CLIENT}"
        )
        self.dialect.lift_time_limits(self.connection)

    def _as_read(self, column: sa.Column[Any]) -> tuple[str, str]:
        """The column's type may be the other database's, so a number is cast to the widest of its kind."""
        name = self._quote(column.name)
        if not is_number(column):
            return name, "bytea"
        widest = {"bool": "int4", "float8": "float8"}.get(_binary_type(column), "int8")
        return f"{name}::{widest}", widest


def _binary_type(column: sa.Column[Any]) -> str:
    return next(name for kind, name in _BINARY_TYPES if isinstance(column.type, kind))
