"""One transaction, which many requests may share.

Read with `query`, and write with `stage` or `execute`. A query always sees every earlier write.

Nothing changes under a transaction that commits: it holds the one write lock, or proves on taking it that
nobody has written meanwhile. That lets it cache the rows that it has read (`row_cache`), and send many
requests' rows together (`write_buffer`).
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from taskward.domain.clock_steps import ClockStep
from taskward.domain.identity.presence import Presence
from taskward.domain.limits import Limits
from taskward.domain.runs.confinement import Acting
from taskward.storage import tables
from taskward.storage.clock import Reading, StepDetector, uptime
from taskward.storage.dialects import DatabaseClock, Dialect, Row
from taskward.storage.effects import Effects
from taskward.storage.errors import BROKEN_TRANSACTION
from taskward.storage.row_writes import RowWrite
from taskward.storage.values import json_text, micros
from taskward.storage.write_buffer import WriteBuffer
from taskward.wire.traces.spans import Sampler

R = TypeVar("R")

# Set in `Table.info` by a `RowCache`.
CACHED = "cached"
_LEDGER = sa.select(
    DatabaseClock(),
    tables.ledger.c.clock_offset,
    tables.ledger.c.clock_steps,
    sa.select(sa.func.max(tables.events.c.id)).scalar_subquery(),
    tables.ledger.c.pruned_through,
    tables.ledger.c.directory_version,
)


class Ledger(NamedTuple):
    """The clock and the counters, as the transaction found them."""

    # Until the stored times have followed a step, this is the time as if it had not happened.
    now: datetime
    head: int
    pruned_through: int
    directory_version: int
    reading: Reading
    step: ClockStep | None


class Transaction:
    def __init__(
        self,
        connection: sa.Connection,
        dialect: Dialect,
        limits: Limits,
        presence: Presence,
        shared_directory: Callable[[int], dict[Any, Any]],
        steps: StepDetector,
        *,
        writable: bool,
        sampler: Sampler | None = None,
        give_way: Callable[[], None] = lambda: None,
    ) -> None:
        self.workspace = dialect.workspace
        self._give_way = give_way
        self.dialect = dialect
        self.limits = limits
        self.presence = presence
        self.writable = writable
        self.sampler = sampler
        self.effects = Effects()
        # Only `storage` uses these two. The caches are by table, and then by `RowCache`.
        self.buffer = WriteBuffer(connection, dialect)
        self.caches: dict[str, dict[object, dict[Any, Any]]] = defaultdict(lambda: defaultdict(dict))
        # The size of the large rows in the caches, as their readers report it.
        self.cached_bytes = 0
        # On whose behalf it writes, which limits what it may write. None is the server itself.
        self.acting: Acting | None = None
        # The running request's idempotency key, with its caller.
        self.reply_key: str | None = None
        self._shared_directory = shared_directory
        self.directory_changed = False
        self._steps = steps
        self._last_steps: dict[tuple[Callable[[Transaction, str], None], str], None] = {}

    @cached_property
    def ledger(self) -> Ledger:
        connection, before = self.buffer.connection, uptime()
        clock, offset, steps, head, pruned_through, directory_version = connection.execute(_LEDGER).one()
        step = self._steps.check(reading := Reading(clock, offset, before, uptime(), steps))
        now = step.now - step.size if step else reading.now
        return Ledger(now, max(head or 0, pruned_through), pruned_through, directory_version, reading, step)

    def follow_clock_step(self, move_waits: Callable[["Transaction", ClockStep], None]) -> bool:
        """Takes the new time if the clock has stepped, and says whether it had. Call it before `now`."""
        found = self.ledger
        if found.step is None:
            return False
        self.execute(tables.ledger.update().values(clock_steps=tables.ledger.c.clock_steps + 1))
        reading = found.reading._replace(steps=found.reading.steps + 1)
        self.ledger = found._replace(now=found.step.now, reading=reading, step=None)
        move_waits(self, found.step)
        return True

    @cached_property
    def now(self) -> datetime:
        return self.ledger.now

    @cached_property
    def now_micros(self) -> int:
        return micros(self.now)

    @property
    def next_event_id(self) -> int:
        return self.ledger.head + len(self.effects.events) + 1

    @cached_property
    def directory(self) -> dict[Any, Any]:
        """A cache of what seldom changes, shared by all transactions that see this version of it."""
        return self._shared_directory(self.ledger.directory_version)

    def query(self, statement: sa.Executable, values: Mapping[str, Any] | None = None) -> Sequence[Any]:
        self.buffer.flush()
        return self.buffer.connection.execute(statement, values).all()

    def query_among(self, statement: sa.Executable, keys: Collection[str]) -> Sequence[Any]:
        """A query whose statement has an `among`."""
        return self.query(statement, {"ids": json_text(list(keys))}) if keys else ()

    def stage(self, write: RowWrite, row: Row) -> None:
        """Writes one row, together with others of its kind, before the next query or the commit."""
        self.check_write(write.verb, write.table.name)
        if CACHED in write.table.info:
            raise TypeError(f"`{write.table.name}` has a RowCache. Write its rows with `RowCache.put`.")
        self.buffer.add(write, row)

    def execute(self, statement: sa.Insert | sa.Update | sa.Delete) -> int:
        """Runs any write at once, and counts the rows that it changed."""
        assert isinstance(statement.table, sa.Table)
        self.check_write(statement.__visit_name__, statement.table.name)
        self.buffer.flush()
        self.buffer.ensure_savepoint()
        self.caches.pop(statement.table.name, None)
        return self.buffer.locked_connection.execute(statement).rowcount

    def write_nothing(self) -> None:
        """Reaches the disk and changes nothing. It takes two steps, as SQLite skips an unchanged value."""
        for step in (1, -1):
            self.execute(tables.ledger.update().values(pruned_through=tables.ledger.c.pruned_through + step))

    def store_of(self, workspace: str) -> str | None:
        """Where a workspace's schema or file is, if there is one."""
        dialect = self.dialect.for_workspace(workspace)
        return dialect.location if dialect.store_exists(self.buffer.connection) else None

    def pulses(self, workspaces: Collection[str]) -> Mapping[str, int]:
        return self.dialect.pulses(self.buffer.connection, workspaces)

    def lift_time_limits(self) -> None:
        self.dialect.lift_time_limits(self.buffer.connection)

    def check_write(self, verb: str, table: str) -> None:
        if self.acting is not None and self.acting.caller.grant is not None:
            self.acting.check_write(verb, table)
        if not self.writable:
            raise RuntimeError("This transaction does not hold the write lock.")

    @contextmanager
    def acting_as_server(self) -> Iterator[None]:
        """For writes that follow from a caller's request, but which that caller could not ask for."""
        before, self.acting = self.acting, None
        try:
            yield
        finally:
            self.acting = before

    def attempt(self, job: Callable[["Transaction"], R]) -> R:
        """Runs one request. If it raises, only its own writes are undone.

        When one attempt starts inside another, as a batch's item does, the outer one's writes so far stay.
        """
        self._give_way()
        outer, self.buffer.in_request = self.buffer.in_request, True
        self.keep_even_if_refused()
        self.buffer.send_ahead()
        try:
            return job(self)
        except BROKEN_TRANSACTION:
            raise
        except Exception:
            self.effects.undo()
            if self.buffer.undo():
                self.empty_caches()
                self.directory = {}
            raise
        finally:
            self.buffer.in_request = outer

    def keep_even_if_refused(self) -> None:
        """The running request's writes so far will be committed, even if it raises afterwards."""
        self.buffer.mark()
        self.effects.mark()

    def before_commit(self, step: Callable[["Transaction", str], None], key: str) -> None:
        """Has `step(tx, key)` called once, after the last request, even if this request is undone."""
        self._last_steps[step, key] = None

    def empty_caches(self) -> None:
        """Frees memory. It is always safe, since the staged rows are sent first."""
        self.buffer.flush()
        self.caches.clear()
        self.cached_bytes = 0

    def finish(self, on_sending: Callable[[], object]) -> None:
        """Sends all that is left to write before the commit."""
        # A step may ask for further ones.
        while self._last_steps:
            steps, self._last_steps = self._last_steps, {}
            for step, key in steps:
                step(self, key)
        for write, row in self.effects.count_rows():
            self.buffer.add(write, row)
        self.buffer.send_last(on_sending)
