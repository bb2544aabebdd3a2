"""Wakes a coordinator that waits for decisions, once no task of its run can progress."""

from weakref import WeakKeyDictionary

from taskward.domain.names import SWEEPER
from taskward.domain.runs.run import Fact, Need, Run
from taskward.domain.tasks.task import Team
from taskward.repository.runs import runs
from taskward.repository.tasks import progress
from taskward.services.runs import run_log
from taskward.storage.transaction import Transaction
from taskward.wire import Wake

_TO_JUDGE = WeakKeyDictionary[Transaction, dict[str, None]]()


def judge_at_commit(tx: Transaction, team: Team | None) -> None:
    """It waits for the commit, since a run looks idle between a task's end and what that end frees."""
    if team is not None and team.wake is Wake.DECISIONS:
        _TO_JUDGE.setdefault(tx, {})[team.run_id] = None
        tx.before_commit(_judge_all, "")


def _judge_all(tx: Transaction, _: str) -> None:
    runs.preload(tx, run_ids := _TO_JUDGE.pop(tx))
    found = filter(None, (runs.get(tx, run_id) for run_id in run_ids))
    # The end of an open turn is judged too.
    waiting = [run for run in found if not (run.closed or run.has_news or run.progress.open_turn_id)]
    if len(waiting) > 1:
        progress.preload(tx, [run.id for run in waiting])
    for run in waiting:
        _judge(tx, run)


def _judge(tx: Transaction, run: Run) -> None:
    if run.progress.need is None and not progress.work_goes_on(tx, run.id):
        run_log.add_fact(tx, run.id, Fact.IDLE, SWEEPER)
    elif run.progress.need is Need.NO_PROGRESS and progress.work_goes_on(tx, run.id):
        runs.swap(tx, run, run.changed(need=None, need_since=None))
