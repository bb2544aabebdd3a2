"""A workspace on PostgreSQL: a schema with a write lock of its own, on connections that all of them share."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, Final

import sqlalchemy as sa

from taskward.storage.dialects.postgresql import CHANNEL, SCHEMA_PREFIX, Postgresql
from taskward.storage.errors import DatabaseRefused

_CHANGED_SINCE_THE_SNAPSHOT: Final = "40001"
_NOT_ALLOWED: Final = "42501"
_HAS_SCHEMA: Final = sa.text("SELECT count(*) FROM pg_namespace WHERE nspname = :schema")


class WorkspaceSchema(Postgresql):
    """Its schema is alone on the path, so a table that it lacks is never taken from another workspace."""

    def __init__(self, default: Postgresql, name: str) -> None:
        super().__init__(default._options, default.lock_timeout)
        self._default, self._primary = default, default._primary
        self.workspace, self.home = name, str(default.home)
        # Two deployments may live in two schemas of one database, and each have a workspace of this name.
        of_home = "" if self.home == "public" else f"_{hashlib.sha256(self.home.encode()).hexdigest()[:8]}"
        self.schema = f"{SCHEMA_PREFIX}{name.replace('-', '_')}{of_home}"
        self.lock = int.from_bytes(hashlib.sha256(self.schema.encode()).digest()[:8]) >> 1
        self._use_path(f"'{self.schema}'")
        pulses, own = f"{self.home.replace('%', '%%')}.workspace_pulses", f"name = '{name}'"
        self._pulse = f"UPDATE {pulses} SET commits = commits + 1 WHERE {own}; COMMIT"
        self._lock_late = (
            f"SELECT CASE WHEN pg_try_advisory_xact_lock({self.lock})"
            f" THEN (SELECT true FROM {pulses} WHERE {own} FOR UPDATE) END"
        )

    @property
    def location(self) -> str:
        return f"the schema {self.schema} of {super().location}"

    def engine(self, **options: Any) -> sa.Engine:
        """For a copy. SQLAlchemy keeps each engine that has read the catalog, so all workspaces use one."""
        if self._default._copy_engine is None:
            self._default._copy_engine = self._default.engine(**options)
        return self._default._copy_engine

    def pool(self, **options: Any) -> sa.Engine:
        return self._default.shared_pool(**options)

    def holds_connections(self, pool: sa.Engine) -> bool:
        return False

    def close_pool(self, pool: sa.Engine) -> None:
        pass

    def store_exists(self, connection: sa.Connection) -> bool:
        return bool(connection.scalar(_HAS_SCHEMA, {"schema": self.schema}))

    def create_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        with connect() as connection:
            try:
                if not self.store_exists(connection):
                    connection.exec_driver_sql(f"CREATE SCHEMA {self.schema}")
            except sa.exc.DBAPIError as error:
                if getattr(error.orig, "sqlstate", None) != _NOT_ALLOWED:
                    raise
                raise DatabaseRefused(
                    "A workspace is a schema, and the server's role may not create one. "
                    "Run `GRANT CREATE ON DATABASE name TO role`, and ask again."
                ) from None
            self.commit(connection, wake_others=False)

    def drop_store(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        with connect() as connection:
            connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {self.schema} CASCADE")
            self.commit(connection, wake_others=False)

    def lock_unless_overtaken(self, connection: sa.Connection) -> bool:
        """Other workspaces use up transaction ids, so this asks whether its own pulse has changed."""
        try:
            return bool(connection.exec_driver_sql(self._lock_late).scalar())
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) != _CHANGED_SINCE_THE_SNAPSHOT:
                raise
            return False

    def commit_with_pulse(self, connection: sa.Connection, *, wake_others: bool) -> None:
        # Commits that notify take turns across the whole cluster, so this one does it afterwards.
        notify = f"; NOTIFY {CHANNEL}, '{self.workspace} {self._default.sender}'" if wake_others else ""
        connection.exec_driver_sql(self._pulse + notify)

    def set_up_writer(self, connection: sa.Connection) -> None:
        """A connection changes hands often, so what was learnt of it is kept."""
        driver: Any = connection.connection.driver_connection
        if "as_writer" not in connection.info:
            super().set_up_writer(connection)
            connection.info["as_writer"] = driver.prepare_threshold, self._compression
        driver.prepare_threshold, self._compression = connection.info["as_writer"]

    def may_keep_writer(self, pool: sa.Engine) -> bool:
        return isinstance(pool.pool, sa.QueuePool) and pool.pool.checkedout() < pool.pool.size()

    def put_back_writer(self, connection: sa.Connection) -> None:
        # A reader must not get a plan that was made under a write's settings.
        with suppress(sa.exc.SQLAlchemyError):
            if not connection.invalidated and not connection.closed:
                driver: Any = connection.connection.driver_connection
                driver.prepare_threshold = None
        connection.close()
