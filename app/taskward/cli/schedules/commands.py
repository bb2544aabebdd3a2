"""The `schedule` commands, apart from `add`."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Annotated

import typer

from taskward.cli.input.options import Key, Limit
from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.schedules import views
from taskward.cli.session.connection import Connection
from taskward.client import Client
from taskward.client.errors import NotFound
from taskward.wire import Overlap, Schedule, SlotOutcome
from taskward.wire.text import schedules as words

Name = Annotated[str, typer.Argument(metavar="NAME", help="The schedule.")]


def list_(
    connection: Connection,
    limit: Limit = 100,
    everything: Annotated[bool, typer.Option("--all", help="Show every one.")] = False,
) -> None:
    """List the schedules, by name."""
    found = list(islice(connection.client.list_schedules(), None if everything else limit + 1))
    if_none = "No schedules yet. See `taskward schedule add --help`."
    connection.table(found, views.HEADINGS, map(views.row, found), if_none, None if everything else limit)


def show(connection: Connection, name: Name) -> None:
    """Show a schedule, its next times and its recent slots."""
    with _naming(name):
        schedule = connection.client.get_schedule(name)
    if connection.json:
        return terminal.print_json(schedule)
    views.print_schedule(schedule)
    return None if schedule.paused else warn_if_unserved(connection.client, schedule)


def pause(connection: Connection, name: Name) -> None:
    """Fire no slot until it is resumed."""
    with _naming(name):
        schedule = connection.client.pause_schedule(name)
    connection.result(schedule, f"Paused {schedule.name}. What it has started goes on.")


def resume(connection: Connection, name: Name) -> None:
    """Go on from now. The slots of the pause are not caught up."""
    with _naming(name):
        schedule = connection.client.resume_schedule(name)
    coming = [f"It next fires on {each}." for each in views.next_times(schedule)[:1]]
    connection.result(schedule, " ".join([f"Resumed {schedule.name}.", *coming]))
    warn_if_unserved(connection.client, schedule)


def trigger(
    connection: Connection,
    name: Name,
    overlap: Annotated[
        Overlap | None,
        typer.Option(case_sensitive=False, help="`allow` fires even while the last slot's work goes on."),
    ] = None,
    key: Key = None,
) -> None:
    """Fire it once now. Into a pipe it prints only the new id."""
    with _naming(name):
        schedule = connection.client.get_schedule(name)
        slot = connection.client.trigger_schedule(name, overlap=overlap, idempotency_key=key)
    if slot.outcome is not SlotOutcome.FIRED:
        if connection.json:
            terminal.print_json(slot)
        anyway = " To fire all the same, add --overlap allow." * (slot.outcome is SlotOutcome.SKIPPED)
        raise Failure(f"{schedule.name} did not fire. {slot.reason}{anyway}")
    said = f"Fired {schedule.name}, which made the {views.made_by(slot)}."
    connection.result(slot, said if sys.stdout.isatty() else slot.run_id or slot.task_id or "")
    warn_if_unserved(connection.client, schedule)


def remove(connection: Connection, name: Name) -> None:
    """Delete a schedule. Its tasks and runs stay."""
    with _naming(name):
        schedule = connection.client.get_schedule(name)
        connection.client.delete_schedule(schedule.name)
    connection.result(schedule, f"Removed the schedule {schedule.name}. Its tasks and runs stay.")


def warn_if_unserved(client: Client, schedule: Schedule) -> None:
    with suppress(NotFound):
        if (team := words.team_of(schedule)) and not client.get_team(team).standing_by:
            terminal.print_err(
                f"No `taskward up` is standing by for the team {team}, so its runs will wait. "
                "Leave one running, with no goal, in the team's folder."
            )


@contextmanager
def _naming(name: str) -> Iterator[None]:
    if not name.strip():
        raise Failure("Name the schedule. See `taskward schedule list`.", Status.USAGE)
    try:
        yield
    except NotFound:
        raise Failure(f"There is no schedule {shlex.quote(name)}. See `taskward schedule list`.") from None
