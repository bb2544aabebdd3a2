"""Recording what model calls cost, and reading the sums."""

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.identity.authority import Action, coordinator_forbidden
from taskward.domain.identity.caller import Caller, TaskGrant
from taskward.domain.refusals import Refusal
from taskward.domain.spending.money import NANO, Tally, cost_of, left_of
from taskward.domain.spending.usage import ModelCall, TaskModelCall, UsageQuery, check_has_held
from taskward.repository.runs import runs
from taskward.repository.spending import model_calls
from taskward.repository.tasks import tasks
from taskward.services import access
from taskward.services.runs import run_log, turns
from taskward.services.spending import budgets
from taskward.storage.transaction import Transaction
from taskward.wire import Code


def _preload_for_tasks(tx: Transaction, calls: list[tuple[str, str]]) -> None:
    tasks.preload_light(tx, task_ids := [task_id for task_id, _ in calls])
    model_calls.preload(tx, calls)
    budgets.preload(tx, tasks.already_read(tx, task_ids))


def _preload_for_turns(tx: Transaction, calls: list[tuple[str, str]]) -> None:
    runs.preload_turns(tx, [turn_id for turn_id, _ in calls])
    model_calls.preload(tx, calls)


# The call's own key makes a repeat harmless, and a kept reply would give a stale budget.
@writes(
    Action.REPORT_USAGE,
    prefetch={_preload_for_tasks: lambda caller, task_id, call: [(task_id, call.key)]},
    remember=lambda spent: None,
)
def report_for_task(tx: Transaction, caller: Caller, task_id: str, call: TaskModelCall) -> wire.Spent:
    if caller.turn:
        raise coordinator_forbidden("report a task's cost")
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    check_has_held(caller, task, call.fence)
    run_id = task.envelope.run_id
    if counted := model_calls.add(tx, task.id, run_id, caller.name, call):
        before, task = task, task.marked(spent=call.tally().added_to(task.status.spent))
        tasks.swap(tx, before, task)
    # The task comes first, or the run's stop would replace one that has used up its own budget.
    task_left = budgets.hold_task_to_budget(tx, task)
    run_left = _add_to_run(tx, run_id, call if counted else None)
    return wire.Spent(counted, (task.status.spent or Tally()).view(), run_left, task_left)


@writes(
    Action.REPORT_USAGE,
    prefetch={_preload_for_turns: lambda caller, run_id, turn_id, call: [(turn_id, call.key)]},
    remember=lambda spent: None,
)
def report_for_turn(
    tx: Transaction, caller: Caller, run_id: str, turn_id: str, call: ModelCall
) -> wire.Spent:
    if isinstance(caller.grant, TaskGrant) or (caller.turn and caller.turn.turn_id != turn_id):
        raise Refusal(Code.FORBIDDEN, "A task's or a turn's token reports its own cost alone.")
    turn = turns.load_own(tx, caller, run_id, turn_id)
    if counted := model_calls.add(tx, turn.id, run_id, caller.name, call):
        spent = call.tally().added_to(turn.spent)
        before, turn = turn, replace(turn, spent=spent).changed(usage=spent.view())
        runs.swap_turn(tx, before, turn)
    run_left = _add_to_run(tx, run_id, call if counted else None)
    return wire.Spent(counted, (turn.spent or Tally()).view(), run_left, None)


@reads(Action.READ_USAGE)
def sum_usage(tx: Transaction, caller: Caller, query: UsageQuery) -> wire.Page[wire.UsageTotal]:
    only_of = None if caller.reads_everything else caller.name
    found = model_calls.totals(tx, query, only_of, cursors.name(query.cursor))
    return cursors.page_by_name(found, query.limit, lambda total: total.key)


def _add_to_run(tx: Transaction, run_id: str | None, call: ModelCall | None) -> float | None:
    """Returns what is left of the run's budget."""
    if call is not None:
        _measure(tx, call.tally())
    if run_id is None:
        return None
    run = run_log.stored(tx, run_id)
    if call is not None:
        before, run = run, run.changed(spent=call.tally().added_to(run.progress.spent))
        runs.swap(tx, before, run)
        budgets.hold_run_to_budget(tx, run)
    return left_of(run.progress.budget_usd, cost_of(run.progress.spent))


def _measure(tx: Transaction, tally: Tally) -> None:
    tx.effects.measure("model_calls", "unpriced" if tally.unpriced else "priced")
    tx.effects.measure("cost_usd", tally.cost / NANO)
    for name in ("input_tokens", "cached_tokens", "output_tokens"):
        tx.effects.measure(name, getattr(tally, name))
