"""The store that is copied. It is only read, and nobody else may use it."""

from taskward.repository.operations.copying import contents
from taskward.storage import migrations
from taskward.storage.dialects.bulk import Bulk
from taskward.storage.errors import CopyRefused, DatabaseRefused

_STOP = "Stop every server on it, with `taskward down` if `up` started one, and run the same command again."


class Source:
    def __init__(self, store: Bulk) -> None:
        self.store = store
        self.location = store.dialect.location
        if (revision := migrations.known_revision(store.dialect, store.connection)) is None:
            raise DatabaseRefused(
                f"{self.location} has none of Taskward's tables. "
                "Use the server's TASKWARD_HOME or TASKWARD_DATABASE_URL."
            )
        self.revision = revision
        self._watched = [*contents.table_names(store), migrations.VERSION_TABLE]
        self._mark: object = None

    def require_idle(self) -> None:
        """Notes its state, and leaves it unlocked. A write that waited would land just after the copy."""
        if self.store.is_in_use():
            raise CopyRefused(f"{self.location} is in use, so a copy could miss a write. {_STOP}")
        self._mark = self.store.change_mark(self._watched)
        migrated = migrations.revision_of(self.store.connection) != self.revision
        self.store.end()
        if migrated:
            raise CopyRefused(f"{self.location} has just been migrated. {_STOP}")

    def hold_unchanged(self) -> None:
        """Proves that nobody has written since `require_idle`, and keeps others out until the copy ends."""
        with self.store.naming_faults(self.store.dialect):
            if self.store.is_in_use():
                raise CopyRefused(f"Another process began to use {self.location} during the copy. {_STOP}")
            if self.store.change_mark(self._watched) != self._mark:
                raise CopyRefused(
                    f"{self.location} was written to during the copy, so the copy was not kept. "
                    "Stop what writes to it, such as a `taskward sweep` in cron, and run this again."
                )
