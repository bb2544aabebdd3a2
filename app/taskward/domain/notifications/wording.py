"""Puts what needs a person, and runs that have closed, into one short message."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple

from taskward import wire
from taskward.domain.tasks.task import Task
from taskward.wire import Attention, AttentionKind, AttentionReason, Outcome
from taskward.wire.text.notifications import sender
from taskward.wire.text.wording import cost, one_line, short_id
from taskward.wire.workspaces.names import DEFAULT

MOST_ENTRIES: Final = 20
_NAME: Final = 80
_QUOTE: Final = 300
_BREAK: Final = "\u200b"
# What a chat would take for a mention, a link, a block of code or a spoiler.
_MARKUP: Final = re.compile(r"@(?=\S)|\](?=[(\[:])|:(?=//)|`(?=`)|\|(?=\|)")
_TAG: Final = re.compile(r"<(?=[^\s=\d])")

_BY_REASON: Final[dict[str, str]] = {
    AttentionReason.AGENT_ABSENT: "{task} waits for {agent}, and no worker is there to take it.",
    AttentionReason.AGENT_DISABLED: "{task} waits for {agent}, which is disabled.",
    AttentionReason.NOT_ASKED_FOR: "{task} waits, and its workers ask only for other queues or runs.",
    AttentionReason.AGENT_FAILING: "{agent} has failed several tasks in a row. The latest is {task}{said}",
    AttentionReason.LOCK_ABANDONED: "{agent} is disabled, and still holds the lock {lock}.",
    AttentionReason.COORDINATOR_ABSENT: "{run} waits, because its coordinator is not there.",
    AttentionReason.COORDINATOR_DISABLED: "{run} waits, because its coordinator is disabled.",
    AttentionReason.NOT_TAKEN: "{run} waits, because no `taskward up` has taken it.",
    AttentionReason.ACCOUNT_REFUSED: "The provider refuses the account of {agent}, so it takes no work.",
    AttentionReason.CANNOT_FIRE: "The schedule {schedule} cannot fire{said}",
    AttentionReason.KEEPS_SKIPPING: "The schedule {schedule} keeps skipping: its last work is not over.",
}
_BY_KIND: Final[dict[str, str]] = {
    AttentionKind.QUESTION: "{assignee} has a question about {task}{said}",
    AttentionKind.PLAN: "{assignee} has a plan for {task}, which needs your approval.",
    AttentionKind.RECEIPT: "{assignee} was asked to stop {task}, and the stop needs your decision.",
    AttentionKind.MESSAGE: "{sender} has written to you{said}",
    AttentionKind.UNKNOWN_TASK: "The state of {task} was lost.",
    AttentionKind.OWNER_UNKNOWN: "Nothing proves who holds {task}.",
    AttentionKind.DEPENDENCY: "{task} waits for a task that ended without completing.",
    AttentionKind.STALLED: "{task} has not moved for an hour.",
}
_BY_NEED: Final[dict[str | None, str]] = {
    "turns_failed": "{run} waits, because three turns of its coordinator failed.",
    "max_turns": "{run} waits, because its coordinator has used all its turns.",
    "no_progress": "{run} waits, because no task can go on.",
    "over_budget": "{run} has reached its budget, and was stopped.",
    "coordinator_stalled": "{run} waits, because its coordinator showed no sign of life.",
}
_ENDINGS: Final[dict[str | None, str]] = {
    Outcome.DELIVERED: "was delivered",
    Outcome.FAILED: "failed",
    Outcome.CANCELLED: "was cancelled",
}


class Entry(NamedTuple):
    text: str
    # The path of its page in the dashboard, in segments.
    page: tuple[str, ...]


def plain(text: str, room: int) -> str:
    """Others' text on one line, which no service takes for markup.

    Apprise escapes for some services, but not a mention in Discord, nor anything for a webhook that passes
    the text on to a chat.
    """
    line = one_line(text[: 10 * room])
    line = line if len(line) <= room else f"{line[:room].rstrip()}…"
    return _TAG.sub("\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}", _MARKUP.sub(rf"\g<0>{_BREAK}", line))


def of_item(
    item: Attention,
    task: Task | None,
    run: wire.Run | None,
    message: wire.Message | None,
    fault: str | None = None,
) -> Entry:
    """Each of the records may be gone. A kind that has no sentence here gets one from its name."""
    said = ": ".join(filter(None, [message.subject, message.body])) if message else task and task.work.message
    sentence = _BY_REASON.get(item.reason or "") or _BY_KIND.get(item.kind)
    if item.kind is AttentionKind.RUN and not item.reason and run:
        sentence = _BY_NEED.get(run.attention_reason)
    if sentence is None or (item.reason and item.reason not in _BY_REASON and not item.handoff_id):
        sentence = f"Something needs you: {(item.reason or item.kind).replace('_', ' ')}."
    text = sentence.format(
        task=_named("task", item.task_id, task.envelope.subject if task else None),
        run=_run("run", run) if run else _named("run", item.run_id, None),
        agent=plain(item.agent or "any agent", _NAME),
        assignee=plain((task and task.status.assignee) or "An agent", _NAME),
        sender=plain(message.sender if message else "An agent", _NAME),
        lock=plain(item.lock_name or "", _NAME),
        schedule=plain(item.schedule or "", _NAME),
        said=f": “{plain(str(fault or said), _QUOTE)}”" if fault or said else ".",
    )
    begins_with_a_noun = sentence.startswith(("{task}", "{run}"))
    return Entry(text[0].upper() + text[1:] if begins_with_a_noun else text, _page_of(item))


def of_unchanged_run(run: wire.Run) -> Entry:
    text = f"{_run('Run', run)} changed nothing. If no change was needed, press Deliver."
    return Entry(text, ("runs", run.id))


def of_closed_run(run: wire.Run, summary: str | None) -> Entry:
    text = f"{_run('Run', run)} {_ENDINGS.get(run.outcome, 'has closed')}"
    if run.repository and run.outcome is Outcome.DELIVERED:
        text += f", on the branch {plain(run.repository.branch, _NAME)}"
    text += f". It cost {cost(run.usage)}." if run.usage else "."
    return Entry(f"{text} “{plain(summary, _QUOTE)}”" if summary else text, ("runs", run.id))


def title(items: int, runs: int, outcome: Outcome | None, workspace: str = DEFAULT) -> str:
    """It holds nobody's text, because services escape a title less than a body, or put it in a header."""
    closed = f"a run {_ENDINGS.get(outcome, 'has closed')}" if runs == 1 else f"{runs:,} runs have closed"
    needs = "1 thing needs you" if items == 1 else f"{items:,} things need you"
    return f"{sender(workspace)}: " + ", and ".join([closed] * bool(runs) + [needs] * bool(items))


def body(linked: Iterable[tuple[str, str]], total: int, home: str, room: int) -> str:
    """As many texts as fit in `room` bytes, each with its link, and then the number of the others."""
    shown: list[str] = []
    room -= len(_more(total, home).encode()) + 2 if total > 1 else 0
    for text, link in linked:
        left = room - len(link.encode()) - 1
        if len(text.encode()) > left:
            if shown:
                break
            text = text.encode()[: max(0, left - 3)].decode(errors="ignore") + "…"
        shown.append(f"{text}\n{link}")
        room -= len(shown[-1].encode()) + 2
    return "\n\n".join(shown + [_more(total - len(shown), home)] * (total > len(shown)))


def _more(number: int, home: str) -> str:
    return f"And {number:,} more.\n{home}"


def _run(noun: str, run: wire.Run) -> str:
    name = _named(noun, run.id, run.goal)
    return f"{name} of the schedule {plain(run.schedule, _NAME)}" if run.schedule else name


def _named(noun: str, subject_id: str | None, words: str | None) -> str:
    name = f"{noun} {plain(short_id(subject_id or ''), _NAME)}"
    return f"{name} “{plain(words, _NAME)}”" if words else name


def _page_of(item: Attention) -> tuple[str, ...]:
    """The first page is where a message is read, and an account is resumed."""
    if item.message_id or item.reason is AttentionReason.ACCOUNT_REFUSED:
        return ()
    if item.schedule:
        return "schedules", item.schedule
    if item.task_id:
        return "tasks", item.task_id
    return ("runs", item.run_id) if item.run_id else ()
