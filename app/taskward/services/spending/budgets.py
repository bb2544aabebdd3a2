"""Stops a run or a task in the transaction that brings it to its budget."""

from collections.abc import Sequence

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.names import BUDGET
from taskward.domain.runs.run import Need, Run
from taskward.domain.spending.money import NANO, cost_of, left_of
from taskward.domain.spending.usage import BudgetChange
from taskward.domain.tasks.task import Task
from taskward.repository.identity import directory
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, tasks
from taskward.services import access
from taskward.services.runs import run_log, turns
from taskward.services.runs.runs import stop
from taskward.services.tasks import endings
from taskward.storage.transaction import Transaction
from taskward.wire import TASK_BUDGET, EventType, Intent, State, TurnState
from taskward.wire.text.wording import dollars


@writes(Action.MANAGE_RUNS)
def set_budget(tx: Transaction, caller: Caller, run_id: str, request: BudgetChange) -> wire.Run:
    before = access.load_run(tx, caller, run_id)
    before.check_open()
    run = before.changed(budget_usd=request.budget_usd)
    if run.progress.need is Need.OVER_BUDGET and not run.over_budget:
        run = run.changed(need=None, need_since=None)
    runs.swap(tx, before, run)
    run_log.announce(tx, run, EventType.RUN_BUDGET_SET, caller.name)
    hold_run_to_budget(tx, run)
    return run_log.stored(tx, run_id).view()


def hold_run_to_budget(tx: Transaction, run: Run) -> None:
    if run.closed or not run.over_budget or run.progress.need is Need.OVER_BUDGET:
        return
    with tx.acting_as_server():
        runs.swap(tx, run, run := run.changed(need=Need.OVER_BUDGET, need_since=tx.now))
        stop(tx, run, BUDGET)
        # The end of a turn announces the need.
        if not turns.end_open_turn(tx, run, TurnState.VOIDED, BUDGET, Need.OVER_BUDGET.value):
            run_log.announce(tx, run, EventType.RUN_NEEDS_ATTENTION, BUDGET)


def preload(tx: Transaction, reported: Sequence[Task]) -> None:
    """Reads at once what holding each of these tasks to its budget would read for itself."""
    agents = ((task, directory.get_agent(tx, task.status.assignee or "")) for task in reported)
    limited = [task for task, agent in agents if agent and agent.task_budget_usd is not None]
    chains.preload_earlier(tx, limited)
    if len(limited) > 1:
        endings.preload(tx, limited)


def hold_task_to_budget(tx: Transaction, task: Task) -> float | None:
    """Fails the task if it has used up its assignee's budget for one. Returns what is left of that."""
    agent = directory.get_agent(tx, task.status.assignee or "")
    if agent is None or agent.task_budget_usd is None:
        return None
    left = left_of(agent.task_budget_usd, spent := _spent_on_the_work(tx, task))
    if left == 0 and task.state is State.WORKING:
        said = (
            f"It has cost {dollars(spent / NANO)}, and `{agent.name}` may spend "
            f"{dollars(agent.task_budget_usd)} on one task. A retry gets as much again."
        )
        failed = task.moved(State.FAILED, tx.now, reason=TASK_BUDGET)
        failed = replace(failed, work=replace(failed.work, message=said, data=None))
        with tx.acting_as_server():
            endings.end(tx, task, failed, BUDGET, Intent.CANCEL, said)
    return left


def _spent_on_the_work(tx: Transaction, task: Task) -> int:
    """With the attempts that the server replaced by itself, or a stop would renew the budget."""
    spent, attempt = cost_of(task.status.spent), task
    while (link := attempt.envelope.link) and link.unasked and (before := tasks.get(tx, link.replaces)):
        spent, attempt = spent + cost_of(before.status.spent), before
    return spent
