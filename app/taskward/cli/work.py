"""The commands of an agent that works by hand, or from a shell script."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from taskward.cli import terminal, views
from taskward.cli.failures import Failure, Status
from taskward.cli.session import Session
from taskward.cli.values import TaskId, at_most_one, duration, find_task, parse_json, read_text
from taskward.client import Client
from taskward.wire import Kind, State, Task

_LONGEST_LEASE = 3600

Held = Annotated[str | None, typer.Argument(metavar="ID", help="The task. Needless if you work on only one.")]
Fence = Annotated[
    int | None, typer.Option("--fence", metavar="N", help="The claim's fence, if it was not made here.")
]


def pulse(session: Session) -> None:
    """Say what waits for you, or exit 1 in silence.

    `taskward pulse && start-my-agent` spends no tokens on an empty inbox. An error exits with 2 or more.
    """
    beat = session.client.pulse()
    counts = {
        "to claim": beat.claimable,
        "working": beat.working,
        "to answer": beat.input_required,
        "unread": beat.unread,
    }
    if beat.actionable or session.json:
        session.result(beat, ", ".join(f"{count} {what}" for what, count in counts.items() if count))
    if not beat.actionable:
        raise typer.Exit(Status.NOTHING)


def claim(
    session: Session,
    task_id: Annotated[str | None, typer.Argument(metavar="ID", help="This task, not the next.")] = None,
    queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only from this queue. Repeatable.")
    ] = None,
    wait: Annotated[float | None, duration("--wait", "Wait this long for a task, such as 10m.")] = None,
    lease: Annotated[
        float,
        duration("--lease", "The task fails after this long with no heartbeat. At most, and by default, 1h."),
    ] = _LONGEST_LEASE,
) -> None:
    """Take your next task, and show it. Exit 1 if there is none."""
    client = session.lasting_client() if wait else session.client
    name = _agent_name(client)
    chosen = find_task(client, task_id).id if task_id is not None else None
    won = client.claim_tasks(task_id=chosen, queues=queue, wait=wait or 0, lease_seconds=lease)
    if not won:
        terminal.tell(f"There is nothing for {name} to claim.")
        raise typer.Exit(Status.NOTHING)
    task = won[0]
    session.keyring.keep_fence(task)
    if session.json:
        return terminal.say_json(task)
    views.say_task(task)
    if sys.stdout.isatty():
        rest = views.short_id(task.id) + (f" --as {name}" if session.name else "")
        terminal.say(f'\nWhen it is done: taskward complete {rest} --output "..."')
        terminal.say(f"If it takes more than {views.span(lease)}: taskward heartbeat {rest}")
    return None


def heartbeat(
    session: Session,
    task_id: Held = None,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="How it is going.")] = None,
    fence: Fence = None,
) -> None:
    """Renew your lease on a task. It fails if you no longer hold it."""
    task = _held(session.client, task_id)
    # With no lease, there is no claim that the current fence could be mistaken for.
    quoted = _fence(session, task, fence)
    task = session.client.heartbeat(task.id, task.fence if quoted is None else quoted, note=note)
    until = f" until {views.clock(task.lease.expires_at)}" if task.lease else ""
    session.result(task, f"You hold {views.short_id(task.id)}{until}.")


def complete(
    session: Session,
    task_id: Held = None,
    output: Annotated[str | None, typer.Option(metavar="TEXT", help="The result, as text.")] = None,
    output_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Or text from a file; - is standard input.")
    ] = None,
    output_json: Annotated[str | None, typer.Option(metavar="JSON", help="Or any JSON, or @FILE.")] = None,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="A note beside the result.")] = None,
    fence: Fence = None,
) -> None:
    """Complete a task that you claimed."""
    at_most_one({"--output": output, "--output-file": output_file, "--output-json": output_json})
    text = read_text(output_file) if output_file else output
    result = parse_json("--output-json", output_json) if text is None else text
    task = _held(session.client, task_id)
    task = session.client.complete(task.id, result, message=message, fence=_fence(session, task, fence))
    _ended(session, task)


def reject(
    session: Session,
    task_id: TaskId,
    message: Annotated[str | None, typer.Argument(metavar="REASON", help="Why.")] = None,
    fence: Fence = None,
) -> None:
    """Decline a task that was sent to you, or that you claimed."""
    _agent_name(session.client)
    task = find_task(session.client, task_id)
    _ended(session, session.client.reject(task.id, message, fence=_fence(session, task, fence)))


def _agent_name(client: Client) -> str:
    me = client.me()
    if me.kind is not Kind.AGENT:
        raise Failure(f"{me.name} is an {me.kind}, and only agents work on tasks. Add `--as worker-1`.")
    return me.name


def _held(client: Client, typed: str | None) -> Task:
    name = _agent_name(client)
    if typed is not None:
        return find_task(client, typed)
    working = list(client.list_tasks(state=State.WORKING, assignee=name, limit=2))
    if not working:
        raise Failure(f"{name} is working on no task. Take one with `taskward claim`.")
    if len(working) > 1:
        raise Failure(f"{name} is working on several tasks. Give an id from `taskward list --state working`.")
    return working[0]


def _fence(session: Session, task: Task, given: int | None) -> int | None:
    fence = session.keyring.fence(task) if given is None else given
    if fence is None and task.lease and task.assignee == session.client.me().name:
        raise Failure(
            f"{views.short_id(task.id)} was claimed by another program. If that is yours, give its --fence."
        )
    return fence


def _ended(session: Session, task: Task) -> None:
    session.keyring.drop_fence(task)
    session.result(task, f"{task.state} {views.short_id(task.id)}.")
