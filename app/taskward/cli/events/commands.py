"""Following the event feed."""

from typing import Annotated

import typer

from taskward.cli.attention.commands import follow
from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.output.formats import clock, short_id
from taskward.cli.session.connection import Connection
from taskward.wire import Event, EventType
from taskward.wire.workspaces.names import in_workspace

_WORDS: dict[str, str] = {EventType.TASK_UPDATED: "updated", EventType.TASK_EXPIRING: "about to expire"}


def watch(
    connection: Connection,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- CMD...]", help="With --attention: run it for each item."),
    ] = None,
    attention: Annotated[
        bool, typer.Option("--attention", help="Watch what needs a person instead.")
    ] = False,
    after: Annotated[
        str | None, typer.Option("--cursor", metavar="ID", help="Go on after the event with this id.")
    ] = None,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin at the oldest event kept.")] = False,
) -> None:
    """Print events as they happen, until Ctrl-C.

    It outlasts a restart of the server, and misses nothing. With --json each event is one line.
    CMD gets its item as JSON on standard input, and in words as $TASKWARD_ATTENTION_TEXT.
    """
    if (command and not attention) or (attention and (after or from_start)):
        raise Failure("A command needs --attention, which takes no --cursor or --from-start.", Status.USAGE)
    if attention:
        return follow(connection, command or [])
    client = connection.retrying_client()
    cursor = after or (None if from_start else client.event_cursor())
    if not connection.json:
        terminal.print_err(
            f"Watching {client.url} as {client.me().name}{in_workspace(client.workspace)}. Ctrl-C stops."
        )
    for event in client.stream_events(cursor):
        connection.result(event, _line(event))
    return None


def _line(event: Event) -> str:
    if event.type == EventType.TASK_CREATED:
        what = f"sent to {event.assignee or 'any agent'}"
    elif event.type == EventType.TASK_STATE_CHANGED:
        what = f"{event.previous_state} -> {event.state}"
    else:
        what = _WORDS.get(event.type, event.type.lower().replace("_", " "))
    subject = event.task_id or event.message_id or event.topic_id or event.lock_name or event.run_id
    subject = subject or event.schedule or "-"
    return f"{clock(event.at)}  {short_id(subject):8}  {what:26}  by {event.actor}"
