"""The commands of whoever hands out work."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from taskward.cli import terminal, views
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, Status
from taskward.cli.values import TaskId, at_most_one, duration, find_task, parse_json, parse_state, read_text
from taskward.client import Client
from taskward.client.errors import StateMismatch, UnknownRecipient, WaitTimeout
from taskward.wire import Priority, State, Task

Context = Annotated[str | None, typer.Option("--context", metavar="ID", help="A group of related tasks.")]


def send(
    connection: Connection,
    to: Annotated[str, typer.Option(metavar="NAME", help="An agent, or '*' for the first that claims it.")],
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT", help="The task in one line.")] = None,
    body: Annotated[str | None, typer.Option(metavar="TEXT", help="The task in full.")] = None,
    body_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the body from a file; - is standard input.")
    ] = None,
    input: Annotated[str | None, typer.Option(metavar="JSON", help="Any JSON, or @FILE.")] = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="An object, or @FILE.")] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="If not the queue `default`.")] = None,
    priority: Annotated[Priority | None, typer.Option(help="Claims take the highest first.")] = None,
    context: Context = None,
    ttl: Annotated[float | None, duration("--ttl", "Expire the task after this long, such as 15m.")] = None,
    expires_at: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Or at this time, such as 2030-01-31T18:00:00Z.")
    ] = None,
    key: Annotated[
        str | None,
        typer.Option("--key", metavar="KEY", help="Idempotency key: sending again makes no second task."),
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and print the output.")] = False,
    timeout: Annotated[
        float | None, duration("--timeout", "Wait, but only this long. The task goes on.")
    ] = None,
) -> None:
    """Send a task to one agent, or to any.

    Into a pipe it prints only the id, or with --wait only the output.
    """
    at_most_one({"--body": body, "--body-file": body_file})
    at_most_one({"--ttl": ttl, "--expires-at": expires_at})
    if not (subject or body or body_file or input):
        raise Failure('Say what to do, as in `taskward send --to worker-1 "Run the tests"`.', Status.USAGE)
    try:
        task = connection.client.send(
            to,
            subject,
            body=read_text(body_file) if body_file else body,
            input=parse_json("--input", input),
            metadata=parse_json("--metadata", metadata),
            queue=queue,
            priority=priority,
            context_id=context,
            ttl_seconds=ttl,
            expires_at=expires_at,
            idempotency_key=key,
        )
    except UnknownRecipient:
        raise Failure(
            f"No active agent is named {to}. See `taskward agent list`, "
            f"or add it with `taskward agent add {shlex.quote(to)}`."
        ) from None
    sent = f"Sent {views.short_id(task.id)} to {views.recipient(task)}."
    if wait or timeout is not None:
        terminal.tell(f"{sent} Waiting; Ctrl-C leaves it running.")
        _await_end(connection, connection.lasting_client(), task, timeout)
    else:
        connection.result(task, sent if sys.stdout.isatty() else task.id)


def _await_end(connection: Connection, client: Client, sent: Task, timeout: float | None) -> None:
    task, short = sent, views.short_id(sent.id)
    try:
        for task in client.follow_task(sent.id, timeout=timeout):
            if task.state is State.INPUT_REQUIRED:
                terminal.tell(terminal.one_line(f"{task.assignee} asks: {task.message or ''}"))
                terminal.tell(f'Reply with `taskward answer {short} "..."`.')
            elif task.state is State.WORKING:
                note = f": {task.message}" if task.message else "."
                terminal.tell(terminal.one_line(f"{task.assignee} is working{note}"))
    except WaitTimeout:
        pass
    if connection.json:
        terminal.say_json(task)
    elif (output := views.content(task.output)) is not None:
        terminal.say(output)
    if task.state.live:
        raise Failure(
            f"{short} is still {task.state}, and goes on. See `taskward show {short}`.", Status.TIMEOUT
        )
    if task.state is not State.COMPLETED:
        raise Failure(f"{short} ended as {views.ending(task)}", Status.NOT_COMPLETED)
    terminal.tell(f"{task.assignee} completed {short}.")


def list_(
    connection: Connection,
    state: Annotated[
        list[str] | None, typer.Option("--state", metavar="STATE", help="Such as working. Repeatable.")
    ] = None,
    assignee: Annotated[str | None, typer.Option(metavar="NAME", help="Owned by this agent.")] = None,
    originator: Annotated[
        str | None, typer.Option("--from", metavar="NAME", help="Sent by this one.")
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sent to this one; '*' for broadcasts.")
    ] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="In this queue.")] = None,
    context: Context = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="With this text in the subject.")] = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="Show at most this many.")] = 50,
    everything: Annotated[bool, typer.Option("--all", help="Show every one.")] = False,
) -> None:
    """List tasks, newest first."""
    found = list(
        connection.client.list_tasks(
            limit=None if everything else limit + 1,
            state=[parse_state(spelling) for given in state or [] for spelling in given.split(",")] or None,
            assignee=assignee,
            originator=originator,
            to=to,
            queue=queue,
            context_id=context,
            q=search,
        )
    )
    shown = found if everything else found[:limit]
    if connection.json:
        terminal.say_json(shown)
    elif shown:
        views.say_tasks(shown)
    else:
        terminal.tell("No tasks found.")
    if len(shown) < len(found):
        terminal.tell(f"There are more than these {limit}. Add --all, or a filter.")


def show(connection: Connection, task_id: TaskId) -> None:
    """Show a task with its result and history."""
    task = find_task(connection.client, task_id)
    if connection.json:
        return terminal.say_json(task)
    views.say_task(task)
    if history := list(connection.client.history(task.id)):
        terminal.say("")
        views.say_history(history)
    return None


def answer(
    connection: Connection,
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(metavar="ANSWER", help="The answer, as text.")] = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The answer as JSON, or @FILE.")] = None,
) -> None:
    """Answer the question that a task waits on."""
    task = find_task(connection.client, task_id)
    short = views.short_id(task.id)
    try:
        task = connection.client.answer(task.id, message, data=parse_json("--data", data))
    except StateMismatch as refusal:
        state = (refusal.task or task).state
        raise Failure(f"{short} is {state} and has no open question. See `taskward show {short}`.") from None
    connection.result(task, f"Answered {short}; it is back with {task.assignee}.")


def cancel(
    connection: Connection,
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(metavar="REASON", help="Why.")] = None,
) -> None:
    """Cancel a task that has not ended."""
    task = connection.client.cancel(find_task(connection.client, task_id).id, message)
    connection.result(task, f"Canceled {views.short_id(task.id)}.")
