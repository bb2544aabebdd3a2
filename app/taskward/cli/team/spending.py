"""Tells of a run's cost, and of the budget or the provider that holds it up."""

import math
import shlex
from collections.abc import Iterator

from taskward.cli.attention.advice import Advice
from taskward.cli.output.formats import short_id
from taskward.reports import costs
from taskward.team import budgets
from taskward.team.status import Status
from taskward.wire import AccountWait, Run, RunState
from taskward.wire.text.readable import headline
from taskward.wire.text.wording import dollars, one_line, waiting_until

_CAUSE = 400
# A log gets a line of cost for each tenth of the budget.
_STEPS = 10


def cost_changes(earlier: Status | None, status: Status) -> Iterator[str]:
    before, after = earlier.run if earlier else None, status.run
    if before and after.budget_usd not in (None, before.budget_usd):
        paused = after.state is RunState.PAUSED and not budgets.is_reached(after)
        resume = f" Go on with `taskward run resume {short_id(after.id)}`." * paused
        yield f"The budget is now {dollars(after.budget_usd or 0)}.{resume}"
    if before and budgets.is_reached(after) and not budgets.is_reached(before):
        yield f"The budget is reached: {costs.against_budget(after)}. The agents are being stopped."
    elif before and before.usage != after.usage and _step(before) != _step(after):
        yield f"Spent so far: {costs.against_budget(after)}."


def wait_changes(earlier: Status | None, status: Status) -> Iterator[str]:
    before, after = earlier.run if earlier else None, status.run
    old, new = _by_account(before.waits if before else []), _by_account(after.waits)
    for account, waits in new.items():
        if waits[0].until and (account not in old or old[account][0].until != waits[0].until):
            who = f"{_names(after, waits)} {'waits' if len(waits) == 1 else 'wait'}"
            yield f"{who} for a usage limit {waiting_until(waits[0])}. {_cause(waits[0])}"
    for account, waits in old.items():
        if waits[0].until and account not in new and after.state is not RunState.CLOSED:
            yield f"The wait of {_names(after, waits)} is over."


def needs(status: Status) -> dict[str, Advice]:
    """By a key that stays the same while the need lasts, so that each is told once."""
    run, found = status.run, {}
    for account, waits in _by_account(run.waits).items():
        if waits[0].until is None:
            found[f"account {account}"] = Advice(
                f"The account {account} is refused, which stops {_names(run, waits)}. {_cause(waits[0])} "
                "Log in again, or add to its balance, and then run:",
                [f"taskward agent resume {shlex.quote(waits[0].agent)}"],
            )
    # Until the agents have stopped, their last calls may still be reported.
    if budgets.is_reached(run) and status.only_a_person_can_move:
        short = short_id(run.id)
        stopped = "Not every stop is confirmed." if status.open_receipts else "Its agents have stopped."
        what = f"The run has spent {costs.against_budget(run)}. {stopped} All its work is kept."
        commands = [f"taskward run budget {short} {budgets.next_step_up(run)} && taskward run resume {short}"]
        if budgets.work_is_done(status.tasks):
            what += " Its tasks are all done: raise the budget, or have it certified as it is."
            commands.append(f"taskward run complete {short}")
        found["budget"] = Advice(what, commands)
    return found


def ways_on(run: Run, *, work_is_done: bool) -> list[str]:
    """For after `up` has left a run that is at its budget."""
    short = short_id(run.id)
    lines = [
        f"Run {short} is stopped at its budget, and its work is kept.",
        f"It has spent {costs.against_budget(run)}. Raise the budget, and go on, with:",
        f"  taskward up --run {short} --budget {budgets.next_step_up(run)}",
    ]
    if work_is_done:
        lines += [
            "Its tasks are all done. If the goal needs no more, get the certificate and the report with:",
            f"  taskward run complete {short} && taskward up --run {short}",
        ]
    return lines


def _step(run: Run) -> tuple[int | None, bool]:
    """With no budget, a step is a doubling."""
    spent, unpriced = costs.spent(run), bool(run.usage and run.usage.unpriced)
    if not spent:
        return None, unpriced
    return math.floor(spent * _STEPS / run.budget_usd if run.budget_usd else math.log2(spent)), unpriced


def _by_account(waits: list[AccountWait]) -> dict[str, list[AccountWait]]:
    found: dict[str, list[AccountWait]] = {}
    for wait in waits:
        found.setdefault(wait.account, []).append(wait)
    return found


def _names(run: Run, waits: list[AccountWait]) -> str:
    return ", ".join(wait.agent.removeprefix(f"{run.team}.") for wait in waits)


def _cause(wait: AccountWait) -> str:
    return f'It was told: "{headline(one_line(wait.reason), _CAUSE)}"'
