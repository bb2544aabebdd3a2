"""The commands of whoever hands out work."""

import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from taskward.cli import lookup, terminal, views
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, Status
from taskward.cli.lookup import TaskId
from taskward.cli.text_files import STANDARD_STREAM
from taskward.cli.values import (
    AcceptLateRelease,
    Body,
    BodyFile,
    Input,
    Key,
    Limit,
    MaxAttempts,
    States,
    at_most_one,
    duration,
    parse_json,
    parse_states,
    read_body,
)
from taskward.client import Client
from taskward.client.endpoint import coordinated_run
from taskward.client.errors import (
    InvalidRequest,
    InvalidTransition,
    NotFound,
    OwnerUnknown,
    StateMismatch,
    UnknownRecipient,
    WaitTimeout,
)
from taskward.wire import Priority, State, Task

Context = Annotated[str | None, typer.Option("--context", metavar="ID", help="A group of related tasks.")]
InRun = Annotated[str | None, typer.Option("--run", metavar="RUN", help="In this run.")]
Seen = TypeVar("Seen")


def send(
    connection: Connection,
    to: Annotated[
        str | None, typer.Option(metavar="NAME", help="An agent, or '*' for the first that claims it.")
    ] = None,
    subject: Annotated[str | None, typer.Argument(metavar="SUBJECT", help="The task in one line.")] = None,
    body: Body = None,
    body_file: BodyFile = None,
    input: Input = None,
    metadata: Annotated[str | None, typer.Option(metavar="JSON", help="An object, or @FILE.")] = None,
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="If not the queue `default`.")] = None,
    priority: Annotated[Priority | None, typer.Option(help="Claims take the highest first.")] = None,
    context: Context = None,
    ttl: Annotated[float | None, duration("--ttl", "Expire the task after this long, such as 15m.")] = None,
    expires_at: Annotated[
        str | None, typer.Option(metavar="WHEN", help="Or at this time, such as 2030-01-31T18:00:00Z.")
    ] = None,
    run: InRun = None,
    depends_on: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Start only after this task completes. Repeatable.")
    ] = None,
    requires_plan: Annotated[
        bool, typer.Option("--requires-plan", help="It completes only with an approved plan.")
    ] = False,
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
        from taskward.cli.bulk.command import send_file  # It checks rows with the server's own rules.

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
        if fields["run_id"] or coordinated_run():  # The server's own words name the team.
            raise
        raise Failure(
            f"No active agent is named {to}. See `taskward agent list`, "
            f"or add it with `taskward agent add {shlex.quote(to)}`."
        ) from None
    sent = f"Sent {views.short_id(task.id)} to {views.recipient(task)}."
    if waits:
        terminal.tell(f"{sent} Waiting; Ctrl-C leaves it running.")
        _await_end(connection, connection.lasting_client(), task, timeout)
    else:
        connection.result(task, sent if sys.stdout.isatty() else task.id)


def _await_end(connection: Connection, client: Client, sent: Task, timeout: float | None) -> None:
    task, short = sent, views.short_id(sent.id)
    try:
        for task in client.follow_task(sent.id, timeout=timeout, chain=True):
            short = views.short_id(task.id)
            if task.replaced_by:
                ended = views.ending(task).removesuffix(".")
                terminal.tell(
                    terminal.one_line(
                        f"{short} ended as {ended}. Following {views.short_id(task.replaced_by)}."
                    )
                )
            elif any(block.kind == "handoff" for block in task.blocked_by):
                terminal.tell(
                    f"{short} waits until the old work has stopped. If that lasts, see `taskward inbox`."
                )
            elif task.state is State.INPUT_REQUIRED and views.awaits_verdict(task):
                terminal.tell(terminal.one_line(f"{task.assignee} proposes: {views.content(task.plan)}"))
                terminal.tell(f"Reply with `taskward answer {short} --approve`, or --reject.")
            elif task.state is State.INPUT_REQUIRED:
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
    state: States = None,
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
    run: InRun = None,
    limit: Limit = 50,
    everything: Annotated[bool, typer.Option("--all", help="Show every one.")] = False,
) -> None:
    """List tasks, newest first."""
    found = list(
        connection.client.list_tasks(
            limit=None if everything else limit + 1,
            state=parse_states(state) or None,
            assignee=assignee,
            originator=originator,
            to=to,
            queue=queue,
            context_id=context,
            run_id=None if run is None else lookup.run_id(connection.client, run),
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
    """Show a task with its result, attempts and history."""
    client = connection.client
    task = lookup.find_task(client, task_id)
    if connection.json:
        return terminal.say_json(task)
    if coordinated_run():  # A turn may read the task itself, and no more.
        return views.say_task(task)
    chain = _chain(client, task)
    blocks = [block.id for block in task.blocked_by if block.kind == "handoff"]
    ids = dict.fromkeys([*(each.handoff_id for each in chain if each.handoff_id), *blocks])
    views.say_task(task, [receipt for each in ids if (receipt := _if_visible(client.get_receipt, each))])
    if len(chain) > 1:
        terminal.say("")
        views.say_chain(chain)
    if history := _if_visible(lambda each: list(client.history(each)), task.id):
        terminal.say("")
        views.say_history(history)
    return None


def _chain(client: Client, task: Task) -> list[Task]:
    chain = [task]
    while earlier := _if_visible(client.get_task, chain[0].replaces_task_id):
        chain.insert(0, earlier)
    while later := _if_visible(client.get_task, chain[-1].replaced_by):
        chain.append(later)
    return chain


def _if_visible(read: Callable[[str], Seen], named: str | None) -> Seen | None:
    try:
        return read(named) if named else None
    except NotFound:
        return None


def answer(
    connection: Connection,
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(metavar="ANSWER", help="The answer, as text.")] = None,
    data: Annotated[str | None, typer.Option(metavar="JSON", help="The answer as JSON, or @FILE.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Approve its plan.")] = False,
    reject: Annotated[bool, typer.Option("--reject", help="Reject its plan; ANSWER says why.")] = False,
) -> None:
    """Answer a task's question, or approve or reject its plan."""
    at_most_one({"--approve": approve or None, "--reject": reject or None})
    approved = approve if approve or reject else None
    chosen = lookup.task_id(connection.client, task_id)
    short = views.short_id(chosen)
    try:
        task = connection.client.answer(chosen, message, data=parse_json("--data", data), approved=approved)
    except StateMismatch as refusal:
        state = refusal.task.state if refusal.task else "not waiting"
        raise Failure(f"{short} is {state} and has no open question. See `taskward show {short}`.") from None
    except InvalidRequest as refusal:
        if not any(error.field == "approved" for error in refusal.errors):
            raise
        if approved is None:
            raise Failure(f"{short} waits for a verdict on its plan. Add --approve or --reject.") from None
        raise Failure(f"{short} asks a question, and has no open plan. Just give the answer.") from None
    did = "Answered" if approved is None else f"{'Approved' if approved else 'Rejected'} the plan of"
    connection.result(task, f"{did} {short}; it is back with {task.assignee}.")


def cancel(
    connection: Connection,
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(metavar="REASON", help="Why.")] = None,
    remove_from_scope: Annotated[
        bool, typer.Option("--remove-from-scope", help="Let its run be delivered without it. For operators.")
    ] = False,
) -> None:
    """Cancel a task, or remove it from its run's scope."""
    client = connection.client
    chosen = lookup.task_id(client, task_id)
    short = views.short_id(chosen)
    if remove_from_scope:
        receipt = client.remove_from_scope(chosen, reason=message)
        return connection.result(
            receipt, f"Removed {short} from its run's scope.{views.unconfirmed(receipt)}"
        )
    try:
        task = client.cancel(chosen, message)
    except (OwnerUnknown, InvalidTransition) as refusal:
        if refusal.task is None or refusal.task.state.terminal:
            raise
        # No transition leads out of Unknown, or moves a task with no owner. A handoff does.
        receipt = client.cancel_with_receipt(chosen, reason=message)
        return connection.result(receipt, f"Gave up on {short}.{views.unconfirmed(receipt)}")
    asked = f" {task.assignee} is asked to stop." if task.handoff_id else ""
    return connection.result(task, f"Canceled {short}.{asked}")
