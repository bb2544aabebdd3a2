"""The thread that runs the timers. They are declared in `services/maintenance.py`."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

import structlog

from taskward.calls.timer import Step, Timer, When
from taskward.domain.clock_steps import ClockStep
from taskward.domain.refusals import Unavailable
from taskward.engine.sweeper import Sweeper
from taskward.repository.outbox import recipients
from taskward.services import clock_steps
from taskward.services.maintenance import TIMERS
from taskward.storage import due
from taskward.storage.clock import uptime
from taskward.storage.database import Database
from taskward.storage.transaction import Ledger, Transaction

log = structlog.get_logger()

GRACE = timedelta(seconds=10)
_TICK_SECONDS = 0.5
# A longer silence between two ticks means that the process was asleep or frozen.
_SLEPT_SECONDS = 2.5
_RETRY_SECONDS = 60


@dataclass(frozen=True)
class Schedule:
    # 0 leaves expiry to `taskward sweep`.
    sweep_seconds: float = 1
    retention: timedelta | None = None


class Grace:
    """A pause before leases lapse, after a start, sleep or outage in which none could be renewed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._outages = database.outages
        self._awake_at = (-math.inf, -math.inf)
        self._until = math.inf
        # The uptime at which a pause began, until a ledger gives it its end.
        self._began: float | None = None
        # While a workspace goes to rest, both its timers and the event loop are here.
        self._lock = threading.RLock()

    def keep_watch(self) -> None:
        """Notes that the process is awake. If it has not been, or has had an outage, a pause begins."""
        with self._lock:
            # The uptime misses the pause of a virtual machine, and the wall clock may have been set back.
            awake_at, outages = (uptime() / 1e6, time.time()), self._database.outages
            silence = max(new - old for new, old in zip(awake_at, self._awake_at, strict=True))
            if silence > _SLEPT_SECONDS or outages != self._outages:
                # Not the time of a ledger, since the process may have frozen after it read that.
                self._began = awake_at[0]
            self._awake_at, self._outages = awake_at, outages

    def is_over(self, ledger: Ledger) -> bool:
        # Not the database's time, because a step would cut the pause short or draw it out.
        offset = ledger.reading.offset / 1e6
        now = ledger.reading.after / 1e6 + offset
        with self._lock:
            self.keep_watch()
            if self._began is not None:
                self._until, self._began = self._began + offset + GRACE.total_seconds(), None
            if now >= self._until:
                self._until = -math.inf  # It stays over, whatever the time does next.
            return now >= self._until


class TimerThread:
    def __init__(self, database: Database, schedule: Schedule, timers: Iterable[Timer] = TIMERS) -> None:
        self._database = database
        self._schedule = schedule
        self.grace = Grace(database)
        self._timers = list(self._configured(timers))
        self._sweeper = Sweeper(database)
        self._swept_at = self._retried_at = -math.inf
        self._stepped = self._just_started = False
        database.on_clock_step = _follow_step
        self._stopping = threading.Event()
        # When the last whole tick began.
        self.ticked_at = -math.inf

    def started(self, ledger: Ledger) -> None:
        """Call it once, when the process has begun to serve this store."""
        self.grace.is_over(ledger)
        self._just_started = True

    def next_due(self, tx: Transaction) -> datetime | None:
        """When a timer or the outbox next has work. Timers that only tidy up don't count."""
        exact = (each for each in self._timers if not each.age and isinstance(each.due, due.EachRow))
        sweeps = self._schedule.sweep_seconds > 0
        times = [each.due.time for each in exact if sweeps or each.when is not When.SWEEPING]
        return due.earliest(tx, times, also=recipients.due_in_outbox(tx))

    def tick(self) -> Counter[str]:
        """Runs every timer that is due, and logs the counts if any did something."""
        if self._just_started:
            self._undo_missed_step()
            self._just_started = False
        started, total = time.monotonic(), Counter[str]()
        if started - self._retried_at > _RETRY_SECONDS:
            self._retried_at = started
            self._sweeper.try_all_again()
        sweeping = 0 < self._schedule.sweep_seconds <= started - self._swept_at
        choose = partial(self._choose, sweeping)
        while not self._stopping.is_set() and (done := self._sweeper.batch(choose)) is not None:
            total += done
        if self._stepped:
            # Any write follows the step first, so an empty one will do.
            with self._database.write():
                pass
        if sweeping:
            self._swept_at = started
        self.ticked_at = started
        if total:
            log.info("swept", **total)
        return total

    def _undo_missed_step(self) -> None:
        """If the clock was set back while no server ran, waits seem to begin in the future."""
        with self._database.read() as tx:
            if not clock_steps.any_wait(tx):
                return
        with self._database.write() as tx:
            clock_steps.move_waits(tx, ClockStep(tx.now))

    def _choose(self, sweeping: bool, tx: Transaction) -> list[Timer]:
        self._stepped = tx.ledger.step is not None
        in_force = {When.SWEEPING: sweeping, When.AFTER_GRACE: self.grace.is_over(tx.ledger)}
        return [timer for timer in self._timers if in_force.get(timer.when, True) and timer.only_if(tx)]

    def _configured(self, timers: Iterable[Timer]) -> Iterator[Timer]:
        for timer in timers:
            if timer.when is When.AFTER_GRACE:
                yield replace(timer, step=partial(self._after_grace, timer.step))
            elif timer.when is not When.RETENTION:
                yield timer
            elif self._schedule.retention is not None:
                yield replace(timer, age=self._schedule.retention)

    def _after_grace(self, step: Step, tx: Transaction, subject: str, cutoff: datetime) -> int:
        # Asked again under the lock, since the machine may have slept after the row was found.
        return step(tx, subject, cutoff) if self.grace.is_over(tx.ledger) else 0

    def run(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        pause = min(_TICK_SECONDS, self._schedule.sweep_seconds or _TICK_SECONDS)
        failing = False
        while not self._stopping.is_set():
            try:
                self.tick()
                self._database.return_free_space()
                failing = False
            except Exception as error:
                if not failing:
                    known = isinstance(error, Unavailable)
                    log.warning("sweep_failed", **({"cause": str(error)} if known else {"exc_info": error}))
                failing = True
            self._stopping.wait(pause)


def _follow_step(tx: Transaction, step: ClockStep) -> None:
    log.warning("clock_stepped", seconds=round(step.size.total_seconds(), 3))
    clock_steps.move_waits(tx, step)
