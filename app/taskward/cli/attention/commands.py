"""The `inbox` command, and `watch --attention`."""

import os
import shutil
import subprocess
import time
from typing import Annotated

import typer
from msgspec.structs import replace

from taskward.cli.attention.advice import Advice, advise
from taskward.cli.notifications.commands import warn_of_failures
from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.connection import Connection
from taskward.client.errors import CursorExpired
from taskward.wire import Attention, AttentionReason
from taskward.wire.text import json_lines

# A stall or an absence comes with no event, so the list is also read this often.
_LONGEST_POLL_SECONDS = 5
# However busy the server, the list is read no more often than this.
_SHORTEST_POLL_SECONDS = 0.5
_COMMAND_SECONDS = 60


def inbox(
    connection: Connection,
    dismiss: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take this agent's failures off the list.")
    ] = None,
) -> None:
    """List what needs a person, and what to run for each."""
    if dismiss is not None:
        agent = connection.client.get_agent(dismiss)
        connection.client.dismiss_failures(agent.name)
        return connection.result(agent, f"Dismissed the failures of {agent.name} so far.")
    items = list(connection.client.list_attention())
    warn_of_failures(connection)
    if connection.json:
        return terminal.print_json(items)
    if not items:
        terminal.print_err("Nothing needs a person.")
    for item in items:
        _print(item, advise(connection.client, item))
    return None


def follow(connection: Connection, command: list[str]) -> None:
    """Reports each item once, starting with those that are already waiting."""
    if command and shutil.which(command[0]) is None:
        raise Failure(f"There is no command {command[0]}. Check its name and PATH.", Status.USAGE)
    client = connection.retrying_client()
    seen: set[Attention] = set()
    while True:
        cursor = client.event_cursor()
        items = list(client.list_attention())
        for item in items:
            if _identity(item) not in seen:
                _announce(connection, item, advise(client, item), command)
        seen = set(map(_identity, items))
        time.sleep(_SHORTEST_POLL_SECONDS)
        try:
            next(client.list_events(cursor, wait=_LONGEST_POLL_SECONDS), None)
        except CursorExpired:
            continue


def _identity(item: Attention) -> Attention:
    """An agent that goes on failing is one piece of news, though its item names each failure in turn."""
    return replace(item, task_id=None, run_id=None) if item.reason is AttentionReason.AGENT_FAILING else item


def _announce(connection: Connection, item: Attention, advice: Advice, command: list[str]) -> None:
    if connection.json:
        terminal.print_json(item)
    else:
        _print(item, advice)
    if not command:
        return
    variables = {
        "TASKWARD_ATTENTION_KIND": item.kind.value,
        "TASKWARD_ATTENTION_REASON": item.reason or "",
        "TASKWARD_ATTENTION_TEXT": terminal.one_line(advice.what),
        "TASKWARD_ATTENTION_COMMAND": terminal.one_line(advice.commands[0]),
    }
    line = json_lines.encode(item) + b"\n"
    try:
        # Its output goes to standard error, so that --json prints only one line for each item.
        subprocess.run(
            command, input=line, stdout=2, env=os.environ | variables, timeout=_COMMAND_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        terminal.print_err(terminal.one_line(f"The notification failed: {error}"))


def _print(item: Attention, advice: Advice) -> None:
    terminal.print_out(
        terminal.one_line(f"{item.reason or item.kind}, {formats.relative(item.since)}: {advice.what}")
    )
    for command in advice.commands:
        terminal.print_out(f"    {terminal.one_line(command)}")
