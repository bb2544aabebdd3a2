"""Connections, and the two kinds of transaction."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa
import structlog

from taskward.domain.clock_steps import ClockStep
from taskward.domain.identity.presence import ABSENT_SECONDS, Presence
from taskward.domain.limits import Limits
from taskward.domain.refusals import Unavailable
from taskward.storage.clock import StepDetector
from taskward.storage.dialects import URL_SETTING, Dialect, dialect_for
from taskward.storage.errors import Busy, Overtaken
from taskward.storage.transaction import Transaction
from taskward.wire.traces.spans import Sampler

log = structlog.get_logger()

# A lock was not had in time, or the statement that waited for it ran out of time first.
_TIMED_OUT = ("55P03", "57014")
# What PostgreSQL reports when a file cannot grow, unless the reason is plainly a lack of space.
_INTERNAL_ERROR = "XX000"
_NO_SUCH_TABLE = "42P01"
# After a sign of another writer, writes take the lock first for this long.
_SHARED_SECONDS = 2


class Database:
    def __init__(
        self,
        url: str | Path | Dialect,
        *,
        pool_size: int = 10,
        lock_timeout: float = 5,
        limits: Limits | None = None,
        absent_seconds: float = ABSENT_SECONDS,
        reads_only: bool = False,
        named: str = URL_SETTING,
    ) -> None:
        """With `reads_only`, the database may be a standby. An error in `url` calls it `named`."""
        if not isinstance(url, Dialect):
            url = dialect_for(url, lock_timeout, reads_only=reads_only, named=named)
        self.dialect = url
        self.limits = limits or Limits()
        self.presence = Presence(time.time, absent_seconds)
        self.pool_size = pool_size
        self.engine = self.dialect.pool(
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
        self.commits = 0
        # Whether a statement has come upon a corrupt page.
        self.met_corruption = False
        # Called after each of this process's commits, in their order.
        self.on_commit: Callable[[Transaction], None] = lambda tx: None
        # Called in the first write after the clock has stepped. Without it, this process keeps the old time.
        self.on_clock_step: Callable[[Transaction, ClockStep], None] | None = None
        # Set by a process that exports spans. Without it, writes begin no trace and note no span.
        self.sampler: Sampler | None = None
        # Called before each request in a transaction, on its thread. It may pause for another workspace.
        self.give_way: Callable[[], None] = lambda: None
        self._steps = StepDetector()
        self._has_connected = False
        # Only for fairness among this process's threads. The database's lock is what makes writes safe.
        self._write_mutex = threading.Lock()
        self._writer: sa.Connection | None = None
        self._writer_is_set_up = False
        # The last event that this process knows of, and when it last saw that another had written.
        self._own_head: int | None = None
        self._shared_at = -math.inf
        self._directory: tuple[int, dict[Any, Any]] = (-1, {})

    def for_workspace(self, name: str) -> "Database":
        """The store of a workspace, with the same settings. Ask that of `default`, and close it last."""
        if name == self.dialect.workspace:
            return self
        if not self._has_connected:
            with self.connect(self.dialect.begin_read):
                pass
        return Database(
            self.dialect.for_workspace(name),
            pool_size=self.pool_size,
            lock_timeout=self.dialect.lock_timeout,
            limits=self.limits,
            absent_seconds=self.presence.absent_after.total_seconds(),
        )

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self.connect(self.dialect.begin_read) as connection:
            yield self._transaction(connection, writable=False)

    def writes_alone(self) -> bool:
        """Whether no other process has lately been seen to write. No promise rests on this guess."""
        return time.monotonic() - self._shared_at > _SHARED_SECONDS

    @contextmanager
    def write(
        self, *, lock_late: bool = False, on_sending: Callable[[], object] = lambda: None
    ) -> Iterator[Transaction]:
        """Takes the write lock, and only then reads the clock and the head of the events.

        With `lock_late` it may read a snapshot instead, and take the lock at its first write. It then raises
        `Overtaken` if anything has been committed since the snapshot.

        If this raises `Unavailable`, the transaction may have been committed. With any other error it was
        not, so the caller may run it again.
        """
        if not self._write_mutex.acquire(timeout=self.dialect.lock_timeout):
            self.outages += 1
            raise Unavailable("the database is busy")
        try:
            lock_late &= self.dialect.can_lock_late
            with self._writing(lock_late) as connection:
                tx = self._transaction(connection, writable=True)
                tx.buffer.lacks_lock = lock_late
                if self._own_head not in (None, tx.ledger.head):
                    self._shared_at = time.monotonic()
                # Get the shared cache now, before this transaction's own writes can change what it reads.
                tx.directory = self._shared_directory(tx.ledger.directory_version)
                try:
                    stepped = self.on_clock_step and tx.follow_clock_step(self.on_clock_step)
                    yield tx
                    tx.finish(on_sending)
                except BaseException:
                    tx.buffer.abandon()
                    raise
                self._commit(tx)
                if stepped:
                    self._steps.followed(tx.ledger.reading)
            self.commits += 1
            if not self.dialect.may_keep_writer(self.engine):
                self._drop_writer()
            self._own_head = tx.ledger.head + len(tx.effects.events)
            try:
                self.on_commit(tx)
            except Exception:
                # The write is stored, so it must not look failed. The watcher will still find its events.
                log.exception("after_commit_failed")
        finally:
            self._write_mutex.release()

    @contextmanager
    def connect(self, begin: Callable[[sa.Connection], None]) -> Iterator[sa.Connection]:
        """A connection in a transaction. The pool rolls back whatever was not committed."""
        with self._outages_noted(), self._begin(self.engine.connect, begin) as connection:
            yield connection

    def return_free_space(self) -> None:
        """One short step, if deleted rows have left enough of it."""
        with self.connect(self.dialect.begin_read) as connection:
            if not self.dialect.should_shrink(connection):
                return
        if self._write_mutex.acquire(timeout=self.dialect.lock_timeout):
            try:
                self.dialect.shrink()
            finally:
                self._write_mutex.release()

    def holds_connections(self) -> bool:
        return self._writer is not None or self.dialect.holds_connections(self.engine)

    def close(self) -> None:
        """It connects again if it is used afterwards."""
        # If the writer is still busy, it hangs on the database, and closing its connection would hang too.
        if self._write_mutex.acquire(blocking=False):
            self._drop_writer()
            self._write_mutex.release()
        self.dialect.close_pool(self.engine)

    def _transaction(self, connection: sa.Connection, *, writable: bool) -> Transaction:
        return Transaction(
            connection,
            self.dialect,
            self.limits,
            self.presence,
            self._shared_directory,
            self._steps,
            writable=writable,
            sampler=self.sampler,
            give_way=self.give_way,
        )

    def _commit(self, tx: Transaction) -> None:
        connection = tx.buffer.connection
        is_news = bool(tx.effects.events or tx.effects.transcripts) or tx.directory_changed
        try:
            self.dialect.commit_with_pulse(connection, wake_others=is_news)
        except Exception as error:
            self.outages += 1
            known = _outage(error) if isinstance(error, sa.exc.SQLAlchemyError) else None
            raise Unavailable(known or f"the commit ended with {type(error).__name__}") from None

    @contextmanager
    def _writing(self, lock_late: bool) -> Iterator[sa.Connection]:
        """Writes keep one connection, with its cache of pages and its prepared statements."""
        try:
            with self._outages_noted():
                yield self._begin(self._connect_writer, partial(self._begin_write, lock_late))
        except BaseException as error:
            if isinstance(error, Overtaken):
                self._shared_at = time.monotonic()
            self._drop_writer()
            raise

    def _connect_writer(self) -> sa.Connection:
        if self._writer is None or self._writer.closed:
            self._writer = self.engine.connect()
            self._writer_is_set_up = False
        return self._writer

    def _begin_write(self, lock_late: bool, connection: sa.Connection) -> None:
        if not self._writer_is_set_up:
            self.dialect.set_up_writer(connection)
            self._writer_is_set_up = True
        if lock_late:
            self.dialect.begin_unlocked(connection)
        else:
            self.dialect.begin_write(connection)

    def _drop_writer(self) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            # Its rollback fails if the connection has broken, which must not hide why the write failed.
            with suppress(sa.exc.DBAPIError):
                self.dialect.put_back_writer(writer)

    @contextmanager
    def _outages_noted(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.SQLAlchemyError as error:
            if (cause := _outage(error)) is None:
                raise
            self.outages += 1
            name = getattr(getattr(error, "orig", None), "sqlite_errorname", None)
            self.met_corruption |= name == "SQLITE_CORRUPT"
            raise (Busy if is_busy(error) else Unavailable)(cause) from None

    def _shared_directory(self, version: int) -> dict[Any, Any]:
        shared = self._directory
        if shared[0] != version:
            shared = self._directory = (version, {})
        return shared[1]

    def _begin(
        self,
        connect: Callable[[], sa.Connection],
        begin: Callable[[sa.Connection], None],
        *,
        retry: bool = True,
    ) -> sa.Connection:
        connection = connect()
        try:
            begin(connection)
        except BaseException as error:
            connection.close()
            # The connection died while idle, as when the database restarts. Nothing has been done on it.
            if retry and isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated:
                self.outages += 1
                return self._begin(connect, begin, retry=False)
            raise
        self._has_connected = True
        return connection


def is_busy(error: sa.exc.SQLAlchemyError) -> bool:
    cause = getattr(error, "orig", None)
    of_sqlite = getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY")
    return of_sqlite or getattr(cause, "sqlstate", None) in _TIMED_OUT


def _outage(error: sa.exc.SQLAlchemyError) -> str | None:
    """Why the database can't serve now, or None if the fault is the statement's own."""
    if isinstance(error, sa.exc.TimeoutError):
        return "every connection is in use"
    if isinstance(error, sa.exc.DBAPIError) and (
        isinstance(error, sa.exc.OperationalError | sa.exc.InterfaceError)
        or error.connection_invalidated
        or getattr(error.orig, "sqlstate", None) in (_INTERNAL_ERROR, _NO_SUCH_TABLE)
        or getattr(error.orig, "sqlite_errorname", None) in ("SQLITE_NOTADB", "SQLITE_CORRUPT")
    ):
        # Later lines may quote the statement's values.
        return str(error.orig).partition("\n")[0]
    return None
