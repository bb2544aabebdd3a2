"""How tasks, times and content read for people."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime

from taskward.cli import terminal
from taskward.cli.terminal import Cell, Styled
from taskward.cli.values import UNITS
from taskward.wire import BROADCAST, Artifact, Check, HistoryEntry, Priority, Receipt, State, Task

_NAMED = 10
_STYLES = {
    State.WORKING: "cyan",
    State.INPUT_REQUIRED: "bold yellow",
    State.COMPLETED: "green",
    State.CANCELED: "dim",
    State.FAILED: "red",
    State.REJECTED: "red",
    State.EXPIRED: "magenta",
    State.UNKNOWN: "bold red",
}


def short_id(task_id: str) -> str:
    """The end of a UUID: its start is the time, which tasks share. An imported id stays whole."""
    return task_id[-8:] if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", task_id) else task_id


def count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def some(things: list[str], between: str = ", ") -> str:
    more = [f"and {len(things) - _NAMED} more"] if len(things) > _NAMED else []
    return between.join([*things[:_NAMED], *more])


def span(seconds: float | None) -> str:
    """A duration, exactly, as it would be typed."""
    if seconds is None:
        return "-"
    unit = next((unit for unit, size in UNITS.items() if seconds >= size and seconds % size == 0), "s")
    return f"{seconds / UNITS[unit]:.12g}{unit}"


def relative(moment: datetime) -> str:
    seconds = (moment - datetime.now(UTC)).total_seconds()
    unit = next((unit for unit, size in UNITS.items() if abs(seconds) >= 1.5 * size), "s")
    units = round(abs(seconds) / UNITS[unit])
    return "just now" if not units else f"in {units}{unit}" if seconds > 0 else f"{units}{unit} ago"


def clock(moment: datetime) -> str:
    try:
        moment = moment.astimezone()
    except (OverflowError, ValueError):  # Within a day of the calendar's ends.
        return moment.isoformat(" ", "seconds")
    return moment.replace(tzinfo=None).isoformat(" ", "seconds")


def content(value: object) -> str | None:
    """Text as it is, and other JSON indented once it is long."""
    if value is None or isinstance(value, str):
        return value
    flat = json.dumps(value, ensure_ascii=False)
    return flat if len(flat) <= 70 else json.dumps(value, ensure_ascii=False, indent=2)


def recipient(task: Task) -> str:
    return "any agent" if task.to == BROADCAST else task.to


def ending(task: Task) -> str:
    """The state, with the server's reason and the last note."""
    reason = f" ({task.reason})" if task.reason else ""
    return f"{task.state}{reason}" + (f": {task.message}" if task.message else ".")


def awaits_verdict(task: Task) -> bool:
    return task.plan is not None and task.approved is None


def check(made: Check | None) -> str | None:
    return f"{made.command} (exit {made.exit_code})" if made else None


def holder(stop: Receipt) -> str:
    """Who must stop, and which of its processes."""
    name = stop.holder or "an unknown holder"
    return f"{name} (worker {stop.worker_id})" if stop.worker_id else name


def unconfirmed(stop: Receipt) -> str:
    return f" Nothing shows yet that {holder(stop)} has stopped." if stop.open else ""


def receipt(stop: Receipt) -> str:
    parts = [f"{short_id(stop.id)} for {short_id(stop.task_id)} ({stop.intent}): {stop.state}"]
    parts.append("open" if stop.open else "closed")
    if stop.holder:
        parts.append(f"held by {holder(stop)}")
    if stop.released_at and stop.released_at > stop.requested_at:
        parts.append(f"released after {(stop.released_at - stop.requested_at).total_seconds():.2f}s")
    if decided := stop.resolution:
        parts.append(
            f"{decided.decision} by {decided.by}" + ", who attested the stop" * decided.attest_stopped
        )
    return ", ".join(parts)


def say_chain(chain: Iterable[Task]) -> None:
    terminal.say_table(
        ["ATTEMPT", "ID", "ASSIGNEE", "STATE"],
        ([str(t.attempt), short_id(t.id), t.assignee or "-", _state(t.state, _remark(t))] for t in chain),
    )


def say_tasks(tasks: Iterable[Task]) -> None:
    terminal.say_table(
        ["ID", "STATE", "FROM", "ASSIGNEE", "QUEUE", "CHANGED", "SUBJECT"],
        (
            [
                short_id(task.id),
                _state(task.state),
                task.originator,
                task.assignee or "-",
                task.queue,
                relative(task.last_modified_at or task.sent_at),
                task.subject or (task.body or content(task.input) or "")[:200],
            ]
            for task in tasks
        ),
    )


def say_task(task: Task, receipts: Iterable[Receipt] = ()) -> None:
    asking = task.state is State.INPUT_REQUIRED
    verdict = {None: "awaits a verdict", True: "approved", False: "rejected"}[task.approved]
    blocks = (
        f"{'receipt' if each.kind == 'handoff' else each.kind} {short_id(each.id)}"
        for each in task.blocked_by
    )
    fields: list[tuple[str, Cell | None]] = [
        ("Task", task.id),
        ("Subject", task.subject),
        ("State", _state(task.state, _remark(task))),
        ("From", task.originator),
        ("To", recipient(task) if task.to != task.assignee else None),
        ("Assignee", task.assignee),
        ("Queue", task.queue),
        ("Priority", task.priority if task.priority is not Priority.NORMAL else None),
        ("Context", task.context_id),
        ("Run", task.run_id),
        ("Replaces", task.replaces_task_id and short_id(task.replaces_task_id)),
        ("Replaced by", task.replaced_by and short_id(task.replaced_by)),
        ("Depends on", ", ".join(map(short_id, task.depends_on))),
        ("Blocked by", ", ".join(blocks)),
        ("Not before", when(task.not_before) if task.state is State.SUBMITTED else None),
        *(("Receipt", receipt(each)) for each in receipts),
        ("Sent", when(task.sent_at)),
        ("Changed", when(task.last_modified_at)),
        ("Deadline", when(task.expires_at)),
        ("Lease", _lease(task)),
        ("Body", task.body),
        ("Input", content(task.input)),
        ("Metadata", content(task.metadata or None)),
        ("Question" if asking else "Message", task.message),
        ("Data", content(task.data)),
        (
            "Plan",
            f"{content(task.plan)}\n({verdict})"
            if task.plan is not None
            else "required" * task.requires_plan,
        ),
        ("Output", content(task.output)),
        *(("Artifact", _artifact(artifact)) for artifact in task.artifacts),
        ("Check", check(task.check)),
    ]
    terminal.say_fields(fields)


def say_history(entries: Iterable[HistoryEntry]) -> None:
    terminal.say_table(
        ["WHEN", "STATE", "BY", "NOTE"],
        ([clock(e.at), _state(e.state), e.actor, e.message or e.reason or ""] for e in entries),
    )


def _state(state: State, remark: str | None = None) -> Styled:
    return Styled(f"{state} ({remark})" if remark else state, _STYLES.get(state, ""))


def _remark(task: Task) -> str | None:
    if task.state is State.INPUT_REQUIRED and task.needs_human:
        return "needs a person"
    if task.state is State.WORKING and task.awaiting_pickup:
        return "answered; its assignee must claim it again"
    if task.removed_from_scope:
        return "removed from scope"
    return "blocked" if task.blocked_by else task.reason


def when(moment: datetime | None) -> str | None:
    return f"{clock(moment)} ({relative(moment)})" if moment else None


def _lease(task: Task) -> str | None:
    if not task.lease:
        return None
    parts = [
        f"fence {task.fence}, until {when(task.lease.expires_at)}",
        task.lease.worker_id,
        task.lease.note,
    ]
    return ", ".join(filter(None, parts))


def _artifact(artifact: Artifact) -> str:
    held = artifact.text or artifact.file or content(artifact.data) or ""
    return f"{artifact.name} ({artifact.media_type})\n{held}"
