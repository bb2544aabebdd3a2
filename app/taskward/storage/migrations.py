"""Brings a database to this release's schema, or refuses it."""

import threading
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import sqlalchemy as sa
import structlog

from taskward.storage.database import Database, is_busy
from taskward.storage.dialects import Dialect
from taskward.storage.errors import Busy, Damaged, DatabaseRefused
from taskward.storage.tables import metadata

log = structlog.get_logger()

# The newest migration. It is named here so that a current database never pays for importing Alembic.
HEAD = "0016"
VERSION_TABLE = "taskward_version"
# Follows the revision of a copy's target until the copy is whole. No release starts on such a revision.
COPYING = " copying"
_VERSION = sa.table(VERSION_TABLE, sa.column("version_num", sa.Text))
# Alembic keeps the running migration in module globals.
_ALEMBIC = threading.Lock()


def migrate(database: Database) -> None:
    """Migrates under the write lock, all or nothing, so any number of processes may start at once."""
    when_free(partial(_migrate, database))


def create_store(database: Database) -> None:
    """Makes a workspace's schema or file, with its tables. It can be repeated."""
    dialect = database.dialect
    dialect.create_store(partial(database.connect, dialect.begin_write))
    _migrate(database)


def migrate_workspace(database: Database) -> None:
    """A store that has lost its tables is refused. Empty ones would hide the loss."""
    found = sound_revision(database)
    _migrate(database)
    if found != HEAD:
        sound_revision(database)


def sound_revision(database: Database) -> str:
    """Of a workspace's store. Raises `Damaged` if that is missing, unreadable, too new, or lacks a table."""
    dialect = database.dialect
    dialect.check_store()
    with database.connect(dialect.begin_read) as connection:
        tables = set(sa.inspect(connection).get_table_names())
        revision = connection.scalar(sa.select(_VERSION.c.version_num)) if VERSION_TABLE in tables else None
    if revision is None:
        raise Damaged(f"There are no tables in {dialect.location}. Restore a backup.")
    try:
        check_known(dialect, revision)
    except DatabaseRefused as error:
        raise Damaged(str(error)) from None
    if revision == HEAD and (lost := sorted(metadata.tables.keys() - tables)):
        raise Damaged(f"The table {lost[0]} is missing from {dialect.location}. Restore a backup.")
    return str(revision)


def when_free(step: Callable[[], object]) -> None:
    """Repeats a step of the start for as long as another process holds a lock that it needs."""
    told = False
    while True:
        try:
            step()
        except Busy:
            if not told:
                detail = "Another process holds a lock, perhaps to migrate. This one goes on when it is free."
                log.warning("waiting_for_database", detail=detail)
            told = True
        else:
            return


def _migrate(database: Database) -> None:
    if not _is_current(database):
        _upgrade(database)
    _prepare_search(database)


def _prepare_search(database: Database) -> None:
    """Tried at each start, so the index appears once someone has made that possible."""
    dialect = database.dialect
    with database.connect(dialect.begin_read) as connection:
        dialect.search_is_indexed = dialect.has_search_index(connection)
    if dialect.search_is_indexed:
        return
    with database.connect(dialect.begin_write) as connection:
        try:
            dialect.lift_time_limits(connection)
            if not dialect.has_search_index(connection):
                dialect.create_search_index(connection)
            dialect.commit(connection, wake_others=False)
            dialect.search_is_indexed = True
        except sa.exc.DBAPIError as error:
            if is_busy(error):
                raise
            warn_of_slow_search(error)


def warn_of_slow_search(error: sa.exc.DBAPIError) -> None:
    detail = (
        "Search works, but with no index it reads every post. It needs the use of the extension "
        "pg_trgm on PostgreSQL, or SQLite 3.34 with FTS5. Remove the cause, and restart."
    )
    log.warning("search_is_slow", cause=_cause(error), detail=detail)


def _upgrade(database: Database) -> None:
    with database.connect(database.dialect.begin_write) as connection:
        database.dialect.lift_time_limits(connection)
        known_revision(database.dialect, connection)
        upgrade(database.dialect, connection, HEAD)
        database.dialect.commit_with_pulse(connection, wake_others=False)


def upgrade(dialect: Dialect, connection: sa.Connection, revision: str) -> None:
    """In the caller's transaction, which holds the write lock."""
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(scripts_folder()).replace("%", "%%"))
    config.attributes.update(connection=connection, version_table=VERSION_TABLE)
    try:
        with _ALEMBIC:
            command.upgrade(config, revision)
    except sa.exc.DBAPIError as error:
        if is_busy(error):
            raise
        raise DatabaseRefused(
            f"Could not migrate {dialect.location}, and left it as it was: {_cause(error)}. "
            "Taskward needs a database of its own, and the right to create tables there."
        ) from None


def require_current(database: Database) -> None:
    """For commands that must neither create a database by mistake, nor migrate one under a live server."""
    require_existing(database)
    if not _is_current(database):
        raise DatabaseRefused(
            f"{database.dialect.location} does not have this release's tables. Run `taskward serve` on it."
        )


def require_existing(database: Database) -> None:
    file = database.dialect.file
    if file is not None and not file.exists():
        raise DatabaseRefused(
            f"There is no database at {file}. Use the server's TASKWARD_HOME or TASKWARD_DATABASE_URL."
        )


def scripts_folder() -> Path:
    package = Path(str(files("taskward")))
    shipped = package / "_migrations"
    return shipped if shipped.is_dir() else package.parents[1] / "alembic"


def _is_current(database: Database) -> bool:
    with database.connect(database.dialect.begin_read) as connection:
        return known_revision(database.dialect, connection) == HEAD


def _cause(error: sa.exc.DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def known_revision(dialect: Dialect, connection: sa.Connection) -> str | None:
    """None if the database has no tables yet. One that this release must not use is refused."""
    try:
        revision = revision_of(connection)
    except sa.exc.ProgrammingError as error:
        raise DatabaseRefused(
            f"Cannot read {dialect.location}: {_cause(error)}. Use its tables' owner."
        ) from None
    if revision is not None:
        check_known(dialect, revision)
    return revision


def revision_of(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    revision: str | None = connection.scalar(sa.select(_VERSION.c.version_num))
    return revision


def set_revision(connection: sa.Connection, revision: str) -> None:
    connection.execute(_VERSION.update().values(version_num=revision))


def check_known(dialect: Dialect, revision: str) -> None:
    if revision.endswith(COPYING):
        raise DatabaseRefused(
            f"{dialect.location} is the target of a `taskward copy` that has not finished. "
            "Let it finish, or run it again. To start with an empty store instead, use a new database."
        )
    if revision not in {f"{number:04}" for number in range(1, int(HEAD) + 1)}:
        raise DatabaseRefused(
            f"{dialect.location} was written by a newer release (schema {revision}; this one knows "
            f"{HEAD}). Upgrade Taskward."
        )
