"""The `schedule add` command."""

import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from taskward.cli.input import text_files
from taskward.cli.input.options import (
    AcceptLateRelease,
    Body,
    BodyFile,
    Context,
    Input,
    InQueue,
    MaxAttempts,
    Metadata,
    RequiresPlan,
    TaskPriority,
    amount,
    duration,
)
from taskward.cli.input.values import at_most_one, parse_json, read_body
from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.schedules import timing, views
from taskward.cli.schedules.commands import warn_if_unserved
from taskward.cli.session.connection import Connection
from taskward.client import Client
from taskward.client.errors import InvalidRequest, NotFound, UnknownRecipient
from taskward.wire import CatchUp, Overlap, Schedule
from taskward.wire.text import schedules as words
from taskward.wire.text.wording import dollars

_EXAMPLE = """taskward schedule add nightly --cron '0 2 * * *' "Update the dependencies\""""
# The server's refusals name the fields of its API.
_FLAGS = {
    "name": "NAME",
    "cron": "--cron",
    "timezone": "--timezone",
    "everySeconds": "--every",
    "task.to": "--to",
    "task.ttlSeconds": "--ttl",
    "team": "--team",
    "run.goal": "GOAL",
}


def add(
    connection: Connection,
    name: Annotated[str, typer.Argument(metavar="NAME", help="One word for it, such as nightly.")],
    text: Annotated[
        str | None, typer.Argument(metavar="GOAL", help="What to deliver; with --to, the task's subject.")
    ] = None,
    left_over: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    cron: Annotated[
        str | None, typer.Option(metavar="LINE", help="In quotes: '0 2 * * *' is every night at two.")
    ] = None,
    timezone: Annotated[
        str | None, typer.Option(metavar="ZONE", help="Such as Europe/Paris; by default this machine's.")
    ] = None,
    every: Annotated[
        str | None, typer.Option(metavar="TIME", help="Or this often, from now, such as 6h.")
    ] = None,
    overlap: Annotated[
        Overlap | None,
        typer.Option(case_sensitive=False, help="While the last slot's work goes on; skip by default."),
    ] = None,
    catch_up: Annotated[
        CatchUp | None,
        typer.Option(case_sensitive=False, help="Which slots fire after downtime; latest by default."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace a schedule of that name.")] = False,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="If not this folder's team.")] = None,
    goal_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the goal from a file; - is standard input.")
    ] = None,
    budget: Annotated[float | None, amount("--budget", "For each run, if not the team's.")] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Send a task to this agent, or '*', and start no run.")
    ] = None,
    body: Body = None,
    body_file: BodyFile = None,
    input: Input = None,
    metadata: Metadata = None,
    queue: InQueue = None,
    priority: TaskPriority = None,
    context: Context = None,
    ttl: Annotated[float | None, duration("--ttl", "Expire each task after this long.")] = None,
    requires_plan: RequiresPlan = False,
    max_attempts: MaxAttempts = None,
    accept_late_release: AcceptLateRelease = False,
) -> None:
    """Give this folder's team a goal, or send a task, at set times.

    It prints the next three times. A `taskward up` with no goal takes the team's runs.

    \b
      taskward schedule add nightly --cron '0 2 * * *' "Update the dependencies"
      taskward schedule add triage --every 6h --to worker-1 "Label the new issues"
    """
    timing.check_quoting(cron, left_over or [])
    if len(name.split()) != 1:
        raise Failure(f"Give the schedule a name of one word first, as in: {_EXAMPLE}", Status.USAGE)
    settings = timing.settings(cron, timezone, every, starts_runs=to is None)
    settings |= {"overlap": overlap, "catch_up": catch_up}
    retries = {"max_attempts": max_attempts, "accept_late_release": accept_late_release or None}
    remarks = []
    if cron is not None and timezone is None:
        remarks.append(f"{settings['timezone']} is this machine's zone. For another, give --timezone.")

    if to is not None:
        if flag := _first_given({"--team": team, "--goal-file": goal_file, "--budget": budget}):
            raise Failure(f"{flag} is for a team's goal, and --to sends a task. Leave one out.", Status.USAGE)
        if not (text or body or body_file or input):
            raise Failure('Say what to do: put "SUBJECT" after the name.', Status.USAGE)
        task = {
            "to": to,
            "subject": text,
            "body": read_body(body, body_file),
            "input": parse_json("--input", input),
            "metadata": parse_json("--metadata", metadata),
            "queue": queue,
            "priority": priority,
            "context_id": context,
            "ttl_seconds": ttl,
            "requires_plan": requires_plan or None,
        }
        settings["task"] = _without_nulls(task | retries)
    else:
        of_tasks = {"--body": body, "--body-file": body_file, "--input": input, "--metadata": metadata}
        others = {"--queue": queue, "--priority": priority, "--context": context, "--ttl": ttl}
        if flag := _first_given({**of_tasks, **others, "--requires-plan": requires_plan or None}):
            raise Failure(f"{flag} is for a task. Add --to NAME, or leave it out.", Status.USAGE)
        goal = _goal(text, goal_file)
        team, teams_budget, of_team = _team(connection, team)
        remarks += [_on_budget(budget or teams_budget), *of_team]
        settings["run"] = _without_nulls({"goal": goal, "team": team, "budget_usd": budget} | retries)

    old = _existing(connection.client, name)
    if old and not replace:
        raise Failure(
            f"There is a schedule {old.name} already: {words.timing(old)}, {words.title(old, 60)!r}. "
            "Choose another name, or add --replace."
        )
    schedule = _put(connection.client, name, settings)
    _print(connection, schedule, "Replaced" if old else "Added", remarks)


def _goal(typed: str | None, file: Path | None) -> str:
    at_most_one({"GOAL": typed, "--goal-file": file})
    goal = text_files.read_text(file).strip(text_files.PADDING) if file else typed or ""
    if not goal.strip():
        raise Failure(f"Say what the team must deliver, as in: {_EXAMPLE}", Status.USAGE)
    return goal


def _team(connection: Connection, name: str | None) -> tuple[str, float | None, list[str]]:
    """Its name, its budget, and what else the user should know of it."""
    if name is not None:
        try:
            team = connection.client.get_team(name)
        except NotFound:
            raise Failure(f"There is no team {shlex.quote(name)}. See `taskward team list`.") from None
        return team.name, team.budget_usd, []
    # Slow to import, because it loads the runners.
    from taskward.cli.schedules import local_team

    local_team.introduce(connection, project := local_team.find())
    return project.team.name, project.team.budget, list(local_team.remarks(project))


def _on_budget(budget: float | None) -> str:
    if budget is None:
        return "Its runs have no budget, so nothing bounds what they spend. To set one, give --budget USD."
    return f"Each run has a budget of {dollars(budget)}."


def _existing(client: Client, name: str) -> Schedule | None:
    with suppress(NotFound):
        return client.get_schedule(name)
    return None


def _put(client: Client, name: str, settings: dict[str, Any]) -> Schedule:
    try:
        return client.put_schedule(name, **settings)
    except (InvalidRequest, UnknownRecipient) as refusal:
        said = re.sub(r"`([\w.]+)`", lambda field: _FLAGS.get(field[1], field[0]), str(refusal))
        raise Failure(said, Status.USAGE if isinstance(refusal, InvalidRequest) else Status.REFUSED) from None


def _print(connection: Connection, schedule: Schedule, verb: str, remarks: list[str]) -> None:
    said = f"{verb} the schedule {schedule.name}, which {words.action(schedule)}: {words.timing(schedule)}."
    connection.result(schedule, said)
    if schedule.paused:
        remarks = [f"It is still paused. Go on with `taskward schedule resume {schedule.name}`.", *remarks]
    elif not connection.json:
        terminal.print_out("\n  ".join(["It next fires on:", *views.next_times(schedule)]))
    for remark in remarks:
        terminal.print_err(remark)
    warn_if_unserved(connection.client, schedule)


def _first_given(options: dict[str, Any]) -> str | None:
    return next((flag for flag, value in options.items() if value is not None), None)


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
