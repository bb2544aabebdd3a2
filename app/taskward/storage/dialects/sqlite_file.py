"""A SQLite file: connections to it, checkpoints of its log, and the return of its free space."""

import math
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import structlog

from taskward.domain.limits import MIB
from taskward.home import make_private_folder
from taskward.storage.errors import DatabaseRefused

log = structlog.get_logger()

# Commits write the same few index pages again and again, and a checkpoint copies each only once.
_LOG_BYTES = 32 * MIB
_LOG_CHECK_SECONDS = 0.1
# Less free space than both of these is left for new rows to fill.
_FREE_BYTES, _FREE_SHARE = MIB, 0.1
_SHRINK_SECONDS = 0.05
# A rewrite holds the write lock from start to end, so the server starts one only for this much data.
_REWRITE_BYTES = 32 * MIB
_TRIM_TRIES = 10


class SqliteFile:
    def __init__(self, path: Path, lock_timeout: float) -> None:
        self.path = path
        self._log = Path(f"{path.resolve()}-wal")
        self._lock_timeout = lock_timeout
        self._log_checked_at = -math.inf
        self._shrinking = self._advised = False
        self._trims_left = 0
        self.made_when_missing = True

    def create(self) -> None:
        # Closing a file that this process has open in SQLite would release SQLite's locks on it.
        if not self.path.exists():
            make_private_folder(self.path.parent)
            self.path.touch(mode=0o600)

    def connect(self) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < (3, 33):
            raise DatabaseRefused(
                f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.33 or later."
            )
        if self.made_when_missing:
            self.create()
        elif not self.path.exists():
            raise sqlite3.OperationalError(f"{self.path} is missing")
        connection = sqlite3.connect(
            self.path, timeout=self._lock_timeout, isolation_level=None, check_same_thread=False
        )
        try:
            self._use_wal(connection)
            # macOS flushes to the disk itself only with `fullfsync`.
            connection.executescript(
                "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;"
                f"PRAGMA wal_autocheckpoint=0; PRAGMA journal_size_limit={_LOG_BYTES}"
            )
        except BaseException:
            connection.close()
            raise
        return connection

    def _use_wal(self, connection: sqlite3.Connection) -> None:
        # SQLite does not wait for the lock that this needs, and two new processes may ask at once.
        give_up = time.monotonic() + self._lock_timeout
        while True:
            try:
                if not _pragma(connection, "page_count"):
                    connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
                connection.execute("PRAGMA journal_mode=WAL")
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)
            else:
                return

    def checkpoint_if_due(self) -> None:
        """Call it after a commit. It never fails, since a later commit tries again."""
        if (now := time.monotonic()) - self._log_checked_at < _LOG_CHECK_SECONDS:
            return
        self._log_checked_at = now
        with suppress(OSError, sqlite3.Error):
            # A log that starts over is cut to this size, so a longer one has not started over yet.
            if self._log.stat().st_size > _LOG_BYTES:
                self._checkpoint()

    def _checkpoint(self) -> None:
        """Copies the log into the file while a second connection holds the write lock.

        Before 3.51.3, SQLite can lose commits if one starts the log over during another connection's
        checkpoint (https://sqlite.org/wal.html#walresetbug). Its automatic checkpoints run without the lock,
        and the modes that take the lock go on without it when it is busy.
        """
        with closing(self.connect()) as holder, closing(self.connect()) as copier:
            holder.execute("PRAGMA busy_timeout=100")
            holder.execute("BEGIN IMMEDIATE")
            copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def should_shrink(self, connection: sqlite3.Connection) -> bool:
        """Takes no lock."""
        if self._shrinking or self._trims_left:
            return True
        page = _pragma(connection, "page_size")
        free, whole = (page * _pragma(connection, count) for count in ("freelist_count", "page_count"))
        if free < max(_FREE_BYTES, whole * _FREE_SHARE):
            return False
        if _pragma(connection, "auto_vacuum") or whole - free <= _REWRITE_BYTES:
            return True
        if not self._advised:
            self._advised = True
            advice = "New rows will fill it. To give it back, now and from then on, run `taskward compact`."
            log.warning("space_not_returned", detail=f"{free // MIB} MiB of {self.path} is free. {advice}")
        return False

    def shrink(self) -> None:
        """One short step of giving free pages back to the file system."""
        with closing(self.connect()) as connection:
            if self._trims_left:
                self._trims_left -= 1
                if self._trim(connection):
                    self._trims_left = 0
                return
            if _pragma(connection, "auto_vacuum"):
                connection.execute("BEGIN IMMEDIATE")
                stop_at = time.monotonic() + _SHRINK_SECONDS
                while _pragma(connection, "freelist_count") and time.monotonic() < stop_at:
                    connection.execute("PRAGMA incremental_vacuum(1)").fetchall()
                connection.execute("COMMIT")
            else:
                _rewrite(connection)
            self._shrinking = _pragma(connection, "freelist_count") > 0
            self._trims_left = 0 if self._shrinking else _TRIM_TRIES
        self.checkpoint_if_due()

    def compact(self) -> None:
        with closing(self.connect()) as connection:
            _rewrite(connection)
            for _ in range(_TRIM_TRIES):
                # The rewrite is stored, even if a busy server leaves no moment to cut the log.
                with suppress(sqlite3.OperationalError):
                    if self._trim(connection):
                        return

    def _trim(self, connection: sqlite3.Connection) -> bool:
        """The file shrinks at a checkpoint, and the log at the next write. A reader can prevent both."""
        self._checkpoint()
        connection.execute("PRAGMA journal_size_limit=0")
        connection.execute(f"PRAGMA user_version={_pragma(connection, 'user_version')}")
        return self._log.stat().st_size < _FREE_BYTES


def _rewrite(connection: sqlite3.Connection) -> None:
    """A file that was made without `auto_vacuum` can shrink, and gain that setting, in no other way."""
    connection.executescript("PRAGMA auto_vacuum=INCREMENTAL; VACUUM")


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    [(value,)] = connection.execute(f"PRAGMA {name}").fetchall()
    return int(value)
