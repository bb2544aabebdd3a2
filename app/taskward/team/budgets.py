"""What `up` says of a budget: at the start, and once it is reached."""

import os
from collections.abc import Iterable, Iterator

from taskward.reports import costs
from taskward.runner.spending.prices import why_cost_is_unknown
from taskward.team.file import amounts
from taskward.team.file.schema import FILE_NAME
from taskward.team.project import Project
from taskward.wire import Run, State, Task
from taskward.wire.text.wording import dollars, short_id

_HOW_TO_SET = f"To set one, give --budget USD, or put `budget` in {FILE_NAME}."


def is_reached(run: Run) -> bool:
    return run.attention_reason == "over_budget"


def work_is_done(tasks: Iterable[Task]) -> bool:
    last_attempts = [task for task in tasks if task.replaced_by is None and not task.removed_from_scope]
    return bool(last_attempts) and all(task.state is State.COMPLETED for task in last_attempts)


def next_step_up(run: Run) -> str:
    """An amount to suggest: the next multiple of the budget that leaves at least half of it to spend."""
    budget = run.budget_usd or 1
    return amounts.plain(min(amounts.MOST, budget * (round(costs.spent(run) / budget) + 1)))


def of_standing_team(budget: float | None) -> str:
    if budget is None:
        return f"Its runs have no budget, unless they are started with one. {_HOW_TO_SET}"
    return f"Each has a budget of {dollars(budget)}, unless it is started with another."


def at_start(run: Run, wanted: float | None) -> str:
    """`wanted` is what a new run would get."""
    if run.budget_usd is None:
        said = "It has no budget, so nothing bounds what it spends."
    else:
        said = f"Its budget is {dollars(run.budget_usd)}."
    if run.usage:
        said += f" It has cost {costs.in_words(run.usage)} so far."
    if wanted not in (None, run.budget_usd):
        change = f"taskward run budget {short_id(run.id)} USD"
        return f"{said} The budget in {FILE_NAME} is for new runs, and `{change}` changes this one's."
    return said if run.budget_usd else f"{said} {_HOW_TO_SET}"


def unknown_costs(project: Project) -> Iterator[str]:
    agents_by_cause: dict[str, list[str]] = {}
    for name, agent in project.team.agents.items():
        if cause := why_cost_is_unknown(project.spec_of(agent), os.environ):
            agents_by_cause.setdefault(cause, []).append(name)
    for cause, names in agents_by_cause.items():
        yield f"Cost of {', '.join(names)}: {cause}"


def refusal_to_go_on(run: Run, raised_to: float | None, tasks: Iterable[Task]) -> str:
    short = short_id(run.id)
    too_little = f", so --budget {amounts.plain(raised_to)} leaves it nothing" if raised_to else ""
    said = (
        f"Run {short} has spent {costs.against_budget(run)}{too_little}. Give it a higher budget in all, "
        f"as in `taskward up --run {short} --budget {next_step_up(run)}`."
    )
    if not raised_to:
        said += f" The one in {FILE_NAME} is for new runs."
    if is_reached(run) and work_is_done(tasks):
        said += f" Its tasks are all done, so `taskward run complete {short}` can certify it as it is."
    return said
