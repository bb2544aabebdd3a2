"""The store that is filled.

It takes two transactions. The first makes the tables, and marks their revision so that no server will start.
The second writes every row, and removes the mark. So an interrupted copy leaves no rows to clear away, and
nothing here ever deletes anyone's data.
"""

import sqlalchemy as sa
import structlog

from taskward.repository.operations.copying import contents
from taskward.storage import migrations
from taskward.storage.dialects.bulk import Bulk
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

    def prepare(self, revision: str) -> None:
        """Gives it the tables of the source's revision, so that rows arrive as they are."""
        if self.revision() is not None:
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
            migrations.set_revision(self._connection, found)
            if found > revision:
                self._drop_tables()
        if found != revision:
            migrations.upgrade(self._dialect, self._connection, revision)
        migrations.set_revision(self._connection, revision + migrations.COPYING)
        self._dialect.commit(self._connection, wake_others=False)

    def begin_load(self, revision: str) -> None:
        self.store.begin_load()
        # No lock was held between the two transactions.
        if self.has_data():
            raise self.refusal_of_data()
        if migrations.revision_of(self._connection) != revision + migrations.COPYING:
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

    def _drop_tables(self) -> None:
        # On SQLite the search index is a table. On PostgreSQL it has gone with `search` by then.
        for name in (*contents.table_names(self.store), "search_index", migrations.VERSION_TABLE):
            self._connection.execute(sa.schema.DropTable(sa.Table(name, sa.MetaData()), if_exists=True))
