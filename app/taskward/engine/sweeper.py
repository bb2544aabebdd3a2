"""Runs the timers that are due, a bounded batch at a time."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import partial

import structlog

from taskward.calls.group_commit import Job, commit_together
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
        self._turns = itertools.count(1)
        self._last_turn: dict[str, int] = {}

    def batch(self, choose: Callable[[Transaction], Iterable[Timer]]) -> Counter[str] | None:
        """Counts what one of the chosen timers did. None if nothing was due, which needs no write lock."""
        with self._database.read() as tx:
            timers = {timer.name: timer for timer in choose(tx)}
            cutoffs = {name: (timer.due, tx.now - timer.age) for name, timer in timers.items()}
            found = due.find(tx, cutoffs, self.passed_over)
        if not found:
            self._unchanged.clear()
            return None
        # The timers take turns, one to a transaction, since the round trips of all would add up.
        name = min(dict(found), key=lambda each: self._last_turn.get(each, 0))
        self._last_turn[name] = next(self._turns)
        batch = _Batch(timers[name], [subject for each, subject in found if each == name])
        jobs: list[Job] = [batch.at_once, *(partial(batch.step, subject) for subject in batch.subjects)]
        done: Counter[str] = Counter()
        # Whatever fails for many rows at once is tried for each alone, which finds the one at fault.
        for subject, outcome in zip(batch.subjects, commit_together(self._database, jobs)[1:], strict=True):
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
    def __init__(self, timer: Timer, subjects: list[str]) -> None:
        self._timer, self.subjects = timer, subjects
        # Both are by transaction, because a batch may be run again, whole or in halves.
        self._dealt_with: dict[Transaction, Collection[str]] = {}
        self._started: dict[Transaction, float] = {}

    def at_once(self, tx: Transaction) -> None:
        if at_once := AT_ONCE.get(self._timer.name):
            self._dealt_with[tx] = set(at_once(tx, self.subjects, tx.now - self._timer.age))

    def step(self, subject: str, tx: Transaction) -> int | None:
        """How much was done for the row. None if it is left for the next batch."""
        if subject in self._dealt_with.get(tx, ()):
            return 1
        if tx in self._started and time.monotonic() - self._started[tx] > _HOLD_SECONDS:
            return None
        done = self._timer.step(tx, subject, tx.now - self._timer.age)
        # The first row reads what the others share, so on a slow link it would use up their time.
        self._started.setdefault(tx, time.monotonic())
        return done
