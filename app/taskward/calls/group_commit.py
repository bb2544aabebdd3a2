"""Group commit: many jobs in one transaction, each with an outcome of its own."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from taskward.calls import authorization
from taskward.calls.service import Call, Loader
from taskward.domain.limits import GROUP_BYTES
from taskward.domain.refusals import Unavailable
from taskward.repository.idempotency import keys
from taskward.storage.database import Database
from taskward.storage.errors import BROKEN_TRANSACTION, Overtaken
from taskward.storage.transaction import Transaction

Job = Callable[[Transaction], Any]


class Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None


UNWANTED = Outcome()


def settle(future: asyncio.Future[Any], outcome: Outcome) -> None:
    if future.done():
        return
    if outcome.error is None:
        future.set_result(outcome.value)
    else:
        future.set_exception(outcome.error)


def commit_together(
    database: Database,
    jobs: Sequence[Job],
    *,
    wanted: Callable[[Job], bool] = lambda job: True,
    latecomers: Callable[[], Sequence[Job]] = tuple,
    seconds: float | None = None,
    on_sending: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """Returns only after the commit, so even a refusal never reports what might still be rolled back.

    A job may run more than once, and only its last run counts.
    `wanted` and `latecomers` are asked after any wait for the lock, in which callers may have left or come.
    With `seconds`, the last jobs get no outcome once the others have used that time, or much memory.
    `on_sending` is called once the jobs have run, and only the database's work is left.
    """
    group = list(jobs)

    def commit(*, lock_late: bool) -> list[Outcome]:
        with database.write(lock_late=lock_late, on_sending=on_sending) as tx:
            group.extend(latecomers())
            return _attempt_each(tx, group, wanted, seconds)

    try:
        with suppress(Overtaken):
            return commit(lock_late=database.writes_alone())
        return commit(lock_late=False)
    except Unavailable as error:
        return [Outcome(error=Unavailable(*error.args)) for _ in group]
    except Exception as error:
        if len(group) == 1:
            return [Outcome(error=error)]
    # The database refused a statement that many jobs shared, and nothing was committed. Halving finds the
    # job at fault.
    half = len(group) // 2
    outcomes = commit_together(database, group[:half], wanted=wanted, seconds=seconds)
    if len(outcomes) == half:
        outcomes += commit_together(database, group[half:], wanted=wanted, seconds=seconds)
    return outcomes


def _attempt_each(
    tx: Transaction, jobs: Sequence[Job], wanted: Callable[[Job], bool], seconds: float | None
) -> list[Outcome]:
    authorization.preload(tx, [job.caller for job in jobs if isinstance(job, Call)])
    prefetch(tx, jobs)
    outcomes, started, read_ahead = [], time.monotonic(), tx.cached_bytes
    for job in jobs:
        outcomes.append(attempt(tx, job) if wanted(job) else UNWANTED)
        if seconds is not None and (
            time.monotonic() - started > seconds or tx.cached_bytes - read_ahead > GROUP_BYTES
        ):
            break
    return outcomes


def prefetch(tx: Transaction, jobs: Sequence[object]) -> None:
    """Reads at once what the calls among the jobs would each read for themselves."""
    wanted: dict[Loader, list[Any]] = defaultdict(list)
    for call in jobs:
        if isinstance(call, Call):
            for loader, keys_of in call.service.prefetch.items():
                wanted[loader] += keys_of(call.caller, *call.args, **call.kwargs)
            if (key := call.reply_key) is not None:
                wanted[keys.preload].append(key)
    for loader, its_keys in wanted.items():
        if its_keys:
            loader(tx, its_keys)


def attempt(tx: Transaction, job: Job) -> Outcome:
    try:
        return Outcome(tx.attempt(job))
    except BROKEN_TRANSACTION:
        raise
    except Exception as error:
        return Outcome(error=error)
