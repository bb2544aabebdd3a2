"""Holds a transaction's rows back, to send each kind in one statement, and can undo one request's share."""

from collections.abc import Callable

import sqlalchemy as sa

from taskward.storage.dialects import Dialect, Row
from taskward.storage.errors import BROKEN_TRANSACTION, Overtaken, SendFailed
from taskward.storage.row_writes import BackgroundSend, RowWrite, send

# With this many rows waiting, a second thread sends them while the next requests run.
_SEND_AHEAD_ROWS = 300
# The same within one request, which then needs a savepoint.
_LONG_REQUEST_ROWS = 1000


class WriteBuffer:
    """Rows before the last `mark` belong to requests that have finished. Later ones can be undone."""

    def __init__(self, connection: sa.Connection, dialect: Dialect) -> None:
        self._connection = connection
        self._dialect = dialect
        self._rows: list[tuple[RowWrite, Row]] = []
        self._marked = 0
        self._sending: BackgroundSend | None = None
        # Most requests send nothing themselves, so a savepoint is made only when one first does.
        self._has_savepoint = False
        self.in_request = False
        self.lacks_lock = False

    @property
    def connection(self) -> sa.Connection:
        """Waits until the connection is free. Raises if rows that were sent ahead did not arrive."""
        if (sending := self._sending) is not None:
            sending.join()
            if isinstance(sending.error, BROKEN_TRANSACTION):
                raise sending.error
            if sending.error is not None:
                raise SendFailed from sending.error
            self._sending = None
        return self._connection

    @property
    def locked_connection(self) -> sa.Connection:
        """For anything but a read."""
        self.take_lock()
        return self.connection

    def take_lock(self) -> None:
        if self.lacks_lock and not self._dialect.lock_unless_overtaken(self.connection):
            raise Overtaken
        self.lacks_lock = False

    def add(self, write: RowWrite, row: Row) -> None:
        self._rows.append((write, row))
        if (
            len(self._rows) >= self._marked + _LONG_REQUEST_ROWS
            and self.in_request
            and not self._is_sending()
        ):
            self.flush(in_background=True)

    def flush(self, *, in_background: bool = False) -> None:
        rows, marked = self._rows, self._marked
        if not rows:
            return
        self._rows, self._marked = [], 0
        try:
            if self.in_request and rows[marked:]:
                send(self.locked_connection, self._dialect, rows[:marked])
                self.ensure_savepoint()
                rows = rows[marked:]
            if in_background:
                self._sending = BackgroundSend(self.locked_connection, self._dialect, rows)
            else:
                send(self.locked_connection, self._dialect, rows)
        except BROKEN_TRANSACTION:
            raise
        except Exception as error:
            raise SendFailed from error

    def send_last(self, on_sending: Callable[[], object]) -> None:
        """It takes the lock even with nothing to write, since a refusal too must rest on what is still so."""
        self.take_lock()
        on_sending()
        self.flush()

    def send_ahead(self) -> None:
        """Call it only just after `mark`, because rows that are sent this way can't be undone."""
        if len(self._rows) >= _SEND_AHEAD_ROWS and not self._is_sending():
            self._sending = BackgroundSend(self.locked_connection, self._dialect, self._rows)
            self._rows, self._marked = [], 0

    def _is_sending(self) -> bool:
        return self._sending is not None and self._sending.is_alive()

    def ensure_savepoint(self) -> None:
        if self.in_request and not self._has_savepoint:
            self.locked_connection.exec_driver_sql("SAVEPOINT request")
            self._has_savepoint = True

    def mark(self) -> None:
        if self._has_savepoint:
            self.connection.exec_driver_sql("RELEASE SAVEPOINT request")
        self._marked, self._has_savepoint = len(self._rows), False

    def undo(self) -> bool:
        """Drops what was written since the mark, and says whether there was anything."""
        wrote = self._has_savepoint or len(self._rows) > self._marked
        if self._has_savepoint:
            self.connection.exec_driver_sql("ROLLBACK TO SAVEPOINT request")
        del self._rows[self._marked :]
        return wrote

    def abandon(self) -> None:
        """Waits until nothing uses the connection, so that it can be rolled back."""
        if self._sending is not None:
            self._sending.join()
