"""What needs a person: the inbox, and a command for each new item."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

from taskward.cli import messages, run_views, terminal, views
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, Status
from taskward.cli.views import short_id
from taskward.client import Client
from taskward.client.errors import CursorExpired, NotFound
from taskward.wire import Attention, AttentionKind, State, Task

# A task stalls by the clock alone, with no event.
_LOOK_ANYWAY_SECONDS = 60
# However busy the server, the list is read no more often than this.
_REST_SECONDS = 0.5
_COMMAND_SECONDS = 60
_QUOTED = 500


class Advice(NamedTuple):
    what: str
    commands: list[str]


def inbox(connection: Connection) -> None:
    """List what needs a person, and what to run for each."""
    items = list(connection.client.list_attention())
    if connection.json:
        return terminal.say_json(items)
    if not items:
        terminal.tell("Nothing needs a person.")
    for item in items:
        _say(item, _advise(connection.client, item))
    return None


def follow(connection: Connection, command: list[str]) -> None:
    """Reports each item once, beginning with those that wait already."""
    if command and shutil.which(command[0]) is None:
        raise Failure(f"There is no command {command[0]}. Check its name and PATH.", Status.USAGE)
    client = connection.lasting_client()
    seen: set[Attention] = set()
    while True:
        cursor = client.event_cursor()
        items = list(client.list_attention())
        for item in items:
            if item not in seen:
                _announce(connection, item, _advise(client, item), command)
        seen = set(items)
        time.sleep(_REST_SECONDS)
        try:
            next(client.list_events(cursor, wait=_LOOK_ANYWAY_SECONDS), None)
        except CursorExpired:
            continue


def _announce(connection: Connection, item: Attention, advice: Advice, command: list[str]) -> None:
    if connection.json:
        terminal.say_json(item)
    else:
        _say(item, advice)
    if not command:
        return
    told = {
        "TASKWARD_ATTENTION_KIND": item.kind.value,
        "TASKWARD_ATTENTION_TEXT": terminal.one_line(advice.what),
        "TASKWARD_ATTENTION_COMMAND": terminal.one_line(advice.commands[0]),
    }
    line = msgspec.json.encode(item) + b"\n"
    try:
        # Its output joins standard error, so that --json stays one line for each item.
        subprocess.run(
            command, input=line, stdout=2, env=os.environ | told, timeout=_COMMAND_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        terminal.tell(terminal.one_line(f"The notification failed: {error}"))


def _say(item: Attention, advice: Advice) -> None:
    terminal.say(terminal.one_line(f"{item.kind}, {views.relative(item.since)}: {advice.what}"))
    for command in advice.commands:
        terminal.say(f"    {terminal.one_line(command)}")


def _advise(client: Client, item: Attention) -> Advice:
    try:
        if item.message_id:
            message, short = client.get_message(item.message_id), short_id(item.message_id)
            commands = [f"taskward message read {short}", f'taskward message send --reply-to {short} "..."']
            return Advice(f"{message.sender} writes to {message.to}: {messages.gist(message)}", commands)
        if item.handoff_id:
            return _on_receipt(client, item.handoff_id)
        if item.task_id:
            return _on_task(client, item.kind, client.get_task(item.task_id))
        if item.run_id:
            run, short = client.get_run(item.run_id), short_id(item.run_id)
            commands = [f'taskward run message {short} "..."', f"taskward run show {short}"]
            return Advice(f"Run {short} ({_brief(run.goal)}) waits: {run_views.need(run)}.", commands)
    except NotFound:
        pass
    return Advice("It has no details.", ["taskward inbox --json"])


def _on_receipt(client: Client, receipt_id: str) -> Advice:
    receipt = client.get_receipt(receipt_id)
    resolve = f"taskward resolve {short_id(receipt.id)}"
    holder, task = views.holder(receipt), short_id(receipt.task_id)
    if receipt.released_at:
        what, go_on = f"{holder} reported late that it has stopped work on {task}.", "--continue"
    else:
        what = f"{holder} may still be working on {task} ({receipt.state}). Make sure that it has stopped."
        go_on = "--continue --attest-stopped"
    return Advice(what, [f"{resolve} {go_on}", f"{resolve} --keep-stopped"])


def _on_task(client: Client, kind: AttentionKind, task: Task) -> Advice:
    short = shlex.quote(short_id(task.id))
    name = f"{short} ({_brief(task.subject)})" if task.subject else short
    cancel = f"taskward cancel {short}"
    # A question that was left to an agent comes to a person once it has stalled.
    if kind is AttentionKind.STALLED and task.state is State.INPUT_REQUIRED:
        kind = AttentionKind.PLAN if views.awaits_verdict(task) else AttentionKind.QUESTION
    match kind:
        case AttentionKind.QUESTION:
            return Advice(
                f"{task.assignee} asks on {name}: {_brief(task.message)}", [f'taskward answer {short} "..."']
            )
        case AttentionKind.PLAN:
            commands = [f"taskward answer {short} --approve", f'taskward answer {short} --reject "..."']
            return Advice(f"{task.assignee} proposes for {name}: {_brief(task.plan)}", commands)
        case AttentionKind.UNKNOWN_TASK:
            return Advice(f"The state of {name} was lost.", [f"taskward retry {short}", cancel])
        case AttentionKind.OWNER_UNKNOWN:
            return Advice(f"{name} has no provable owner.", [f"taskward reassign {short} --to NAME", cancel])
        case AttentionKind.DEPENDENCY:
            retries = [f"taskward retry {shlex.quote(short_id(each.id))}" for each in _causes(client, task)]
            return Advice(f"{name} waits for a task that ended without completing.", [*retries, cancel])
        case _:
            return Advice(f"{name} has not moved for an hour.", [f"taskward reassign {short}", cancel])


def _causes(client: Client, task: Task) -> Iterator[Task]:
    """The last attempts that it waits for in vain. Only a chain's last can be retried."""
    for awaited in (block.id for block in task.blocked_by if block.kind == "task"):
        with suppress(NotFound):
            last = client.get_task(awaited)
            while last.replaced_by:
                last = client.get_task(last.replaced_by)
            if not last.state.live:
                yield last


def _brief(value: object) -> str:
    text = views.content(value) or ""
    return text if len(text) <= _QUOTED else f"{text[:_QUOTED]}..."
