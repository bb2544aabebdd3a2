"""One server process's machinery. Every API calls services through it."""

import asyncio
import hmac
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from taskward.calls import authorization
from taskward.calls.service import Call
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller, token_hash
from taskward.domain.limits import MIB
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Unavailable
from taskward.engine import presence
from taskward.engine.group_read import GroupReader
from taskward.engine.memory import Memory
from taskward.engine.metrics import Metrics
from taskward.engine.rate_limit import RateLimit
from taskward.engine.readiness import Readiness
from taskward.engine.timers import Schedule, TimerThread
from taskward.engine.waiters import Waiters
from taskward.engine.watcher import Watcher
from taskward.engine.writer import Writer
from taskward.repository.identity import sightings
from taskward.storage.database import Database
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


class Runtime:
    def __init__(
        self,
        database: Database,
        *,
        admin_token: str,
        schedule: Schedule | None = None,
        rate_limit: float = 0,
        public_url: str | None = None,
        traces: "Exporter | None" = None,
    ) -> None:
        self.database = database
        self.public_url = public_url and public_url.rstrip("/")
        self._traces = traces
        database.sampler = traces.sampler if traces else None
        self.metrics = Metrics()
        self.memory = Memory()
        self.waiters = Waiters(database.presence)
        self.metrics.waiters.set_function(lambda: len(self.waiters))
        self._admin_hash = token_hash(admin_token.encode(errors="surrogateescape"))
        # Read here, so that an outage raises to the caller instead of logging a traceback from `running`.
        with database.read() as tx:
            self._first_ledger = tx.ledger
            database.presence.started(sightings.last_activity(tx), tx.now)
        self._timers = TimerThread(database, schedule or Schedule())
        self._rate_limit = RateLimit(rate_limit)
        self._callers: dict[str, Caller] = {}
        readers = max(1, database.pool_size - RESERVED_CONNECTIONS)
        self._readers = ThreadPoolExecutor(readers, "reader")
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
        self._watcher_thread = ThreadPoolExecutor(1, "watcher")
        # A database that hangs without closing its connections must not hang callers too.
        self._patience = 3 * database.dialect.lock_timeout + 5

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        watch = partial(self._read_in, self._watcher_thread)
        watcher = Watcher(watch, self.waiters, self._first_ledger, self._callers.clear, self.database.dialect)

        def announce(tx: Transaction) -> None:
            self.metrics.observe_commit(tx.effects.events, tx.effects.measures)
            version = None if tx.directory_changed else tx.ledger.directory_version
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(watcher.committed, tx.effects.events, version)
                if tx.effects.transcripts:
                    loop.call_soon_threadsafe(self.waiters.followers.announce, dict(tx.effects.transcripts))
            if self._traces and tx.effects.spans:
                self._traces.add(tx.effects.spans)

        self.database.on_commit = announce
        self.writer = Writer(self.database, self.metrics, self._patience)
        self.readiness = Readiness(self.database, self.writer)
        self._timers.start(self._first_ledger)
        stopping = threading.Event()
        recorder = threading.Thread(
            target=presence.keep_stored, args=(self.database, stopping), name="presence", daemon=True
        )
        recorder.start()
        background = [
            loop.create_task(watcher.follow()),
            loop.create_task(watcher.listen()),
        ]
        try:
            yield
        finally:
            self.waiters.close()
            stopping.set()
            for task in background:
                task.cancel()
            await asyncio.gather(
                self.writer.stop(_STOP_SECONDS),
                asyncio.to_thread(self._timers.stop, _STOP_SECONDS),
                asyncio.to_thread(recorder.join, _STOP_SECONDS),
                asyncio.wait(background, timeout=_STOP_SECONDS),
            )
            for pool in (self._readers, self._watcher_thread):
                pool.shutdown(wait=False, cancel_futures=True)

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
        return caller

    async def run(self, call: Call[R]) -> R:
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
