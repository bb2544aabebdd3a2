"""The store that is copied. It is only read, and nobody else may use it."""

from collections.abc import Iterable

import sqlalchemy as sa

from taskward.repository.operations import stores
from taskward.repository.operations.copying import contents
from taskward.storage import migrations
from taskward.storage.dialects.bulk import Bulk
from taskward.storage.errors import CopyRefused, DatabaseRefused
from taskward.wire.workspaces.names import DEFAULT

_STOP = "Stop every server on it, with `taskward down` if `up` started one, and run the same command again."


class Source:
    def __init__(self, store: Bulk) -> None:
        self.store = store
        self.location = store.dialect.location
        self._is_default = store.dialect.workspace == DEFAULT
        store.begin_read()
        if (revision := migrations.known_revision(store.dialect, store.connection)) is None:
            advice = "Use the server's TASKWARD_HOME or TASKWARD_DATABASE_URL."
            raise DatabaseRefused(
                f"{self.location} has none of Taskward's tables. "
                + (advice if self._is_default else "Restore that workspace from a backup.")
            )
        self.revision = revision
        self.table_names = contents.table_names(store)
        store.end()
        self.mark: object = None
        # The other workspaces, as `require_idle` found them.
        self.workspaces: list[str] = []

    def require_idle(self) -> None:
        """Notes its state, and leaves it unlocked. A write that waited would land just after the copy."""
        if self.store.is_in_use():
            raise CopyRefused(f"{self.location} is in use, so a copy could miss a write. {_STOP}")
        self.mark = self._take_mark()
        self.workspaces = list(stores.listed(self.store.connection))
        migrated = migrations.revision_of(self.store.connection) != self.revision
        self.store.end()
        if migrated:
            raise CopyRefused(f"{self.location} has just been migrated. {_STOP}")

    def count_rows(self, tables: Iterable[sa.TableClause]) -> dict[str, int]:
        # Outside a transaction, a table's name would not mean this workspace's.
        with self.store.naming_faults(self.store.dialect):
            self.store.begin_read()
            rows = {table.name: contents.count_rows(self.store, table) for table in tables}
            self.store.end()
        return rows

    def hold_unchanged(self) -> None:
        """Proves that nobody has written since `require_idle`, and keeps others out until the copy ends."""
        with self.store.naming_faults(self.store.dialect):
            if self.store.is_in_use():
                raise CopyRefused(f"Another process began to use {self.location} during the copy. {_STOP}")
            if self._take_mark() != self.mark:
                raise CopyRefused(
                    f"{self.location} was written to during the copy, so the copy was not kept. "
                    "Stop what writes to it, such as a `taskward sweep` in cron, and run this again."
                )

    def _take_mark(self) -> object:
        """Only `default` stays connected for the whole copy."""
        take = self.store.change_mark if self._is_default else self.store.lasting_mark
        return take([*self.table_names, migrations.VERSION_TABLE])
