"""Formats tasks and receipts for people."""

from collections.abc import Iterable

from taskward.cli.output import terminal
from taskward.cli.output.formats import clock, content, relative, short_id, when
from taskward.cli.output.terminal import Cell, Styled
from taskward.cli.schedules import views as schedule_views
from taskward.wire import BROADCAST, DEFERRED, Artifact, Check, HistoryEntry, Priority, Receipt, State, Task
from taskward.wire.text.readable import headline, readable
from taskward.wire.text.wording import cost

_NOTE_LENGTH = 200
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


def short_commit(commit: str) -> str:
    return commit[:12]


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
        parts.append(f"{decided.decision} by {decided.by}")
        if decided.attest_stopped:
            parts.append("who attested the stop")
    return ", ".join(parts)


def print_chain(chain: Iterable[Task]) -> None:
    terminal.print_table(
        ["ATTEMPT", "ID", "ASSIGNEE", "STATE"],
        ([str(t.attempt), short_id(t.id), t.assignee or "-", _state(t.state, _remark(t))] for t in chain),
    )


def print_tasks(tasks: Iterable[Task]) -> None:
    terminal.print_table(
        ["ID", "STATE", "FROM", "ASSIGNEE", "QUEUE", "CHANGED", "SUBJECT"],
        (
            [
                short_id(task.id),
                _state(task.state, _follow_up(task)),
                task.originator,
                task.assignee or "-",
                task.queue,
                relative(task.last_modified_at or task.sent_at),
                task.subject or readable(task.body or content(task.input) or "")[:200],
            ]
            for task in tasks
        ),
    )


def print_task(task: Task, receipts: Iterable[Receipt] = ()) -> None:
    asking = task.state is State.INPUT_REQUIRED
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
        ("Schedule", schedule_views.origin(task.schedule, task.scheduled_at)),
        ("Replaces", task.replaces_task_id and short_id(task.replaces_task_id)),
        ("Reassigned", task.handoff_reason),
        ("Replaced by", task.replaced_by and short_id(task.replaced_by)),
        ("Depends on", ", ".join(map(short_id, task.depends_on))),
        ("Blocked by", ", ".join(blocks)),
        ("Not before", when(task.not_before) if task.state is State.SUBMITTED else None),
        *(("Receipt", receipt(each)) for each in receipts),
        ("Sent", when(task.sent_at)),
        ("Changed", when(task.last_modified_at)),
        ("Deadline", when(task.expires_at)),
        ("Lease", _lease(task)),
        ("Cost", cost(task.usage)),
        ("Body", task.body),
        ("Input", content(task.input)),
        ("Metadata", content(task.metadata or None)),
        ("Question" if asking else "Message", task.message),
        ("Data", content(task.data)),
        ("Plan", _plan(task)),
        ("Output", content(task.output)),
        *(("Artifact", _artifact(artifact)) for artifact in task.artifacts),
        ("Check", check(task.check)),
        ("Landed", f"{task.landing.commit}, on {short_commit(task.landing.base)}" if task.landing else None),
    ]
    terminal.print_fields(fields)


def print_history(task: Task, entries: Iterable[HistoryEntry]) -> None:
    def note(entry: HistoryEntry) -> str:
        text = entry.message or entry.reason or ""
        # The task's latest message stands above in full.
        return headline(text if text == task.message else terminal.one_line(text), _NOTE_LENGTH)

    terminal.print_table(
        ["WHEN", "STATE", "BY", "NOTE"], ([clock(e.at), _state(e.state), e.actor, note(e)] for e in entries)
    )


def _follow_up(task: Task) -> str | None:
    """What holds a task back, or what was done about one that ended badly, or what it landed."""
    if task.landing:
        return f"landed {short_commit(task.landing.commit)}"
    if task.unchanged:
        return "changed nothing"
    if task.blocked_by:
        return "blocked"
    if task.reason == DEFERRED:
        return DEFERRED
    if task.replaced_by:
        return "replaced" if task.state is State.CANCELED else "retried"
    return "removed from scope" if task.removed_from_scope else None


def _state(state: State, remark: str | None = None) -> Styled:
    return Styled(f"{state} ({remark})" if remark else state, _STYLES.get(state, ""))


def _remark(task: Task) -> str | None:
    if task.state is State.INPUT_REQUIRED and task.needs_human:
        return "needs a person"
    if task.state is State.WORKING and task.awaiting_pickup:
        return "its assignee must claim it again"
    if task.removed_from_scope:
        return "removed from scope"
    if task.unchanged:
        return "changed nothing"
    return "blocked" if task.blocked_by else task.reason


def _plan(task: Task) -> str | None:
    if task.plan is None:
        return "required" if task.requires_plan else None
    verdict = {None: "awaits a verdict", True: "approved", False: "rejected"}[task.approved]
    return f"{content(task.plan)}\n({verdict})"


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
