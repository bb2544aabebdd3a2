"""The `send` command."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from taskward.cli.input.options import (
    AcceptLateRelease,
    Body,
    BodyFile,
    Context,
    Input,
    InQueue,
    InRun,
    Key,
    MaxAttempts,
    Metadata,
    RequiresPlan,
    TaskPriority,
    duration,
)
from taskward.cli.input.text_files import STANDARD_STREAM
from taskward.cli.input.values import at_most_one, parse_json, read_body
from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session import lookup
from taskward.cli.session.connection import Connection
from taskward.cli.tasks import views as task_views
from taskward.client import Client
from taskward.client.endpoint import coordinated_run
from taskward.client.errors import (
    NotFound,
    UnknownRecipient,
    WaitTimeout,
)
from taskward.wire import State, Task
from taskward.wire.text.readable import excerpt

_REASON_LENGTH = 400


def send(
    connection: Connection,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="An agent, or '*' for the first that claims it.")
    ] = None,
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT", help="The task in one line.")] = None,
    body: Body = None,
    body_file: BodyFile = None,
    input: Input = None,
    metadata: Metadata = None,
    queue: InQueue = None,
    priority: TaskPriority = None,
    context: Context = None,
    ttl: Annotated[float | None, duration("--ttl", "Expire the task after this long, such as 15m.")] = None,
    expires_at: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Or at this time, such as 2030-01-31T18:00:00Z.")
    ] = None,
    run: InRun = None,
    depends_on: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Start only after this task completes. Repeatable.")
    ] = None,
    requires_plan: RequiresPlan = False,
    max_attempts: MaxAttempts = None,
    accept_late_release: AcceptLateRelease = False,
    key: Key = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the end, and print the output.")] = False,
    timeout: Annotated[
        float | None, duration("--timeout", "Wait, but only this long. The task goes on.")
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option(
            "--from", metavar="FILE", help="Send each row of JSON Lines or CSV; - is standard input."
        ),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="With --from, also send the rows that were sent before.")
    ] = False,
) -> None:
    """Send a task to one agent, or to any.

    Into a pipe it prints only the id, or with --wait only the output.

    With --from it sends a task for each row of a file, and the other options are the rows' defaults. Run it
    again, and it sends only the rows that have not arrived. It knows a file by its path, or by --key.
    """
    waits = wait or timeout is not None
    at_most_one({"--ttl": ttl, "--expires-at": expires_at})
    at_most_one({"--from": file, "--wait": waits or None})
    if file == STANDARD_STREAM and (body_file == file or "@-" in (input, metadata)):
        raise Failure("Standard input holds the tasks. Give the other option a file.", Status.USAGE)
    if file is None:
        if again:
            raise Failure("--again is for the rows of --from FILE. Leave it out.", Status.USAGE)
        if to is None:
            raise Failure("Say who is to do it: --to worker-1, or --to '*' for anyone.", Status.USAGE)
        if not (subject or body or body_file or input):
            raise Failure(
                'Say what to do, as in `taskward send --to worker-1 "Run the tests"`.', Status.USAGE
            )
    if waits and coordinated_run():
        raise Failure(
            "A turn never waits. Send the task and exit; its end starts the next turn.", Status.USAGE
        )
    fields: dict[str, Any] = {
        "subject": subject,
        "body": read_body(body, body_file),
        "input": parse_json("--input", input),
        "metadata": parse_json("--metadata", metadata),
        "queue": queue,
        "priority": priority,
        "context_id": context,
        "ttl_seconds": ttl,
        "expires_at": expires_at,
        "run_id": None if run is None else lookup.run_id(connection.client, run),
        "depends_on": [lookup.task_id(connection.client, typed) for typed in depends_on or []],
        "requires_plan": requires_plan,
        "max_attempts": max_attempts,
        "accept_late_release": accept_late_release or None,
    }
    if file is not None:
        # Slow to import, because it loads the server's validation.
        from taskward.cli.tasks.bulk.command import send_file

        send_file(connection, file, {"to": to, **fields}, key=key, again=again)
    elif to is not None:
        _send_one(connection, to, fields, key, waits, timeout)


def _send_one(
    connection: Connection,
    to: str,
    fields: dict[str, Any],
    key: str | None,
    waits: bool,
    timeout: float | None,
) -> None:
    try:
        task = connection.client.send(to, idempotency_key=key, **fields)
    except UnknownRecipient:
        if fields["run_id"] or coordinated_run():  # The server's message lists the run's members.
            raise
        raise Failure(
            f"No active agent is named {to}. See `taskward agent list`, "
            f"or add it with `taskward agent add {shlex.quote(to)}`."
        ) from None
    sent = f"Sent {formats.short_id(task.id)} to {task_views.recipient(task)}."
    if waits:
        terminal.print_err(f"{sent} Waiting; Ctrl-C leaves it running.")
        _await_end(connection, connection.retrying_client(), task, timeout)
    else:
        connection.result(task, sent if sys.stdout.isatty() else task.id)


def _await_end(connection: Connection, client: Client, sent: Task, timeout: float | None) -> None:
    task, short = sent, formats.short_id(sent.id)
    try:
        for task in client.follow_task(sent.id, timeout=timeout, chain=True):
            short = formats.short_id(task.id)
            if task.replaced_by:
                ended = excerpt(task_views.ending(task), _REASON_LENGTH).removesuffix(".")
                terminal.print_err(
                    terminal.one_line(
                        f"{short} ended as {ended}. Following {formats.short_id(task.replaced_by)}."
                    )
                )
            elif any(block.kind == "handoff" for block in task.blocked_by):
                terminal.print_err(
                    f"{short} waits until the old work has stopped. If that lasts, see `taskward inbox`."
                )
            elif task.state is State.INPUT_REQUIRED and task_views.awaits_verdict(task):
                terminal.print_err(
                    terminal.one_line(f"{task.assignee} proposes: {formats.content(task.plan)}")
                )
                terminal.print_err(f"Reply with `taskward answer {short} --approve`, or --reject.")
            elif task.state is State.INPUT_REQUIRED:
                terminal.print_err(terminal.one_line(f"{task.assignee} asks: {task.message or ''}"))
                terminal.print_err(f'Reply with `taskward answer {short} "..."`.')
            elif task.state is State.WORKING:
                note = f": {task.message}" if task.message else "."
                terminal.print_err(terminal.one_line(f"{task.assignee} is working{note}"))
    except WaitTimeout:
        pass
    if connection.json:
        terminal.print_json(task)
    elif task.output is not None and not sys.stdout.isatty():
        terminal.print_exact(_exact_output(client, task))
    elif (output := formats.content(task.output)) is not None:
        terminal.print_out(output)
    if task.state.live:
        raise Failure(
            f"{short} is still {task.state}, and goes on. See `taskward show {short}`.", Status.TIMEOUT
        )
    if not task.state.known:
        raise Failure(f"{short} is {task.state}, a state that needs a newer Taskward.", Status.NOT_COMPLETED)
    if task.state is not State.COMPLETED:
        raise Failure(f"{short} ended as {task_views.ending(task)}", Status.NOT_COMPLETED)
    terminal.print_err(f"{task.assignee} completed {short}.")


def _exact_output(client: Client, task: Task) -> bytes:
    """Where the task's text is cut or has replacement characters, a worker stored the bytes as a file."""
    if not isinstance(text := task.output, str):
        return json.dumps(text, ensure_ascii=False).encode() + b"\n"
    files = [each.file for each in task.artifacts if each.name == "output" and each.file]
    if files and ((is_cut := f"The whole is in {files[-1]} " in text) or "\ufffd" in text):
        try:
            whole = client.read_file(files[-1])
        except NotFound:
            raise Failure(f"The whole output was in {files[-1]}, which the server no longer has.") from None
        if is_cut or whole.decode(errors="replace") == text:
            return whole
    return text.encode()
