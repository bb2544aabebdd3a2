"""Runs the timers that are due, a bounded batch at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

import structlog

from taskward.calls.group_commit import commit_together
from taskward.calls.timer import Timer
from taskward.domain.refusals import Unavailable
from taskward.services.maintenance import AT_ONCE
from taskward.storage import due
from taskward.storage.database import Database
from taskward.storage.transaction import Transaction

log = structlog.get_logger()

# A batch starts no more rows after this long. They are still due, so the next batch finds them.
_HOLD_SECONDS = 0.15


class Sweeper:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Rows whose timer failed. They are skipped, so that one bad row stops nothing else.
        self.passed_over: set[str] = set()
        self._unchanged: set[str] = set()

    def batch(self, choose: Callable[[Transaction], Iterable[Timer]]) -> Counter[str] | None:
        """Counts what each chosen timer did. None if nothing was due, which takes no write lock to learn."""
        with self._database.read() as tx:
            timers = {timer.name: timer for timer in choose(tx)}
            cutoffs = {name: (timer.due, tx.now - timer.age) for name, timer in timers.items()}
            found = due.find(tx, cutoffs, self.passed_over)
        if not found:
            self._unchanged.clear()
            return None
        batch = _Batch(timers, found)
        jobs = [partial(batch.at_once, name) for name in batch.subjects if name in AT_ONCE]
        steps = [partial(batch.step, name, subject) for name, subject in found]
        done: Counter[str] = Counter()
        # Whatever fails for many rows at once is tried for each alone, which finds the one at fault.
        outcomes = commit_together(self._database, [*jobs, *steps])[len(jobs) :]
        for (name, subject), outcome in zip(found, outcomes, strict=True):
            if isinstance(outcome.error, Unavailable):
                raise outcome.error
            if outcome.error is not None:
                log.error("chore_failed", chore=name, subject=subject, exc_info=outcome.error)
                self.passed_over.add(subject)
            elif outcome.value:
                done[name] += outcome.value
            elif outcome.value is not None:
                self._note_unchanged(subject)
        return done

    def finish(self, timer: Timer) -> int:
        """Runs one timer until nothing is due for it, and counts what it did."""
        total = 0
        while (done := self.batch(lambda tx: [timer])) is not None:
            total += done[timer.name]
        return total

    def try_all_again(self) -> None:
        self.passed_over.clear()

    def _note_unchanged(self, subject: str) -> None:
        """The first time, another writer got there first. A second time, the row's index column is wrong."""
        if subject in self._unchanged:
            self.passed_over.add(subject)
        self._unchanged.add(subject)


class _Batch:
    def __init__(self, timers: Mapping[str, Timer], found: Iterable[tuple[str, str]]) -> None:
        self._timers = timers
        self.subjects: dict[str, list[str]] = {}
        for name, subject in found:
            self.subjects.setdefault(name, []).append(subject)
        # Both are by transaction, because a batch that the database refuses is run again in halves.
        self._dealt_with: dict[tuple[Transaction, str], Collection[str]] = {}
        self._started: dict[Transaction, float] = {}

    def at_once(self, name: str, tx: Transaction) -> None:
        cutoff = tx.now - self._timers[name].age
        self._dealt_with[tx, name] = set(AT_ONCE[name](tx, self.subjects[name], cutoff))

    def step(self, name: str, subject: str, tx: Transaction) -> int | None:
        """How much was done for the row. None if it is left for the next batch."""
        if subject in self._dealt_with.get((tx, name), ()):
            return 1
        timer = self._timers[name]
        if subject == self.subjects[name][0]:
            # Each timer gets its first row, so that none starves. That row reads what the others share, so
            # on a slow link it would use up their time.
            began = time.monotonic()
            done = timer.step(tx, subject, tx.now - timer.age)
            self._started[tx] = self._started.get(tx, began) + time.monotonic() - began
            return done
        if time.monotonic() - self._started.setdefault(tx, time.monotonic()) > _HOLD_SECONDS:
            return None
        return timer.step(tx, subject, tx.now - timer.age)
