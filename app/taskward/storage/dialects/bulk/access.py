"""What a copy asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from taskward.storage.database import is_busy
from taskward.storage.dialects.dialect import Dialect
from taskward.storage.errors import CopyFailed, CopyRefused

# A row, the same from either database. A boolean is 0 or 1, and a text stays in UTF-8, since Python would
# take four bytes for each character of a text that has one emoji.
Values = tuple[int | float | bytes | None, ...]


class Bulk(ABC):
    def __init__(self, dialect: Dialect, connection: sa.Connection) -> None:
        self.dialect = dialect
        self.connection = connection
        self._driver: Any = connection.connection.driver_connection
        self._quote = connection.dialect.identifier_preparer.quote

    @classmethod
    @contextmanager
    def naming_faults(cls, dialect: Dialect, doing: str = "use") -> Iterator[None]:
        """A copy has two databases, so an error must say which of them failed."""
        faults: tuple[type[Exception], ...] = (sa.exc.DBAPIError, *cls._driver_errors())
        try:
            yield
        except faults as error:
            if isinstance(error, sa.exc.DBAPIError) and is_busy(error):
                raise CopyRefused(
                    f"{dialect.location} is locked by another process, such as another copy. "
                    "Run the same command again when that has ended."
                ) from None
            # Later lines may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise CopyFailed(f"Could not {doing} {dialect.location}: {cause}.") from None

    @staticmethod
    @abstractmethod
    def _driver_errors() -> tuple[type[Exception], ...]: ...

    @abstractmethod
    def identity(self) -> object:
        """Equal for two addresses of one store."""

    @abstractmethod
    def is_in_use(self) -> bool:
        """Whether another process, even an idle server, is using the store.

        If none is, this leaves a transaction open, and none can until `end`.
        """

    @abstractmethod
    def change_mark(self, tables: Collection[str]) -> object:
        """Differs from an earlier one if anyone has written to these tables since."""

    def lasting_mark(self, tables: Collection[str]) -> object:
        """Like `change_mark`, but another connection's can be compared with it. Ask `is_in_use` first."""
        return self.change_mark(tables)

    @abstractmethod
    def begin_load(self) -> None:
        """Opens the transaction for `clear` and `write`, in which nobody else can use the store."""

    @abstractmethod
    def read(self, table: sa.Table, *, in_order: bool) -> Generator[Values, None, None]:
        """Fetches one row at a time. The order is that of the primary key."""

    @abstractmethod
    def clear(self, table: sa.Table) -> None: ...

    @abstractmethod
    def write(self, table: sa.Table, batches: Iterable[Sequence[Values]]) -> None: ...

    def analyze(self, table: sa.Table) -> None:  # noqa: B027
        """Tells the planner of the new rows, where it relies on that."""

    def begin_read(self) -> None:
        self.dialect.begin_read(self.connection)
        self.dialect.lift_time_limits(self.connection)

    def end(self) -> None:
        """Rolls back, and lets others in again."""
        self.connection.exec_driver_sql("ROLLBACK")

    def _select(self, table: sa.Table, values: Sequence[str], in_order: bool) -> str:
        name = self._quote(table.name)
        key = ", ".join(f"{name}.{self._quote(column.name)}" for column in table.primary_key)
        return f"SELECT {', '.join(values)} FROM {name}" + (f" ORDER BY {key}" if in_order and key else "")

    def _with_columns(self, table: sa.Table) -> str:
        return f"{self._quote(table.name)} ({', '.join(self._quote(column.name) for column in table.c)})"


def is_number(column: sa.Column[Any]) -> bool:
    return isinstance(column.type, sa.Integer | sa.Boolean | sa.Float)
