"""Says what has happened in a run between two looks at it."""

from collections.abc import Iterator

from taskward.cli.output.formats import short_id
from taskward.reports import costs
from taskward.team import budgets
from taskward.team.status import Status
from taskward.wire import (
    DEFERRED,
    TASK_BUDGET,
    Attention,
    AttentionReason,
    Run,
    RunState,
    State,
    Task,
    Turn,
    TurnState,
)
from taskward.wire.text.readable import excerpt, headline

_SUBJECT = 70
_CAUSE = 400


def changes(before: Status | None, after: Status) -> Iterator[str]:
    """The first look at a run tells only what is under way."""
    run = after.run
    turns = {turn.id: turn.state for turn in before.turns} if before else {}
    tasks = {task.id: task for task in before.tasks} if before else {}
    for turn in after.turns:
        if turns.get(turn.id) != turn.state and (before or turn.state is TurnState.OPEN):
            yield from _turn(run, turn, is_new=turn.id not in turns)
    for task in after.tasks:
        old = tasks.get(task.id)
        if old is None and before and task.attempt == 1:
            waits = ", after others" if task.depends_on else ""
            yield f"{agent(run, task.originator)} gave {agent(run, task.assignee)} {named(task)}{waits}."
        moved = (old is None or _stage(old) != _stage(task)) and (before or task.state is State.WORKING)
        if moved and task.state is State.WORKING:
            yield from _task(after, task)
        if before:
            for each in after.fix_rounds.get(task.id, [])[len(before.fix_rounds.get(task.id, [])) :]:
                yield f"{named(task)} goes back to {agent(run, task.assignee)}, for {each}. {each.cause}"
        if moved and task.state is not State.WORKING:
            yield from _task(after, task)
    if (
        before
        and before.run.state != run.state
        and run.state is not RunState.CLOSED
        and not budgets.is_reached(run)
    ):
        yield "The run was paused." if run.state is RunState.PAUSED else "The run goes on."


def needs_gone(before: Status | None, after: Status) -> list[Attention]:
    if before is None or after.run.state is RunState.CLOSED:
        return []
    # The item of an agent that goes on failing is replaced by one that names the next failure.
    failing = {
        (item.reason, item.agent) for item in after.attention if item.reason is AttentionReason.AGENT_FAILING
    }
    return [
        item
        for item in before.attention
        if item not in after.attention and (item.reason, item.agent) not in failing
    ]


def agent(run: Run, name: str | None) -> str:
    return name.removeprefix(f"{run.team}.") if name else "anyone"


def subject(task: Task) -> str:
    return headline(task.subject or task.body or "", _SUBJECT)


def named(task: Task) -> str:
    return f'"{subject(task)}" ({short_id(task.id)})'


def _stage(task: Task) -> tuple[State, bool]:
    return task.state, task.awaiting_pickup


def _turn(run: Run, turn: Turn, *, is_new: bool) -> Iterator[str]:
    name = agent(run, run.coordinator)
    if is_new:
        yield f"{name} began turn {turn.number}."
    if turn.state in (TurnState.FAILED, TurnState.LAPSED):
        yield f"Turn {turn.number} of {name} {turn.state}. {excerpt(turn.reason or '', _CAUSE)}"
    elif turn.reason == DEFERRED:
        yield f"Turn {turn.number} of {name} is deferred."


def _task(status: Status, task: Task) -> Iterator[str]:
    who, what = agent(status.run, task.assignee), named(task)
    usage = costs.of_chain(task, status.tasks)
    cost = f" It has cost {costs.in_words(usage)}." if usage else ""
    match task.state:
        case State.SUBMITTED:
            pass
        case State.WORKING if task.awaiting_pickup:
            yield f"{who} has an answer on {what}."
        case State.WORKING:
            attempt = task.attempt - task.stops
            yield f"{who} works on {what}{f', attempt {attempt}' if attempt > 1 else ''}."
        case State.INPUT_REQUIRED:
            yield f"{who} asks on {what}: {headline(task.message or '', _CAUSE)}"
        case State.COMPLETED if task.landing:
            yield f"{who} landed {what} as {task.landing.commit[:10]}.{cost}"
        case State.COMPLETED:
            yield f"{who} completed {what}{', with no change' if task.unchanged else ''}.{cost}"
        case State.FAILED if task.reason == TASK_BUDGET:
            yield f"{who} failed {what}, at its task budget. {excerpt(task.message or '', _CAUSE)}"
        case State.FAILED:
            again = " It is tried again." if task.replaced_by else ""
            # If the server ended it, its message is only the last note.
            yield f"{who} failed {what}.{again}{cost} {excerpt(task.reason or task.message or '', _CAUSE)}"
        case State.CANCELED if task.reason == DEFERRED:
            until = next((each.not_before for each in status.tasks if each.id == task.replaced_by), None)
            when = f" until {until.astimezone():%a %H:%M}" if until else ""
            yield f"{what} is deferred{when}, which uses up no attempt."
        case State.CANCELED if task.replaced_by and budgets.is_reached(status.run):
            yield f"{what} is stopped, and keeps its files.{cost}"
        case _:
            yield f"{what} is {task.state}{', and replaced' if task.replaced_by else ''}."
