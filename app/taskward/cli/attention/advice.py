"""Describes an item that needs a person, and suggests the commands that deal with it."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from taskward.cli.messages import views as message_views
from taskward.cli.output import formats
from taskward.cli.output.formats import short_id
from taskward.cli.runs import views as run_views
from taskward.cli.session import lookup
from taskward.cli.tasks import views as task_views
from taskward.client import Client
from taskward.client.errors import NotFound
from taskward.team import notices
from taskward.wire import (
    Agent,
    Attention,
    AttentionKind,
    AttentionReason,
    Message,
    Run,
    RunState,
    Schedule,
    SlotOutcome,
    State,
    Task,
)
from taskward.wire.text.readable import excerpt
from taskward.wire.text.wording import cost

_LONGEST_QUOTE = 500
_MOST_TASKS = 3


class Advice(NamedTuple):
    what: str
    commands: list[str]


def advise(client: Client, item: Attention) -> Advice:
    try:
        if item.message_id:
            message, short = client.get_message(item.message_id), short_id(item.message_id)
            if message.run_id and notices.says(message, notices.ABANDONED):
                return _on_abandoned_run(client.get_run(message.run_id), message)
            commands = [f"taskward message read {short}", f'taskward message send --reply-to {short} "..."']
            return Advice(
                f"{message.sender} writes to {message.to}: {message_views.summary(message)}", commands
            )
        if item.handoff_id:
            return _on_receipt(client, item.handoff_id)
        if item.schedule:
            return _on_schedule(client.get_schedule(item.schedule))
        if item.lock_name:
            return Advice(
                f"{item.agent} is disabled, and holds the lock {item.lock_name} until its lease ends. "
                "Make sure that it has stopped before you revoke the lock.",
                [f"taskward unlock -- {shlex.quote(item.lock_name)}"],
            )
        if item.reason is AttentionReason.ACCOUNT_REFUSED and item.agent:
            return _on_refused_account(client.get_agent(item.agent))
        if item.task_id and item.reason:
            return _on_agent(client, item, client.get_task(item.task_id))
        if item.task_id:
            return _on_task(client, item.kind, client.get_task(item.task_id))
        if item.run_id:
            run, short = client.get_run(item.run_id), short_id(item.run_id)
            commands = [f'taskward run message {short} "..."', f"taskward run show {short}"]
            if item.reason is AttentionReason.NOT_TAKEN:
                return Advice(
                    f"Run {short} ({_truncated(run.goal)}) was started for the team {run.team}, and no "
                    "`taskward up` has taken it. Start one in the team's repository, or abandon the run.",
                    [f"taskward up --run {short}", f"taskward run archive {short}"],
                )
            if item.reason is AttentionReason.COORDINATOR_ABSENT:
                by_hand = f"taskward coordinate --run {short} -- COMMAND"
                commands[0] = f"taskward up --run {short}" if run.team else by_hand
            elif item.reason is AttentionReason.COORDINATOR_DISABLED:
                commands[0] = f"taskward run archive {short}"
            what = f"Run {short} ({_truncated(run.goal)}) waits: {run_views.attention_reason(run)}."
            if _changed_nothing(client, run):
                what += " Its tasks are done, and changed nothing. If no change was needed, deliver it."
                return Advice(what, [f"taskward run complete {short}", *commands])
            if run.attention_reason == "no_progress":
                return _on_blocked_run(run, what, list(client.list_tasks(run_id=run.id))[::-1])
            if run.attention_reason == "over_budget":
                what += f" That is {cost(run.usage, run.budget_usd)}."
                raising = [f"taskward run budget {short} USD", f"taskward run resume {short}"]
                if run.team:
                    raising = [f"taskward up --run {short} --budget USD"]
                    what += " If its `up` is still running, use `run budget` and `run resume` instead."
                return Advice(what, [*raising, commands[1]])
            if run.attention_reason in ("turns_failed", "coordinator_stalled") and (
                why := run_views.failure(client.list_turns(run.id))
            ):
                what += f" The last: {excerpt(why, _LONGEST_QUOTE)}"
            return Advice(what, commands)
    except NotFound:
        pass
    return Advice("It has no details.", ["taskward inbox --json"])


def _changed_nothing(client: Client, run: Run) -> bool:
    if run.repository is None or run.repository.head != run.repository.base:
        return False
    tasks = (each for each in client.list_tasks(run_id=run.id) if not each.replaced_by)
    return {each.state for each in tasks if not each.removed_from_scope} == {State.COMPLETED}


def _on_abandoned_run(run: Run, notice: Message) -> Advice:
    short, read = short_id(run.id), f"taskward message read {short_id(notice.id)}"
    if run.state is RunState.CLOSED:
        return Advice(f"{notice.subject}. The run has closed since.", [read])
    return Advice(f"{notice.subject}. Its files are kept.", [f"taskward up --run {short}", read])


def _on_schedule(schedule: Schedule) -> Advice:
    show, trigger, pause = (
        f"taskward schedule {verb} {shlex.quote(schedule.name)}" for verb in ("show", "trigger", "pause")
    )
    if schedule.fault:
        return Advice(f"The schedule {schedule.name} cannot fire. {schedule.fault}", [show, trigger, pause])
    why = next((slot.reason for slot in schedule.slots if slot.outcome is SlotOutcome.SKIPPED), "")
    what = f"The schedule {schedule.name} has skipped {schedule.skipped_in_a_row:,} slots in a row."
    return Advice(f"{what} {why}", [show, pause])


def _on_refused_account(agent: Agent) -> Advice:
    what = f"{agent.name} and the other agents of its account take no work."
    resume = f"taskward agent resume {shlex.quote(agent.name)}"
    return Advice(f"{what} {_truncated(agent.wait.reason)}" if agent.wait else what, [resume])


def _on_blocked_run(run: Run, what: str, tasks: list[Task]) -> Advice:
    ended = [task for task in tasks if not (task.state.live or task.state is State.COMPLETED)]
    blocking = [task for task in ended if not (task.replaced_by or task.removed_from_scope)]
    commands = []
    for task in blocking[:_MOST_TASKS]:
        short = shlex.quote(short_id(task.id))
        what += f" {_named(task)} is {task.state}, and keeps it from being delivered."
        commands += [
            f"taskward retry {short}",
            f'taskward reassign {short} --to NAME "..."',
            f"taskward cancel {short} --remove-from-scope",
        ]
    if more := blocking[_MOST_TASKS:]:
        what += f" The same goes for {len(more)} more."
    short = short_id(run.id)
    commands += [f'taskward run message {short} "..."', f"taskward run show {short}"]
    return Advice(what, [*commands, f"taskward run archive {short}"])


def _on_receipt(client: Client, receipt_id: str) -> Advice:
    receipt = client.get_receipt(receipt_id)
    resolve = f"taskward resolve {short_id(receipt.id)}"
    holder, task = task_views.holder(receipt), short_id(receipt.task_id)
    if receipt.released_at:
        what, go_on = f"{holder} reported late that it has stopped work on {task}.", "--continue"
    else:
        what = f"{holder} may still be working on {task} ({receipt.state}). Make sure that it has stopped."
        go_on = "--continue --attest-stopped"
    return Advice(what, [f"{resolve} {go_on}", f"{resolve} --keep-stopped"])


def _on_agent(client: Client, item: Attention, task: Task) -> Advice:
    short, name = shlex.quote(short_id(task.id)), _named(task)
    instead = [f"taskward reassign {short} --to NAME", f"taskward cancel {short}"]
    agent = shlex.quote(item.agent or "NAME")
    run = client.get_run(task.run_id) if task.run_id else None
    start = f"taskward worker --as {agent}{' --check CHECK' if run and run.require_check else ''}"
    # A plain worker could not land the task's work.
    up = f"taskward up --run {short_id(run.id)}" if run and run.team else None
    match item.reason:
        case AttentionReason.AGENT_ABSENT:
            who = f"{item.agent}, whose worker is" if item.agent else "any agent, and their workers are"
            what = f"{name} is the oldest task that waits for {who} not running or unable to work."
            return Advice(what, [up or f"{start} -- COMMAND", *instead])
        case AttentionReason.NOT_ASKED_FOR:
            where = f"--run {short_id(task.run_id)}" if task.run_id else f"--queue {shlex.quote(task.queue)}"
            what = f"{name} waits, and the workers that could take it ask only for other queues or runs."
            return Advice(what, [up or f"{start} {where} -- COMMAND", *instead])
        case AttentionReason.AGENT_DISABLED:
            return Advice(
                f"{name} is the oldest task that waits for {item.agent}, which is disabled.", instead
            )
        case AttentionReason.AGENT_FAILING:
            # In a run, the coordinator decides what is tried again.
            retry = short if task.run_id else f"--assignee {agent}"
            return Advice(
                f"{item.agent} has failed several tasks in a row. The latest is {name}: "
                f"{excerpt(task.message or 'it gave no reason.', _LONGEST_QUOTE)}",
                [f"taskward show {short}", f"taskward retry {retry}", f"taskward inbox --dismiss {agent}"],
            )
        case _:
            return Advice(f"{name} needs a person: {item.reason}.", [f"taskward show {short}"])


def _named(task: Task) -> str:
    short = shlex.quote(short_id(task.id))
    return f"{short} ({_truncated(task.subject)})" if task.subject else short


def _on_task(client: Client, kind: AttentionKind, task: Task) -> Advice:
    short, name = shlex.quote(short_id(task.id)), _named(task)
    # A task that is only cancelled would still keep its run from being delivered.
    cancel = f"taskward cancel {short}{' --remove-from-scope' if task.run_id else ''}"
    # A question for an agent is shown to a person only once it has stalled.
    if kind is AttentionKind.STALLED and task.state is State.INPUT_REQUIRED:
        kind = AttentionKind.PLAN if task_views.awaits_verdict(task) else AttentionKind.QUESTION
    match kind:
        case AttentionKind.QUESTION:
            return Advice(
                f"{task.assignee} asks on {name}: {_truncated(task.message)}",
                [f'taskward answer {short} "..."'],
            )
        case AttentionKind.PLAN:
            commands = [f"taskward answer {short} --approve", f'taskward answer {short} --reject "..."']
            return Advice(f"{task.assignee} proposes for {name}: {_truncated(task.plan)}", commands)
        case AttentionKind.UNKNOWN_TASK:
            return Advice(f"The state of {name} was lost.", [f"taskward retry {short}", cancel])
        case AttentionKind.OWNER_UNKNOWN:
            return Advice(f"{name} has no provable owner.", [f"taskward reassign {short} --to NAME", cancel])
        case AttentionKind.DEPENDENCY:
            retries = [
                f"taskward retry {shlex.quote(short_id(each.id))}"
                for each in _ended_dependencies(client, task)
            ]
            return Advice(f"{name} waits for a task that ended without completing.", [*retries, cancel])
        case AttentionKind.STALLED:
            return Advice(f"{name} has not moved for an hour.", [f"taskward reassign {short}", cancel])
        case _:
            return Advice(f"{name} needs a person.", [f"taskward show {short}"])


def _ended_dependencies(client: Client, task: Task) -> Iterator[Task]:
    """The last attempt of each dependency that has ended. Earlier attempts can't be retried."""
    for awaited in (block.id for block in task.blocked_by if block.kind == "task"):
        with suppress(NotFound):
            last = lookup.last_attempt(client, awaited)
            if not last.state.live:
                yield last


def _truncated(value: object) -> str:
    text = formats.content(value) or ""
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."
