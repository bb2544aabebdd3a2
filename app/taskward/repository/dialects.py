"""The one module that knows SQLite from PostgreSQL."""

import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Final

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler, TypeCompiler
from sqlalchemy.sql.elements import ColumnElement
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import UserDefinedType

from taskward.home import make_private_folder
from taskward.repository.errors import DatabaseRefused
from taskward.repository.values import json_text

WRITE_LOCK: Final = int.from_bytes(b"taskward")
_CHANNEL: Final = "taskward"
_STATEMENT_TIMEOUT_SECONDS: Final = 30

# Compared byte by byte in both databases, whatever the cluster's locale.
KEY: Final = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
# Only an INTEGER primary key is SQLite's own row id.
SERIAL: Final = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

Row = dict[str, Any]
Matching = tuple[sa.FromClause, ColumnElement[bool], ColumnElement[int]]
Columns = Mapping[str, ColumnElement[Any]]


class JsonDocument(UserDefinedType[str]):
    """JSON that the database may parse. It goes in and comes out as text."""

    cache_ok = True

    def column_expression(self, colexpr: ColumnElement[str]) -> ColumnElement[str]:
        return sa.cast(colexpr, sa.Text)


@compiles(JsonDocument)
def _json_type(element: JsonDocument, compiler: TypeCompiler, **options: Any) -> str:
    return "JSON" if compiler.dialect.name == "postgresql" else "TEXT"


class DatabaseClock(FunctionElement[int]):
    """Microseconds since 1970 by the database's clock, read when the statement runs."""

    type = sa.BigInteger()
    inherit_cache = True


@compiles(DatabaseClock)
def _clock(element: DatabaseClock, compiler: SQLCompiler, **options: Any) -> str:
    if compiler.dialect.name == "postgresql":
        return "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)"
    return "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)"


def where_set(column: str) -> dict[str, Any]:
    """Options for an index that leaves out the rows where a column is null."""
    condition = sa.text(f"{column} IS NOT NULL")
    return {"sqlite_where": condition, "postgresql_where": condition}


class Dialect(ABC):
    """Connections run in autocommit, and a dialect opens and ends each transaction in its own words."""

    def __init__(self, url: sa.URL, lock_timeout: float) -> None:
        self.url = url
        self.lock_timeout = lock_timeout
        self.search_is_indexed = False

    @property
    def file(self) -> Path | None:
        """The database's file, if it is one."""
        return None

    @property
    @abstractmethod
    def location(self) -> str:
        """Where the database is, with no password."""

    @abstractmethod
    def engine(self, **options: Any) -> sa.Engine: ...

    @abstractmethod
    def begin_read(self, connection: sa.Connection) -> None:
        """Opens a transaction that sees one snapshot."""

    @abstractmethod
    def begin_write(self, connection: sa.Connection) -> None:
        """Opens a transaction that holds the one write lock."""

    def lift_time_limits(self, connection: sa.Connection) -> None:  # noqa: B027
        """For a transaction that may rightly take long: a migration, an export."""

    def commit(self, connection: sa.Connection, *, wake_others: bool) -> None:
        connection.exec_driver_sql("COMMIT")

    @abstractmethod
    def insert_rows(self, table: sa.Table) -> sa.Executable: ...

    @abstractmethod
    def row_columns(self, columns: Sequence[sa.Column[Any]]) -> Columns:
        """Stands for each row's values in a statement that `write_rows` runs for many."""

    @abstractmethod
    def write_rows(self, connection: sa.Connection, statement: sa.Executable, rows: Sequence[Row]) -> int:
        """Runs a statement for many rows in the fastest way, and counts those it changed."""

    @abstractmethod
    def has_search_index(self, connection: sa.Connection) -> bool: ...

    @abstractmethod
    def create_search_index(self, connection: sa.Connection) -> None:
        """Indexes the trigrams of the table `search`, or raises where the database can't."""

    def matching(self, search: sa.Table, needle: str) -> Matching:
        """Where to select from, the condition that a row holds the needle, and the column to order by."""
        return search, search.c.text.contains(needle, autoescape=True), search.c.seq

    def hear_commits(self) -> AsyncIterator[None] | None:
        """Yields soon after other processes' commits, where the database can tell."""
        return None

    def back_up(self, target: Path) -> None:
        raise DatabaseRefused("`backup` copies SQLite databases only. For PostgreSQL, use pg_dump.")


class Sqlite(Dialect):
    @property
    def file(self) -> Path:
        return Path(self.url.database or "").expanduser().absolute()

    @property
    def location(self) -> str:
        return str(self.file)

    def engine(self, **options: Any) -> sa.Engine:
        return sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.QueuePool, **options)

    def _connect(self) -> sqlite3.Connection:
        if not self.file.exists():
            make_private_folder(self.file.parent)
            self.file.touch(mode=0o600)
        connection = sqlite3.connect(self.file, timeout=self.lock_timeout, check_same_thread=False)
        try:
            self._use_wal(connection)
            # macOS flushes to the disk itself only with `fullfsync`.
            connection.executescript(
                "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA journal_size_limit=67108864"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        # SQLite does not wait for the lock that this needs, and two new processes may ask at once.
        give_up = time.monotonic() + self.lock_timeout
        while True:
            try:
                connection.execute("PRAGMA journal_mode=WAL")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)
            else:
                return

    def begin_read(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def insert_rows(self, table: sa.Table) -> sa.Executable:
        return table.insert().values(self.row_columns(list(table.c)))

    def row_columns(self, columns: Sequence[sa.Column[Any]]) -> Columns:
        return {column.name: sa.bindparam(f"row_{column.name}", type_=column.type) for column in columns}

    def write_rows(self, connection: sa.Connection, statement: sa.Executable, rows: Sequence[Row]) -> int:
        sql, names = _positional(statement, connection.dialect)
        return connection.exec_driver_sql(sql, [tuple(map(row.get, names)) for row in rows]).rowcount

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

    def back_up(self, target: Path) -> None:
        try:
            with closing(self._connect()) as source, closing(sqlite3.connect(target)) as copy:
                # One step copies one snapshot. Copying in several starts again after each write.
                source.backup(copy)
                copy.execute("PRAGMA journal_mode=DELETE")
        except sqlite3.Error as error:
            raise DatabaseRefused(f"Could not copy {self.location}: {error}.") from None


_POSITIONAL: dict[sa.Executable, tuple[str, list[str]]] = {}


def _positional(statement: Any, dialect: sa.Dialect) -> tuple[str, list[str]]:
    """Compiles once. Binding each row's values by name would cost more than SQLite's own work."""
    if statement not in _POSITIONAL:
        compiled = statement.compile(dialect=dialect)
        _POSITIONAL[statement] = str(compiled), [name.removeprefix("row_") for name in compiled.positiontup]
    return _POSITIONAL[statement]


class Postgresql(Dialect):
    """Everything is set for one transaction at a time, and nothing is prepared, so PgBouncer can pool."""

    def __init__(self, url: sa.URL, lock_timeout: float) -> None:
        super().__init__(url.set(drivername="postgresql+psycopg"), lock_timeout)
        wait = max(1, round(lock_timeout * 1000))
        limits = (
            f"SET LOCAL statement_timeout = {max(wait, _STATEMENT_TIMEOUT_SECONDS * 1000)};"
            f"SET LOCAL lock_timeout = {wait}; SET LOCAL jit = off;"
        )
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {limits}"
        self._begin_write = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {limits}"
            # A frozen replica is thrown out before those who wait for its lock give up.
            f"SET LOCAL idle_in_transaction_session_timeout = {max(1000, wait * 4 // 5)};"
            # Every write finds its rows by an index, also while the statistics say the tables are small.
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;"
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off';"
            f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"
        )

    @property
    def location(self) -> str:
        return self.url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)

    def _connect_options(self) -> dict[str, Any]:
        defaults = {
            "application_name": "taskward",
            "connect_timeout": 5,
            "keepalives_idle": 10,
            "keepalives_interval": 5,
            "tcp_user_timeout": 20_000,
        }
        return {name: value for name, value in defaults.items() if name not in self.url.query}

    def engine(self, **options: Any) -> sa.Engine:
        connect = self._connect_options() | {"prepare_threshold": None, "client_encoding": "utf8"}
        engine = sa.create_engine(self.url, connect_args=connect, use_native_hstore=False, **options)

        @sa.event.listens_for(engine, "connect")
        def _check(connection: Any, record: Any) -> None:
            if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
                raise DatabaseRefused(f"{self.location} is encoded as {encoding}. Create it with UTF8.")
            # Behind PgBouncer, notifications stray onto pooled connections, and would pile up unread.
            connection.add_notify_handler(lambda notification: None)

        return engine

    def begin_read(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(self._begin_read)

    def begin_write(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(self._begin_write)

    def lift_time_limits(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
        )

    def commit(self, connection: sa.Connection, *, wake_others: bool) -> None:
        connection.exec_driver_sql(f"NOTIFY {_CHANNEL}; COMMIT" if wake_others else "COMMIT")

    def insert_rows(self, table: sa.Table) -> sa.Executable:
        row = self.row_columns(list(table.c))
        return table.insert().from_select(list(row), sa.select(*row.values()))

    def row_columns(self, columns: Sequence[sa.Column[Any]]) -> Columns:
        # JSON columns travel as strings inside the JSON of the rows, so content is never parsed.
        def carried(column: sa.Column[Any]) -> Any:
            return sa.Text if isinstance(column.type, JsonDocument | sa.Text) else column.type

        rows = (
            sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), JsonDocument))
            .table_valued(*(sa.column(column.name, carried(column)) for column in columns))
            .render_derived("row_set", with_types=True)
        )
        return {
            column.name: sa.cast(rows.c[column.name], JsonDocument)
            if isinstance(column.type, JsonDocument)
            else rows.c[column.name]
            for column in columns
        }

    def write_rows(self, connection: sa.Connection, statement: sa.Executable, rows: Sequence[Row]) -> int:
        options = {"preserve_rowcount": True}
        return connection.execute(statement, {"rows": json_text(rows)}, execution_options=options).rowcount

    def has_search_index(self, connection: sa.Connection) -> bool:
        return bool(connection.exec_driver_sql("SELECT to_regclass('search_index') IS NOT NULL").scalar())

    def create_search_index(self, connection: sa.Connection) -> None:
        # Every search reads the whole pending list, so that is kept short.
        connection.exec_driver_sql(
            "CREATE EXTENSION IF NOT EXISTS pg_trgm; CREATE INDEX search_index ON search"
            " USING gin (text gin_trgm_ops) WITH (gin_pending_list_limit = 256)"
        )

    async def hear_commits(self) -> AsyncIterator[None]:
        import psycopg  # Not at the top: a SQLite server has no use for its start-up time and memory.

        address = self.url.set(drivername="postgresql").render_as_string(hide_password=False)
        try:
            connect = psycopg.AsyncConnection.connect(address, autocommit=True, **self._connect_options())
            async with await connect as connection:
                await connection.execute(f"LISTEN {_CHANNEL}")
                async for _ in connection.notifies():
                    yield
        except psycopg.Error:
            return


_DIALECTS: dict[str, Callable[[sa.URL, float], Dialect]] = {
    "sqlite": Sqlite,
    "postgres": Postgresql,
    "postgresql": Postgresql,
}


def dialect_for(address: str | Path, lock_timeout: float) -> Dialect:
    if isinstance(address, Path):
        return Sqlite(sa.URL.create("sqlite", database=str(address)), lock_timeout)
    usage = "Set TASKWARD_DATABASE_URL to sqlite:///path/to/file.db or postgresql://user@host/name."
    try:
        url = sa.make_url(address)
        dialect = _DIALECTS[url.get_backend_name()]
    except (sa.exc.ArgumentError, ValueError, KeyError):
        raise DatabaseRefused(f"The database URL is not one that Taskward can use. {usage}") from None
    if dialect is Sqlite and (url.host or url.database in (None, "", ":memory:")):
        raise DatabaseRefused(f"SQLite needs a file, named after three slashes. {usage}")
    return dialect(url, lock_timeout)
