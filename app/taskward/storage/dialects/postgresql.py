"""PostgreSQL: any number of replicas, straight or through a pooler."""

import secrets
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import sqlalchemy as sa
import structlog
from sqlalchemy.dialects import postgresql

from taskward.domain.limits import BUSY_WORKSPACES, MIB
from taskward.storage.dialects.dialect import Columns, Dialect, RowsToWrite
from taskward.storage.dialects.expressions import JsonDocument
from taskward.storage.dialects.postgresql_address import Options, describe
from taskward.storage.dialects.postgresql_primary import PrimaryFinder
from taskward.storage.errors import DatabaseRefused
from taskward.storage.values import json_text
from taskward.wire.workspaces.names import DEFAULT

log = structlog.get_logger()

WRITE_LOCK: Final = int.from_bytes(b"taskward")
SCHEMA_PREFIX: Final = "taskward_ws_"
CHANNEL: Final = "taskward"
_STATEMENT_TIMEOUT_SECONDS: Final = 30
_PLAN_SECONDS: Final = 2
_LISTEN_CHECK_SECONDS: Final = 1
_READ_ONLY: Final = "25006"
# A backend that is blocked on its client in the middle of a statement obeys none of PostgreSQL's time-outs.
_END_FROZEN_HOLDER: Final = sa.text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user"
    " AND state = 'active' AND wait_event IN ('ClientWrite', 'ClientRead')"
    " AND state_change < clock_timestamp() - :patience * interval '1 millisecond'"
    " AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1"
    " AND (classid::bigint << 32) + objid::bigint = :lock)"
)
# Ids are given in order. If this transaction gets the first that its snapshot could not see, no other in the
# whole cluster has written since. The lock comes first, so that none can slip in after the comparison.
_LOCK_UNLESS_OVERTAKEN: Final = (
    f"SELECT CASE WHEN pg_try_advisory_xact_lock({WRITE_LOCK})"
    " THEN txid_current() = txid_snapshot_xmin(txid_current_snapshot()) END"
)
# The usual method takes a second for the largest result. This one takes a tenth, where the server has it.
_HAS_LZ4: Final = sa.text(
    "SELECT count(*) FROM pg_settings WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
)
# Behind a pooler, another client may have left this session with a workspace's schema on its path, or none.
_FORGET_A_STRAY_PATH: Final = (
    f"SELECT set_config('search_path', NULL, true) WHERE current_setting('search_path') ~ '{SCHEMA_PREFIX}'"
    " OR current_schema() IS NULL"
)
_PATH_AND_HOME: Final = (
    "SELECT quote_literal(current_setting('search_path')), coalesce((SELECT relnamespace::regnamespace::text"
    " FROM pg_class WHERE oid = to_regclass('taskward_version')), quote_ident(current_schema()), 'public')"
)
_LOCK_TIMED_OUT: Final = "55P03", "57014"


class Postgresql(Dialect):
    """Everything is set for one transaction at a time, so PgBouncer can pool."""

    can_lock_late = True
    # A row that goes alone costs a round trip, so a group must have room for only a few.
    long_text = 2 * MIB

    def __init__(self, options: Options, lock_timeout: float) -> None:
        super().__init__(lock_timeout)
        self._options: dict[str, Any] = options
        self._primary = PrimaryFinder(options)
        self._listen_failing = False
        self._planned_at = time.monotonic()
        self._writer_pid: int | None = None
        self._compression = ""
        self._wait = max(1, round(lock_timeout * 1000))
        # The lock of a frozen replica is released before the replicas that wait for it give up.
        self._patience = max(1000, self._wait * 4 // 5)
        self.lock = WRITE_LOCK
        # The schema of the workspace `default`, quoted. The first connection finds it.
        self.home: str | None = None
        # Tells this process's notifications from those of the others.
        self.sender = secrets.token_hex(4)
        self._shared_pool: sa.Engine | None = None
        self._copy_engine: sa.Engine | None = None

    def _use_path(self, path: str) -> None:
        """Takes a quoted `search_path`. Each transaction sets it, since a pooled session may have any."""
        self.set_path = f"SELECT set_config('search_path', {path.replace('%', '%%')}, true);"
        limits = (
            f"SET LOCAL statement_timeout = {max(self._wait, _STATEMENT_TIMEOUT_SECONDS * 1000)};"
            f"SET LOCAL lock_timeout = {self._wait}; SET LOCAL jit = off; {self.set_path}"
        )
        self._begin_read = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {limits}"
        for_writes = (
            f"{limits} SET LOCAL idle_in_transaction_session_timeout = {self._patience};"
            # Every write finds its rows by an index, also while the statistics say the tables are small.
            "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off;"
            "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL enable_sort = off;"
            "SELECT set_config('synchronous_commit', 'on', true)"
            " WHERE current_setting('synchronous_commit') = 'off';"
        )
        self._begin_write = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; {for_writes} SELECT pg_advisory_xact_lock({self.lock})"
        )
        self._begin_unlocked = f"BEGIN ISOLATION LEVEL REPEATABLE READ; {for_writes}"

    @property
    def location(self) -> str:
        return describe(self._options)

    def engine(self, **options: Any) -> sa.Engine:
        import psycopg  # Not at the top: a SQLite server has no use for its start-up time and memory.

        engine = sa.create_engine("postgresql+psycopg://", use_native_hstore=False, **options)

        @sa.event.listens_for(engine, "do_connect")
        def _connect(dialect: Any, record: Any, arguments: Any, named: dict[str, Any]) -> Any:
            try:
                return self._primary.connect(prepare_threshold=None, **named)
            except (psycopg.ProgrammingError, UnicodeError) as error:
                raise DatabaseRefused(f"Cannot connect to {self.location}: {error}.") from None

        @sa.event.listens_for(engine, "handle_error")
        def _give_up_connections(context: Any) -> None:
            # The primary may be elsewhere by now, and only a new connection can find it.
            if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
                context.is_disconnect = True
            self.disconnects += context.is_disconnect

        @sa.event.listens_for(engine, "connect")
        def _check(connection: Any, record: Any) -> None:
            if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
                raise DatabaseRefused(f"{self.location} is encoded as {encoding}. Create it with UTF8.")
            # Behind PgBouncer, notifications stray onto pooled connections, and would pile up unread.
            connection.add_notify_handler(lambda notification: None)
            if self.home is None:
                with connection.transaction(force_rollback=True):
                    connection.execute(_FORGET_A_STRAY_PATH)
                    path, home = connection.execute(_PATH_AND_HOME).fetchone()
                self._use_path(path)
                self.home = home

        @sa.event.listens_for(engine, "checkin")
        def _keep_only_if_writable(connection: Any, record: Any) -> None:
            # Otherwise reads could stay with an old primary after the writes have found the new one.
            if connection is not None and _is_read_only(connection):
                record.invalidate()

        return engine

    def shared_pool(self, *, pool_size: int, **options: Any) -> sa.Engine:
        """The one pool of all the other workspaces. It grows only while several are busy at once."""
        if self._shared_pool is None:
            options["max_overflow"] = (BUSY_WORKSPACES - 1) * pool_size
            self._shared_pool = self.engine(pool_size=pool_size, **options)
        return self._shared_pool

    def close_pool(self, pool: sa.Engine) -> None:
        for each in filter(None, (pool, self._shared_pool)):
            each.dispose()

    def for_workspace(self, name: str) -> Dialect:
        from taskward.storage.dialects.postgresql_workspace import WorkspaceSchema

        return WorkspaceSchema(self, name)

    def store_exists(self, connection: sa.Connection) -> bool:
        return True

    def pulses(self, connection: sa.Connection, names: Collection[str]) -> Mapping[str, int]:
        rows = connection.exec_driver_sql("SELECT name, commits FROM workspace_pulses")
        return {row.name: row.commits for row in rows}

    def begin_read(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(self._begin_read)

    def begin_write(self, connection: sa.Connection) -> None:
        try:
            self._begin(connection, self._begin_write)
        except sa.exc.DBAPIError as error:
            if getattr(error.orig, "sqlstate", None) not in _LOCK_TIMED_OUT or not self._end_frozen_holder(
                connection
            ):
                raise
            connection.exec_driver_sql(self._begin_write)

    def begin_unlocked(self, connection: sa.Connection) -> None:
        self._begin(connection, self._begin_unlocked)

    def lock_unless_overtaken(self, connection: sa.Connection) -> bool:
        return bool(connection.exec_driver_sql(_LOCK_UNLESS_OVERTAKEN).scalar())

    def _begin(self, connection: sa.Connection, statements: str) -> None:
        # A plan that was made while a table was small may be wrong for it now.
        if (now := time.monotonic()) - self._planned_at > _PLAN_SECONDS:
            self._planned_at, statements = now, f"{statements}; DISCARD PLANS"
        connection.exec_driver_sql(statements + self._compression)

    def _end_frozen_holder(self, connection: sa.Connection) -> bool:
        """Says whether there was one. Its transaction, of which no caller has heard, is rolled back."""
        connection.exec_driver_sql("ROLLBACK")
        try:
            ended = bool(
                connection.scalar(_END_FROZEN_HOLDER, {"patience": self._patience, "lock": self.lock})
            )
        except sa.exc.ProgrammingError:
            # This role is denied the function, or the views.
            return False
        if ended:
            log.warning("frozen_writer_ended", detail="A process had stopped while it held the write lock.")
        return ended

    def set_up_writer(self, connection: sa.Connection) -> None:
        """Turns on prepared statements, unless there is a pooler, which reports a process id of its own."""
        driver: Any = connection.connection.driver_connection
        if connection.scalar(sa.select(sa.func.pg_backend_pid())) == driver.info.backend_pid:
            driver.prepare_threshold = 2
            self._writer_pid = driver.info.backend_pid
        self._compression = (
            "; SET LOCAL default_toast_compression = lz4" if connection.scalar(_HAS_LZ4) else ""
        )

    def lift_time_limits(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(
            "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"
        )

    def commit(self, connection: sa.Connection, *, wake_others: bool) -> None:
        connection.exec_driver_sql(f"NOTIFY {CHANNEL}; COMMIT" if wake_others else "COMMIT")

    def insert(self, table: sa.Table) -> Any:
        return postgresql.insert(table)

    def row_columns(self, columns: Sequence[sa.Column[Any]], parameter: str) -> Columns:
        # JSON columns travel as strings inside the JSON of the rows, so content is never parsed.
        def carried(column: sa.Column[Any]) -> Any:
            return sa.Text if isinstance(column.type, JsonDocument | sa.Text) else column.type

        rows = (
            sa.func.json_to_recordset(sa.cast(sa.bindparam(parameter, type_=sa.Text), JsonDocument))
            .table_valued(*(sa.column(column.name, carried(column)) for column in columns))
            .render_derived("row_set", with_types=True)
        )
        return {
            column.name: sa.cast(rows.c[column.name], JsonDocument)
            if isinstance(column.type, JsonDocument)
            else rows.c[column.name]
            for column in columns
        }

    def write_rows(self, connection: sa.Connection, writes: Sequence[RowsToWrite]) -> Sequence[int]:
        writes_in_order = sorted(writes, key=lambda write: write[1])
        together = _together(tuple(statement for statement, _, _ in writes_in_order), connection.dialect)
        counts = connection.exec_driver_sql(
            together, {name: json_text(rows) for _, name, rows in writes}
        ).one()
        by_name = {write[1]: count for write, count in zip(writes_in_order, counts, strict=True)}
        return [by_name[name] for _, name, _ in writes]

    def has_search_index(self, connection: sa.Connection) -> bool:
        on_our_table = "indexrelid = to_regclass('search_index') AND indrelid = to_regclass('search')"
        return bool(
            connection.exec_driver_sql(f"SELECT count(*) FROM pg_index WHERE {on_our_table}").scalar()
        )

    def create_search_index(self, connection: sa.Connection) -> None:
        # Never in a workspace's schema, whose loss would take every other's index with it.
        connection.exec_driver_sql(
            f"CREATE EXTENSION IF NOT EXISTS pg_trgm SCHEMA {self.home}",
            execution_options={"no_parameters": True},
        )
        # An extension that was there already may be in a schema that is not on the search path.
        schema = connection.exec_driver_sql(
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"
        ).scalar_one()
        # Every search reads the whole pending list, so that is kept short.
        connection.exec_driver_sql(
            f"CREATE INDEX search_index ON search USING gin (text {schema}.gin_trgm_ops)"
            " WITH (gin_pending_list_limit = 256)",
            execution_options={"no_parameters": True},
        )

    async def listen_for_commits(self) -> AsyncIterator[str]:
        """Ends when the other connections are given up, so that it follows them to a new primary."""
        import psycopg

        disconnects, options = self.disconnects, self._primary.chosen or self._options
        try:
            async with await psycopg.AsyncConnection.connect(autocommit=True, **options) as connection:
                await connection.execute(f"LISTEN {CHANNEL}")
                self._listen_failing = False
                while disconnects == self.disconnects and not _is_read_only(connection):
                    async for notification in connection.notifies(timeout=_LISTEN_CHECK_SECONDS):
                        workspace, _, sender = notification.payload.partition(" ")
                        if notification.pid != self._writer_pid and sender != self.sender:
                            yield workspace or DEFAULT
        except psycopg.Error as error:
            if not self._listen_failing:
                detail = "Until it is back, other replicas' commits are noticed a little later."
                log.warning("listen_failed", cause=str(error).partition("\n")[0], detail=detail)
            self._listen_failing = True


def _is_read_only(connection: Any) -> bool:
    """As the server last reported it, which PostgreSQL 14 and later do."""
    return (
        not connection.closed
        and connection.pgconn.parameter_status(b"default_transaction_read_only") == b"on"
    )


@lru_cache(maxsize=256)
def _together(statements: tuple[sa.Insert | sa.Update, ...], dialect: sa.Dialect) -> str:
    """One round trip for them all, since the write lock is held meanwhile."""
    written = (statement.returning(sa.literal_column("1")).cte() for statement in statements)
    counts = (sa.select(sa.func.count()).select_from(each).scalar_subquery() for each in written)
    return str(sa.select(*counts).compile(dialect=dialect))
