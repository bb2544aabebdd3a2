"""One workspace's machinery in one server process. Every API calls services through it."""

import asyncio
import hmac
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from taskward.calls import authorization
from taskward.calls.service import Call
from taskward.domain.events import RoutedEvent
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller, token_hash
from taskward.domain.limits import BUSY_WORKSPACES, LIGHT_BYTES, MIB
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Unavailable
from taskward.engine.chores import Chores
from taskward.engine.group_read import GroupReader
from taskward.engine.memory import Memory
from taskward.engine.metrics import Metrics
from taskward.engine.rate_limit import RateLimit
from taskward.engine.readiness import Readiness
from taskward.engine.timers import Schedule
from taskward.engine.waiters import Waiters
from taskward.engine.watcher import Watcher
from taskward.engine.workspaces.pace import Pace
from taskward.engine.workspaces.right_of_way import Crossing, Lane
from taskward.engine.writer import Writer
from taskward.repository.identity import sightings
from taskward.storage.database import Database
from taskward.storage.dialects import Dialect
from taskward.storage.paging import Oversized, allowance
from taskward.storage.transaction import Transaction
from taskward.wire import Kind

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

R = TypeVar("R")

# Connections that readers leave free, for the writer, the timers and the watcher.
RESERVED_CONNECTIONS = 3
# Not every list knows the size of its items beforehand, so few long pages of one kind are read at once.
_LONG_PAGE, _LONG_PAGES_AT_ONCE = 100, 2
_STOP_SECONDS = 1
_TOO_SLOW = "too slow"
_ADMIN = Caller(ADMIN, Kind.OPERATOR)


class Commons(NamedTuple):
    """What `default` lends to the other workspaces of its process."""

    memory: Memory
    crossing: Crossing
    threads: ThreadPoolExecutor
    # It counts the disconnects of all their connections.
    dialect: Dialect


class Runtime:
    def __init__(
        self,
        database: Database,
        *,
        admin_token: str | None,
        schedule: Schedule | None = None,
        rate_limit: float = 0,
        public_url: str | None = None,
        traces: "Exporter | None" = None,
        commons: Commons | None = None,
    ) -> None:
        """It serves `default`. Only `for_workspace` gives `commons`, and no admin token."""
        readers = max(1, database.pool_size - RESERVED_CONNECTIONS)
        self.database = database
        self.workspace = database.dialect.workspace
        self._is_guest = commons is not None
        self.commons = commons or Commons(
            Memory(),
            Crossing(),
            ThreadPoolExecutor(BUSY_WORKSPACES * database.pool_size, "guest"),
            database.dialect,
        )
        self.pace = Pace()
        self._lane = Lane(self.commons.crossing)
        database.give_way = self._lane.give_way
        # Called when agents, tokens, queues, teams or workspaces have changed, in any process.
        self.on_directory_change: Callable[[], None] = lambda: None
        # Called with the name of another workspace in which another process has committed.
        self.on_commit_elsewhere: Callable[[str], None] = lambda workspace: None
        self.public_url = public_url and public_url.rstrip("/")
        self._traces = traces
        database.sampler = traces.sampler if traces else None
        self.metrics = Metrics(of_process=not self._is_guest)
        self.memory = self.commons.memory
        self.waiters = Waiters(database.presence)
        self.metrics.waiters.set_function(lambda: len(self.waiters))
        self._admin_hash = token_hash(admin_token.encode(errors="surrogateescape")) if admin_token else ""
        # Read here, so that an outage raises to the caller instead of logging a traceback from `running`.
        with database.read() as tx:
            self._first_ledger = tx.ledger
            database.presence.started(sightings.last_activity(tx), tx.now)
        self.schedule = schedule or Schedule()
        self.chores = Chores(database, self.schedule)
        self._rate_limit = RateLimit(rate_limit)
        self._callers: dict[str, Caller] = {}
        self._readers = commons.threads if commons else ThreadPoolExecutor(readers, "reader")
        # A turn lasts until the loop has the result, so results don't pile up while the loop is busy.
        self._read_turns = asyncio.Semaphore(readers)
        # One kind of list, such as a slow search, must not take every reader.
        self._page_turns: dict[tuple[object, bool], asyncio.Semaphore] = {}
        self._pages_at_once = max(1, readers - 1)
        # The bytes that a read may fetch at once, and how many such reads run at a time.
        self._lanes: list[tuple[int | None, AbstractAsyncContextManager[None]]] = [
            (MIB, nullcontext()),
            (5 * MIB, asyncio.Semaphore(2)),
            (None, asyncio.Semaphore(1)),
        ]
        self._group_reader = GroupReader(database, self._readers)
        self._watcher_thread = commons.threads if commons else ThreadPoolExecutor(1, "watcher")
        # A database that hangs without closing its connections must not hang callers too.
        self._patience = 3 * database.dialect.lock_timeout + 5

    def for_workspace(self, database: Database, schedule: Schedule) -> "Runtime":
        return Runtime(
            database,
            admin_token=None,
            schedule=schedule,
            rate_limit=self._rate_limit.per_second,
            public_url=self.public_url,
            traces=self._traces,
            commons=self.commons,
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        watch = partial(self._read_in, self._watcher_thread)
        watcher = self.watcher = Watcher(
            watch, self.waiters, self._first_ledger, self._directory_changed, self.commons.dialect
        )

        def committed(events: Sequence[RoutedEvent], version: int | None) -> None:
            self.pace.stir()
            watcher.committed(events, version)

        def heard(workspace: str) -> None:
            if workspace == self.workspace:
                watcher.hear_of_commit()
            else:
                self.on_commit_elsewhere(workspace)

        def announce(tx: Transaction) -> None:
            self.metrics.observe_commit(tx.effects.events, tx.effects.measures)
            version = None if tx.directory_changed else tx.ledger.directory_version
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(committed, tx.effects.events, version)
                if tx.effects.transcripts:
                    loop.call_soon_threadsafe(self.waiters.followers.announce, dict(tx.effects.transcripts))
            if self._traces and tx.effects.spans:
                self._traces.add(tx.effects.spans)

        self.database.on_commit = announce
        self.writer = Writer(self.database, self.metrics, self._patience)
        self.readiness = Readiness(self.database, self.writer)
        self.chores.timers.started(self._first_ledger)
        self.chores.start()
        background = [loop.create_task(watcher.follow(self.pace))]
        if not self._is_guest:
            background.append(loop.create_task(watcher.listen(heard)))
        try:
            yield
        finally:
            self.waiters.close()
            for task in background:
                task.cancel()
            ending = [*background, stopping := loop.create_task(self.chores.stop())]
            await asyncio.gather(self.writer.stop(_STOP_SECONDS), asyncio.wait(ending, timeout=_STOP_SECONDS))
            stopping.cancel()
            if not self._is_guest:
                for pool in (self._readers, self._watcher_thread, self.commons.threads):
                    pool.shutdown(wait=False, cancel_futures=True)

    def _directory_changed(self) -> None:
        self._callers.clear()
        self.on_directory_change()

    async def authenticate(self, token: bytes, action: Action | None) -> Caller:
        """Names a token's identity, and counts the request against its limit.

        A turn's token is let in only for an action on its allowlist. A door that names none keeps it out.
        """
        return await self.identify(token_hash(token), action)

    async def identify(self, digest: str, action: Action | None) -> Caller:
        """Like `authenticate`, for a browser session, which has only the token's hash."""
        caller = _ADMIN if hmac.compare_digest(digest, self._admin_hash) else self._callers.get(digest)
        if caller is None:
            caller = await self.read(partial(authorization.identify, digest=digest, action=action))
            if caller.grant is None:
                self._callers[digest] = caller
        self._rate_limit.admit(caller.name)
        await self._lane.take_turn()
        return caller

    async def run(self, call: Call[R]) -> R:
        return await self._lane.cross(partial(self._run, call), call.count + call.size // LIGHT_BYTES)

    async def _run(self, call: Call[R]) -> R:
        if not call.writes:
            return await self.read(call)
        committed = self.writer.submit(call, call.size, call.count)
        if self.waiters and (offer := call.offer):
            self.waiters.enqueue_waiting_claim(offer)
        return await committed

    async def read(self, job: Callable[[Transaction], R]) -> R:
        # Those ahead give up sooner, so the wait for a turn needs no time limit of its own.
        deadline = asyncio.get_running_loop().time() + self._patience
        async with self._page_turn(job):
            return await self._read_in_a_lane(job, deadline)

    async def read_with_others(self, call: Call[R]) -> R:
        """A small read shares its snapshot with those of other requests which the same commit woke."""
        with suppress(Oversized):
            return await self._in_time(self._group_reader.submit(call))
        return await self.read(call)

    async def write(self, job: Callable[[Transaction], R], size: int = 0) -> R:
        return await self.writer.submit(job, size)

    def _page_turn(self, job: object) -> AbstractAsyncContextManager[None]:
        if isinstance(job, Call):
            for each in job.args:
                if isinstance(each, PageRequest):
                    kind = (job.service, is_long := each.limit > _LONG_PAGE)
                    if kind not in self._page_turns:
                        at_once = _LONG_PAGES_AT_ONCE if is_long else self._pages_at_once
                        self._page_turns[kind] = asyncio.Semaphore(at_once)
                    return self._page_turns[kind]
        return nullcontext()

    async def _read_in_a_lane(self, job: Callable[[Transaction], R], deadline: float) -> R:
        """A read stops before it fetches more than its lane allows, and starts again in one that has room."""
        size = 0
        while True:
            most, turns = next(lane for lane in self._lanes if lane[0] is None or size <= lane[0])
            try:
                async with turns, self._read_turns:
                    return await self._read_in(self._readers, job, deadline, most)
            except Oversized as oversized:
                size = oversized.size

    async def _read_in(
        self,
        pool: ThreadPoolExecutor,
        job: Callable[[Transaction], R],
        deadline: float | None = None,
        most: int | None = None,
    ) -> R:
        return await self._in_time(
            asyncio.get_running_loop().run_in_executor(pool, self._read_now, job, most), deadline
        )

    def _read_now(self, job: Callable[[Transaction], R], most: int | None) -> R:
        allowance.set(most)
        with self.database.read() as tx:
            return job(tx)

    async def _in_time(self, outcome: asyncio.Future[R], deadline: float | None = None) -> R:
        loop = outcome.get_loop()
        timer = loop.call_at(deadline or loop.time() + self._patience, self._give_up, outcome)
        try:
            return await outcome
        except asyncio.CancelledError as cancelled:
            if cancelled.args == (_TOO_SLOW,):
                raise Unavailable("the database did not answer in time") from None
            raise
        finally:
            timer.cancel()

    def _give_up(self, outcome: asyncio.Future[R]) -> None:
        self.database.outages += 1
        outcome.cancel(_TOO_SLOW)
