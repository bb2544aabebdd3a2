"""What the repository asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql.elements import ColumnElement

from taskward.storage.errors import DatabaseRefused
from taskward.wire.workspaces.names import DEFAULT

Row = dict[str, Any]
Matching = tuple[sa.FromClause, ColumnElement[bool], ColumnElement[int]]
Columns = Mapping[str, ColumnElement[Any]]
# A statement, the name of the parameter that takes its rows, and the rows.
RowsToWrite = tuple[sa.Insert | sa.Update, str, Sequence[Row]]


class Dialect(ABC):
    """Connections run in autocommit, and each dialect opens and ends transactions with its own SQL."""

    # Whether it has `begin_unlocked` and `lock_unless_overtaken`.
    can_lock_late = False
    # A row with a longer text is written alone, and not as JSON.
    long_text = 256 * 1024
    workspace: str = DEFAULT
    # How often a process asks for `pulses`.
    pulse_seconds = 0.25

    def __init__(self, lock_timeout: float) -> None:
        self.lock_timeout = lock_timeout
        self.search_is_indexed = False
        # Rises when the connections are given up. The next ones may reach another server, which lacks the
        # last commits of this one.
        self.disconnects = 0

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

    def pool(self, **options: Any) -> sa.Engine:
        """The engine of a `Database`. Workspaces may share it, or parts of it."""
        return self.engine(**options)

    def holds_connections(self, pool: sa.Engine) -> bool:
        """Whether `close_pool` would close any."""
        return isinstance(pool.pool, sa.QueuePool) and pool.pool.checkedin() > 0

    def close_pool(self, pool: sa.Engine) -> None:
        pool.dispose()

    @abstractmethod
    def for_workspace(self, name: str) -> "Dialect":
        """The store of another workspace. Ask that of `default`, once it has connected."""

    @abstractmethod
    def store_exists(self, connection: sa.Connection) -> bool:
        """Whether this workspace has a schema or a file. The connection may be any workspace's."""

    def create_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:  # noqa: B027
        """Makes a workspace's empty schema or file, unless it is there. `connect` takes the write lock."""

    def check_store(self) -> None:  # noqa: B027
        """Raises `Damaged` for a fault of a workspace's store that open connections would not show."""

    def drop_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        """Deletes a workspace's schema or file. Only for what an unfinished copy left in its target."""
        raise NotImplementedError

    @abstractmethod
    def pulses(self, connection: sa.Connection, names: Collection[str]) -> Mapping[str, int]:
        """For each workspace, a number that changes with its commits, in any process. It opens none."""

    @abstractmethod
    def begin_read(self, connection: sa.Connection) -> None:
        """Opens a transaction that sees one snapshot."""

    @abstractmethod
    def begin_write(self, connection: sa.Connection) -> None:
        """Opens a transaction that holds the one write lock."""

    def begin_unlocked(self, connection: sa.Connection) -> None:
        """Opens a write that reads one snapshot, and has yet to take the lock."""
        raise NotImplementedError

    def lock_unless_overtaken(self, connection: sa.Connection) -> bool:
        """Takes the write lock, if it is free and nothing was committed since `begin_unlocked` first read."""
        raise NotImplementedError

    def lift_time_limits(self, connection: sa.Connection) -> None:  # noqa: B027
        """For a transaction that may rightly take long: a migration, an export."""

    def commit(self, connection: sa.Connection, *, wake_others: bool) -> None:
        connection.exec_driver_sql("COMMIT")

    def commit_with_pulse(self, connection: sa.Connection, *, wake_others: bool) -> None:
        """Tells the other processes that serve a workspace of the commit. A copy uses `commit`."""
        self.commit(connection, wake_others=wake_others)

    def set_up_writer(self, connection: sa.Connection) -> None:  # noqa: B027
        """Sets up the connection that makes all of a process's writes."""

    def may_keep_writer(self, pool: sa.Engine) -> bool:
        """Whether that connection may stay out of the pool between writes."""
        return True

    def put_back_writer(self, connection: sa.Connection) -> None:
        connection.close()

    @abstractmethod
    def row_columns(self, columns: Sequence[sa.Column[Any]], parameter: str) -> Columns:
        """Selects from rows that travel in one parameter, as a JSON list of objects."""

    @abstractmethod
    def insert(self, table: sa.Table) -> Any:
        """An insert that has `on_conflict_do_update`."""

    @abstractmethod
    def write_rows(self, connection: sa.Connection, writes: Sequence[RowsToWrite]) -> Sequence[int]:
        """Runs statements that share no row, in any order, and counts the rows that each changed."""

    @abstractmethod
    def has_search_index(self, connection: sa.Connection) -> bool: ...

    @abstractmethod
    def create_search_index(self, connection: sa.Connection) -> None:
        """Indexes the trigrams of the table `search`, or raises where the database can't."""

    def matching(self, search: sa.Table, needle: str) -> Matching:
        """Where to select from, the condition that a row holds the needle, and the column to order by."""
        return search, search.c.text.contains(needle, autoescape=True), search.c.seq

    def listen_for_commits(self) -> AsyncIterator[str] | None:
        """Yields the workspace's name soon after another process commits, where the database can tell."""
        return None

    def should_shrink(self, connection: sa.Connection) -> bool:
        """Whether deleted rows have left space that the database will not give back by itself."""
        return False

    def shrink(self) -> None:  # noqa: B027
        """Gives some of that space back, and holds the write lock only briefly."""

    def compact(self) -> None:
        raise DatabaseRefused("`compact` rewrites SQLite databases only. For PostgreSQL, use VACUUM FULL.")

    def check_pages(self) -> None:  # noqa: B027
        """Reads the whole store, and raises `Damaged` if any of it is corrupt."""

    def back_up(self, target: Path) -> None:
        raise DatabaseRefused("`backup` copies SQLite databases only. For PostgreSQL, use pg_dump.")
