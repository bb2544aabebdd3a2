"""SQLite: one file, which any number of processes on one machine may share."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite
from sqlalchemy.util import LRUCache

from taskward.domain.refusals import Unavailable
from taskward.storage.dialects.dialect import Columns, Dialect, Matching, RowsToWrite
from taskward.storage.dialects.sqlite_file import SqliteFile
from taskward.storage.errors import Damaged, DatabaseRefused
from taskward.storage.values import json_text

# A database, and the files that SQLite keeps beside it.
FILE_ENDINGS = "", "-wal", "-shm", "-journal"


class Sqlite(Dialect):
    # It takes a call of the system for each workspace, and a second process on the files is rare.
    pulse_seconds = 1

    def __init__(self, path: Path, lock_timeout: float) -> None:
        super().__init__(lock_timeout)
        self._file = SqliteFile(path.expanduser().absolute(), lock_timeout)
        self._pool: sa.Engine | None = None
        self._shared_statements = LRUCache[Any, Any](500)

    @property
    def file(self) -> Path:
        return self._file.path

    @property
    def location(self) -> str:
        return str(self.file)

    def engine(self, **options: Any) -> sa.Engine:
        return sa.create_engine("sqlite://", creator=self._file.connect, poolclass=sa.QueuePool, **options)

    def pool(self, **options: Any) -> sa.Engine:
        self._pool = self.engine(**options)
        return self._pool

    def for_workspace(self, name: str) -> Dialect:
        return WorkspaceFile(self, name)

    def store_exists(self, connection: sa.Connection) -> bool:
        return self.file.exists()

    def pulses(self, connection: sa.Connection, names: Collection[str]) -> Mapping[str, int]:
        found = {}
        with suppress(OSError), os.scandir(workspaces_folder(self.file)) as entries:
            for entry in entries:
                if (name := entry.name.removesuffix(".db")) in names:
                    with suppress(OSError):
                        found[name] = entry.stat().st_mtime_ns
        return found

    def begin_read(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def commit(self, connection: sa.Connection, *, wake_others: bool) -> None:
        super().commit(connection, wake_others=wake_others)
        self._file.checkpoint_if_due()

    def set_up_writer(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("PRAGMA cache_size=-16000")
        # Otherwise the journal that can undo one statement takes a new file in each commit.
        connection.exec_driver_sql("PRAGMA temp_store=MEMORY")

    def row_columns(self, columns: Sequence[sa.Column[Any]], parameter: str) -> Columns:
        # One step for all the rows. `executemany` would wait for Python's interpreter lock after each.
        each = sa.func.json_each(sa.bindparam(parameter, type_=sa.Text)).table_valued("value")
        # The limit stops SQLite from flattening the subquery, which would serialise each row once per column.
        whole = sa.select(each.c.value).limit(sa.literal_column("-1")).offset(sa.literal_column("0"))
        rows = whole.subquery("row_set")
        return {
            column.name: sa.func.json_extract(rows.c.value, sa.literal_column(f"'$.{column.name}'"))
            for column in columns
        }

    def insert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def write_rows(self, connection: sa.Connection, writes: Sequence[RowsToWrite]) -> Sequence[int]:
        return [
            connection.exec_driver_sql(_sql(statement), (json_text(rows),)).rowcount
            for statement, _, rows in writes
        ]

    def has_search_index(self, connection: sa.Connection) -> bool:
        return sa.inspect(connection).has_table("search_index")

    def create_search_index(self, connection: sa.Connection) -> None:
        # The text was folded in Python, which knows more of letter case than SQLite does.
        for statement in (
            "CREATE VIRTUAL TABLE search_index USING fts5(text, content='search', content_rowid='seq',"
            " columnsize=0, tokenize='trigram case_sensitive 1')",
            "CREATE TRIGGER search_index_add AFTER INSERT ON search"
            " BEGIN INSERT INTO search_index (rowid, text) VALUES (new.seq, new.text); END",
            "INSERT INTO search_index (search_index) VALUES ('rebuild')",
        ):
            connection.exec_driver_sql(statement)

    def matching(self, search: sa.Table, needle: str) -> Matching:
        # Folding can compose three characters into fewer, which make no trigram.
        if not self.search_is_indexed or len(needle) < 3:
            return super().matching(search, needle)
        index = sa.table("search_index", sa.column("rowid", sa.Integer), sa.column("text", sa.Text))
        phrase = '"{}"'.format(needle.replace('"', '""'))
        return index.join(search, search.c.seq == index.c.rowid), index.c.text.match(phrase), index.c.rowid

    def should_shrink(self, connection: sa.Connection) -> bool:
        driver: Any = connection.connection.driver_connection
        try:
            return self._file.should_shrink(driver)
        except sqlite3.Error as error:
            raise Unavailable(str(error)) from None

    def shrink(self) -> None:
        try:
            self._file.shrink()
        except sqlite3.Error as error:
            raise Unavailable(str(error)) from None

    def compact(self) -> None:
        try:
            self._file.compact()
        except sqlite3.Error as error:
            raise DatabaseRefused(f"Could not compact {self.location}: {error}.") from None

    def check_pages(self) -> None:
        try:
            with closing(self._file.connect()) as connection:
                _check_pages(connection)
        except sqlite3.Error as error:
            raise Damaged(f"Cannot use {self.location}: {error}. Restore a backup.") from None

    def back_up(self, target: Path) -> None:
        try:
            with closing(self._file.connect()) as source, closing(sqlite3.connect(target)) as copy:
                # One step copies one snapshot. Copying in several starts again after each write.
                source.backup(copy)
                copy.execute("PRAGMA journal_mode=DELETE")
                # Pages are copied as they are, and a spoilt copy must not take a good one's place.
                _check_pages(copy)
        except sqlite3.Error as error:
            raise DatabaseRefused(f"Could not copy {self.location}: {error}.") from None


class WorkspaceFile(Sqlite):
    """A workspace's file, in a folder beside that of `default`."""

    def __init__(self, default: Sqlite, name: str) -> None:
        super().__init__(workspaces_folder(default.file) / f"{name}.db", default.lock_timeout)
        self._default, self.workspace = default, name
        self._file.made_when_missing = False
        self._inode: int | None = None

    def pool(self, **options: Any) -> sa.Engine:
        """Its own connections. The compiled statements, which take megabytes, are shared."""
        model = self._default._pool
        assert model is not None
        sizes = {"pool_size": options["pool_size"], "max_overflow": 0, "timeout": options["pool_timeout"]}
        connect: Callable[[], Any] = self._file.connect
        pool = sa.QueuePool(connect, use_lifo=True, dialect=model.dialect, **sizes)
        shared = {"compiled_cache": self._default._shared_statements}
        return sa.Engine(pool, model.dialect, model.url, hide_parameters=True, execution_options=shared)

    def close_pool(self, pool: sa.Engine) -> None:
        """The engine keeps its pool, so a connection that is in use now is closed the next time."""
        pool.pool.dispose()

    def create_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        try:
            self._file.create()
        except OSError as error:
            raise DatabaseRefused(f"Could not create {self.file}: {error.strerror}.") from None

    def drop_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        for ending in reversed(FILE_ENDINGS):
            Path(f"{self.file}{ending}").unlink(missing_ok=True)

    def check_store(self) -> None:
        if fault := self._displacement():
            raise Damaged(fault)
        try:
            with closing(self._file.connect()) as connection:
                connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorname", None) not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise Unavailable(f"{self.file}: {error}") from None
            raise Damaged(f"Cannot read {self.file}: {error}. Restore a backup.") from None

    def begin_write(self, connection: sa.Connection) -> None:
        # An open connection would go on writing to a file that has been deleted.
        if fault := self._displacement():
            raise Unavailable(fault)
        super().begin_write(connection)

    def _displacement(self) -> str | None:
        try:
            inode = self.file.stat().st_ino
        except FileNotFoundError:
            return f"{self.file} is missing. Restore a backup."
        except OSError as error:
            return f"Cannot read {self.file}: {error.strerror}."
        self._inode = self._inode or inode
        return None if inode == self._inode else f"{self.file} was replaced while it was open."

    def commit_with_pulse(self, connection: sa.Connection, *, wake_others: bool) -> None:
        # Before it too, in case this process is killed between the commit and the second.
        self._pulse()
        self.commit(connection, wake_others=wake_others)
        self._pulse()

    def _pulse(self) -> None:
        # The system's own stamp is too coarse to tell two commits apart.
        with suppress(OSError):
            os.utime(self.file, ns=(time.time_ns(),) * 2)


def _check_pages(connection: sqlite3.Connection) -> None:
    if connection.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
        raise sqlite3.DatabaseError("database disk image is malformed")


def workspaces_folder(default_file: Path) -> Path:
    return Path(f"{default_file.resolve()}.workspaces")


@lru_cache(maxsize=256)
def _sql(statement: sa.Insert | sa.Update) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))
