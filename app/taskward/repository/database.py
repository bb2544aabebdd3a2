"""Connections, and the two kinds of transaction."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from taskward.domain.limits import Limits
from taskward.domain.refusals import Unavailable
from taskward.repository import tallies
from taskward.repository.dialects import dialect_for
from taskward.repository.transaction import Transaction

_READ_ONLY_STANDBY = "25006"


class Database:
    def __init__(
        self, url: str | Path, *, pool_size: int = 10, lock_timeout: float = 5, limits: Limits | None = None
    ) -> None:
        self.dialect = dialect_for(url, lock_timeout)
        self.limits = limits or Limits()
        self.pool_size = pool_size
        self.engine = self.dialect.engine(
            isolation_level="AUTOCOMMIT",
            hide_parameters=True,
            pool_size=pool_size,
            max_overflow=0,
            pool_timeout=lock_timeout,
            # The connection used last has the warmest cache.
            pool_use_lifo=True,
        )
        # How often the database has failed this process.
        self.outages = 0
        # Called after each of this process's commits, in their order.
        self.on_commit: Callable[[Transaction], None] = lambda tx: None
        # Only for fairness among this process's threads. The database's lock is what makes writes safe.
        self._turn = threading.Lock()
        self._directory: tuple[int, dict[Any, Any]] = (-1, {})

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self.connect(self.dialect.begin_read) as connection:
            yield Transaction(connection, self.dialect, self.limits, self._lend_directory, writable=False)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Takes the write lock, and only then reads the clock and the head of the events."""
        if not self._turn.acquire(timeout=self.dialect.lock_timeout):
            self.outages += 1
            raise Unavailable("the database is busy")
        try:
            with self.connect(self.dialect.begin_write) as connection:
                tx = Transaction(connection, self.dialect, self.limits, self._lend_directory, writable=True)
                # Read now, before any write of its own can change them.
                tx.directory = self._lend_directory(tx.ledger.directory_version)
                yield tx
                tallies.record(tx)
                tx.flush()
                self.dialect.commit(connection, wake_others=bool(tx.notices) or tx.directory_changed)
            self.on_commit(tx)
        finally:
            self._turn.release()

    @contextmanager
    def connect(self, begin: Callable[[sa.Connection], None]) -> Iterator[sa.Connection]:
        """A connection in a transaction. The pool rolls back whatever was not committed."""
        try:
            with self._begin(begin) as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            if (cause := _outage(error)) is None:
                raise
            self.outages += 1
            raise Unavailable(cause) from None

    def close(self) -> None:
        self.engine.dispose()

    def _lend_directory(self, version: int) -> dict[Any, Any]:
        lent = self._directory
        if lent[0] != version:
            lent = self._directory = (version, {})
        return lent[1]

    def _begin(self, begin: Callable[[sa.Connection], None], *, retry: bool = True) -> sa.Connection:
        connection = self.engine.connect()
        try:
            begin(connection)
        except BaseException as error:
            connection.close()
            # The connection died in the pool, as when the database restarts. Nothing has been done on it.
            if retry and isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated:
                self.outages += 1
                return self._begin(begin, retry=False)
            raise
        return connection


def _outage(error: sa.exc.SQLAlchemyError) -> str | None:
    """Why the database can't serve now, or None if the fault is the statement's own."""
    if isinstance(error, sa.exc.TimeoutError):
        return "every connection is in use"
    if isinstance(error, sa.exc.DBAPIError) and (
        isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        or error.connection_invalidated
        or getattr(error.orig, "sqlstate", None) == _READ_ONLY_STANDBY
        or getattr(error.orig, "sqlite_errorname", None) in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
    ):
        # Later lines may quote the statement's values.
        return str(error.orig).partition("\n")[0]
    return None
