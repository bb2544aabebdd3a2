"""Whole tables into and out of SQLite."""

import sqlite3
from collections.abc import Collection, Generator, Iterable, Sequence
from contextlib import closing

import sqlalchemy as sa

from taskward.storage.database import is_busy
from taskward.storage.dialects.bulk.access import Bulk, Values, is_number

_CACHE_KIB = 48 * 1024


class SqliteBulk(Bulk):
    @staticmethod
    def _driver_errors() -> tuple[type[Exception], ...]:
        return sqlite3.Error, PermissionError, NotADirectoryError, FileExistsError

    def identity(self) -> object:
        assert self.dialect.file is not None
        found = self.dialect.file.stat()
        return found.st_dev, found.st_ino

    def is_in_use(self) -> bool:
        """Asks for the whole file, of which each open connection holds a shared lock."""
        # To wait for the lock would keep a live server from opening connections meanwhile.
        self._run("PRAGMA busy_timeout=0", "PRAGMA locking_mode=EXCLUSIVE")
        try:
            self._run("BEGIN IMMEDIATE")
        except sa.exc.DBAPIError as error:
            if is_busy(error):
                return True
            raise
        self._run(f"PRAGMA busy_timeout={round(self.dialect.lock_timeout * 1000)}")
        return False

    def end(self) -> None:
        # The lock on the whole file goes at the next read.
        self._run("ROLLBACK", "PRAGMA locking_mode=NORMAL", "SELECT count(*) FROM sqlite_master")

    def change_mark(self, tables: Collection[str]) -> object:
        return self.connection.exec_driver_sql("PRAGMA data_version").scalar_one()

    def lasting_mark(self, tables: Collection[str]) -> object:
        """The whole file stays locked meanwhile, and with the log emptied every write shows in its stamp."""
        assert self.dialect.file is not None
        self._run("ROLLBACK", "PRAGMA wal_checkpoint(TRUNCATE)", "BEGIN IMMEDIATE")
        found = self.dialect.file.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns

    def begin_load(self) -> None:
        # The write-ahead log would hold the whole store a second time, and a rollback journal holds no new
        # page. The next connection turns the log on again.
        self._run(
            "PRAGMA journal_mode=DELETE", "PRAGMA synchronous=EXTRA", f"PRAGMA cache_size=-{_CACHE_KIB}"
        )
        self._run("BEGIN EXCLUSIVE")

    def read(self, table: sa.Table, *, in_order: bool) -> Generator[Values, None, None]:
        values = [
            self._quote(column.name) if is_number(column) else f"CAST({self._quote(column.name)} AS BLOB)"
            for column in table.c
        ]
        with closing(self._driver.execute(self._select(table, values, in_order))) as rows:
            yield from rows

    def clear(self, table: sa.Table) -> None:
        self.connection.execute(table.delete())

    def write(self, table: sa.Table, batches: Iterable[Sequence[Values]]) -> None:
        values = ", ".join("CAST(? AS TEXT)" if isinstance(c.type, sa.String) else "?" for c in table.c)
        for rows in batches:
            self._driver.executemany(f"INSERT INTO {self._with_columns(table)} VALUES ({values})", rows)

    def _run(self, *statements: str) -> None:
        for statement in statements:
            self.connection.exec_driver_sql(statement).close()
