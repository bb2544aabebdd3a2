"""The `up` command."""

import signal
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from taskward.cli.input import text_files
from taskward.cli.input.values import at_most_one
from taskward.cli.output.failures import Failure, Status
from taskward.cli.output.formats import short_id
from taskward.cli.runners.supervising import check_options
from taskward.cli.session import lookup
from taskward.cli.session.connection import Connection
from taskward.cli.team import projects
from taskward.client.endpoint import under_runner
from taskward.wire import Outcome, RunState

if TYPE_CHECKING:
    from taskward.team.display import Result
    from taskward.team.up import Options


def up(
    connection: Connection,
    goal: Annotated[
        str | None, typer.Argument(metavar="[GOAL]", help="What to deliver; with --continue, your feedback.")
    ] = None,
    goal_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the goal from a file; - is standard input.")
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="REF", help="Start from this commit, and not from HEAD.")
    ] = None,
    branch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The new branch; by default taskward/ and the run's id."),
    ] = None,
    earlier: Annotated[
        str | None, typer.Option("--continue", metavar="RUN", help="Follow up a closed run, on its branch.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on with a run after a stop or a crash.")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="USD", help="Stop the run at this cost; with --run, its new budget in all."),
    ] = None,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="If only a person can move the run, stop it and exit with 6.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="For a server that it starts; 0 is any.")
    ] = None,
) -> None:
    """Take a goal to a tested branch, with this folder's team.

    It exits with 0 only if the run was delivered, and into a pipe prints only the branch. With no goal it
    stands by, and serves each run that is started for the team. Ctrl-C stops the agents, and loses nothing.
    """
    at_most_one({"GOAL": goal, "--goal-file": goal_file})
    if run is not None:
        for flag, value in {
            "GOAL": goal,
            "--goal-file": goal_file,
            "--continue": earlier,
            "--from": start,
            "--branch": branch,
        }.items():
            if value is not None:
                raise Failure(f"--run goes on with a run as it is. Leave out {flag}.", Status.USAGE)
    elif goal is None and goal_file is None:
        for flag, given in {
            "--continue": earlier is not None,
            "--branch": branch is not None,
            "--no-wait": no_wait,
        }.items():
            if given:
                what = "FEEDBACK" if earlier is not None else "GOAL"
                raise Failure(f'{flag} needs a goal. Add "{what}", or --goal-file.', Status.USAGE)
    for flag, value in {"--from": start, "--branch": branch, "--continue": earlier, "--run": run}.items():
        if value is not None and not value.strip():
            raise Failure(f"{flag} is blank. Give it a value, or leave it out.", Status.USAGE)
    if under_runner():
        raise Failure(
            "An agent may not start a team. Ask your coordinator, with `taskward ask`.", Status.USAGE
        )
    check_options(lease=60, timeout=None)
    if goal_file is not None:
        goal = text_files.read_text(goal_file).strip(text_files.PADDING)
    import asyncio

    from taskward.team.up import Options
    from taskward.traces.settings import TraceSettings

    # Its runners would each refuse a bad setting, but only in their logs.
    TraceSettings.load()
    standing = goal is None and run is None
    options = Options(start, branch, wait=not no_wait, budget=_dollars(budget), standing=standing)
    with projects.explained():
        status = asyncio.run(_up(connection, goal, earlier, run, port, options))
    raise typer.Exit(status)


def _dollars(typed: str | None) -> float | None:
    from taskward.team.file import amounts
    from taskward.wire.text.sums import read_dollars

    if typed is None:
        return None
    if amounts.fits(amount := read_dollars(typed)):
        return amount
    raise Failure(
        f"--budget takes dollars, above 0 and at most {amounts.MOST:,}, and not {typed!r}. "
        "Write 20 or 2.50, with no $, which a shell reads as a variable.",
        Status.USAGE,
    )


async def _up(
    connection: Connection,
    goal: str | None,
    earlier: str | None,
    run: str | None,
    port: int | None,
    options: "Options",
) -> int:
    from taskward.cli.team.screen import Screen
    from taskward.team import session
    from taskward.team.standing import Standing
    from taskward.team.up import Up

    def credentials() -> tuple[str, str]:
        return connection.client.url, connection.client.token

    project, result = projects.find(), None
    with ExitStack() as closing:
        screen = Screen(closing, json=connection.json, wait=options.wait)
        async with session.signals() as shutdown, session.server(port, credentials, screen) as connect:
            team = Up(project, connect, screen, shutdown, options)
            if typed := earlier or run:
                if await shutdown.unless_requested(connect()):
                    named = lookup.find_run(connection.client, typed)
                    result = await (team.go_on(named) if goal is None else team.follow_up(named, goal))
            elif goal is not None:
                result = await team.start(goal)
            else:
                await Standing(team, projects.find).run()
            if result:
                screen.conclude(result)
        for run_id in screen.open_runs:
            screen.say(
                f"Left before the stop was confirmed. Go on with `taskward up --run {short_id(run_id)}`."
            )
    if options.standing and shutdown.signal == signal.SIGTERM:
        return Status.OK
    return exit_status(result, shutdown.signal)


def exit_status(result: "Result | None", signal_number: int | None) -> int:
    if result and result.run.state is RunState.CLOSED:
        return Status.OK if result.run.outcome is Outcome.DELIVERED else Status.NOT_COMPLETED
    return Status.TIMEOUT if result and result.needs_person else 128 + (signal_number or 0)
