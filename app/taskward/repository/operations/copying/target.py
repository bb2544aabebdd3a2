"""The store that is filled.

It takes two transactions. The first makes the tables, and marks their revision so that no server will start.
The second writes every row, and removes the mark. So an interrupted copy leaves no rows to clear away.

The other workspaces arrive, each in its own transaction, while the second of `default` is open. The first
reserves their names, having seen that no such store exists. That is how the next copy knows which stores an
interrupted one made, so nothing here ever deletes anyone's data.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa
import structlog

from taskward.repository.operations import stores
from taskward.repository.operations.copying import contents
from taskward.storage import migrations
from taskward.storage.dialects import Dialect
from taskward.storage.dialects.bulk import Bulk, bulk_access
from taskward.storage.errors import CopyRefused

log = structlog.get_logger()


class Target:
    def __init__(self, store: Bulk) -> None:
        self.store = store
        self.location = store.dialect.location
        self._dialect, self._connection = store.dialect, store.connection

    def revision(self) -> str | None:
        """That of its tables, whether or not it is marked."""
        if (stored := migrations.revision_of(self._connection)) is None:
            return None
        migrations.check_known(self._dialect, revision := stored.removesuffix(migrations.COPYING))
        return revision

    def has_data(self) -> bool:
        return self.revision() is not None and bool(contents.tables_with_data(self.store))

    def refusal_of_data(self) -> CopyRefused:
        tables = ", ".join(contents.tables_with_data(self.store)[:3])
        return CopyRefused(
            f"{self.location} already has data, as in {tables}. A copy never merges or overwrites. "
            "Name a new or an empty database, or first move this one out of the way."
        )

    def prepare(self, revision: str, workspaces: Sequence[str]) -> None:
        """Gives it the tables of the source's revision, so that rows arrive as they are."""
        self.store.begin_read()
        has_tables = self.revision() is not None
        self.store.end()
        if has_tables:
            if self.store.is_in_use():
                raise CopyRefused(
                    f"{self.location} is in use, by a server or another copy. "
                    "Stop that, and run the same command again."
                )
            self.store.end()
        self._dialect.begin_write(self._connection)
        self._dialect.lift_time_limits(self._connection)
        if self.has_data():
            raise self.refusal_of_data()
        if (found := self.revision()) is not None:
            self._drop_reserved()
            migrations.set_revision(self._connection, found)
            if found > revision:
                self._drop_tables()
        if found != revision:
            migrations.upgrade(self._dialect, self._connection, revision)
        self._reserve(workspaces)
        migrations.set_revision(self._connection, revision + migrations.COPYING)
        self._dialect.commit(self._connection, wake_others=False)

    def begin_load(self, revision: str, workspaces: Sequence[str]) -> None:
        self.store.begin_load()
        # No lock was held between the two transactions.
        if self.has_data():
            raise self.refusal_of_data()
        is_marked = migrations.revision_of(self._connection) == revision + migrations.COPYING
        if not is_marked or self._reserved() != list(workspaces):
            raise CopyRefused(f"Another copy is filling {self.location}. Let it end.")
        migrations.set_revision(self._connection, revision)

    def index_search(self) -> None:
        """The index is each database's own, so it is built and not copied."""
        if self._dialect.has_search_index(self._connection):
            return
        self._connection.exec_driver_sql("SAVEPOINT search_index")
        try:
            self._dialect.create_search_index(self._connection)
        except sa.exc.DBAPIError as error:
            try:
                self._connection.exec_driver_sql("ROLLBACK TO search_index")
            except sa.exc.SQLAlchemyError:
                # A full disk or a lost connection has ended the whole transaction.
                raise error from None
            migrations.warn_of_slow_search(error)

    def commit(self) -> None:
        self._dialect.commit(self._connection, wake_others=False)

    def _reserved(self) -> list[str]:
        return list(stores.listed(self._connection, ready=False))

    def _reserve(self, workspaces: Sequence[str]) -> None:
        for name in workspaces:
            if (dialect := self._dialect.for_workspace(name)).store_exists(self._connection):
                raise CopyRefused(
                    f"The workspace {name} would go to {dialect.location}, which exists already. "
                    "A copy never merges or overwrites. Move that out of the way, or name another database."
                )
            self._connection.execute(stores.WORKSPACES.insert().values(name=name, created_at=0, ready=False))

    def _drop_reserved(self) -> None:
        """Each on another connection, since one transaction has too few locks for all their tables."""
        for name in self._reserved():
            dialect = self._dialect.for_workspace(name)
            with self.store.naming_faults(dialect, "remove"):
                dialect.drop_store(partial(_writing, dialect))
            self._connection.execute(stores.WORKSPACES.delete().filter_by(name=name))

    def _drop_tables(self) -> None:
        # On SQLite the search index is a table. On PostgreSQL it has gone with `search` by then.
        for name in (*contents.table_names(self.store), "search_index", migrations.VERSION_TABLE):
            self._connection.execute(sa.schema.DropTable(sa.Table(name, sa.MetaData()), if_exists=True))


def create_workspace(dialect: Dialect) -> None:
    dialect.create_store(partial(_writing, dialect))


@contextmanager
def _writing(dialect: Dialect) -> Iterator[sa.Connection]:
    with bulk_access(dialect) as store:
        dialect.begin_write(store.connection)
        dialect.lift_time_limits(store.connection)
        yield store.connection
