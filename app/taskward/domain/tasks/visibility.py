"""Who may see a task, and how much of it."""

from typing import Any

from msgspec.structs import replace

from taskward import wire
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal
from taskward.domain.spending import money
from taskward.domain.tasks.task import Task
from taskward.wire import Code

# What a first attempt shows where its inside is hidden. `view` sets every other field.
_UNSET: dict[str, Any] = dict.fromkeys(wire.Task.__struct_fields__)
_PLAIN = replace(wire.Task(**_UNSET), attempt=1, stops=0, needs_human=False, unchanged=False)


def sees(caller: Caller, task: Task) -> bool:
    return (task.envelope.broadcast and task.envelope.team is None) or is_party(caller, task)


def is_party(caller: Caller, task: Task) -> bool:
    """Whether the caller may read all of the task, whatever its state."""
    envelope = task.envelope
    if (
        caller.name in (envelope.originator, envelope.recipient, task.status.assignee)
        or caller.reads_everything
    ):
        return True
    return envelope.team is not None and caller.name in envelope.team.names


def sees_inside(caller: Caller, task: Task) -> bool:
    """Whether the caller may read its notes, history and result.

    A claimed broadcast hides them from others.
    """
    return is_party(caller, task) or (
        task.status.fence == 0 and not task.owner_unknown and sees(caller, task)
    )


def view(caller: Caller, task: Task, *, granted: bool = False) -> wire.Task:
    """`granted` is for the assignee of a later attempt, or of a task that depends on this one.

    It is filled in steps, since Python passes more than 15 keywords three times as slowly.
    """
    envelope, status = task.envelope, task.status
    inside = granted or sees_inside(caller, task)
    shown = replace(
        _PLAIN,
        id=envelope.id,
        originator=envelope.originator,
        to=envelope.recipient,
        subject=envelope.subject,
        body=envelope.body,
        input=envelope.input,
        metadata=envelope.metadata,
        queue=envelope.queue,
        priority=envelope.priority,
        context_id=envelope.context_id,
        expires_at=envelope.expires_at,
        requires_plan=envelope.requires_plan,
        max_attempts=envelope.max_attempts,
        accept_late_release=envelope.accept_late_release,
        sent_at=envelope.sent_at,
    )
    shown = replace(
        shown,
        run_id=envelope.run_id,
        chain_id=envelope.chain_id,
        depends_on=[each.task_id for each in envelope.depends_on] if envelope.depends_on else [],
        state=status.state,
        version=task.version,
        assignee=status.assignee,
        task_assignment_authority=status.task_assignment_authority,
        last_modified_at=status.last_modified_at,
        fence=status.fence,
        awaiting_pickup=status.awaiting_pickup,
        reason=status.reason,
        replaced_by=status.replaced_by,
        blocked_by=list(status.blocked_by) if status.blocked_by and status.state.live else [],
        handoff_id=status.handoff_id,
        removed_from_scope=status.removal is not None,
    )
    if (link := envelope.link) is not None:
        shown = replace(
            shown,
            attempt=link.attempt,
            not_before=task.not_before,
            replaces_task_id=link.replaces,
            handoff_reason=link.reason if inside else None,
            stops=link.uncounted,
        )
    if (slot := envelope.slot) is not None:
        shown = replace(shown, schedule=slot.name, scheduled_at=slot.scheduled_at)
    if not inside:
        return replace(shown, artifacts=[])
    work, lease = task.work, task.lease
    return replace(
        shown,
        lease=lease and wire.Lease(lease.expires_at, lease.worker_id, lease.note),
        message=work.message,
        data=work.data,
        needs_human=status.needs_human,
        output=work.output,
        artifacts=list(work.artifacts),
        check=work.check,
        plan=work.plan,
        approved=status.approved,
        landing=work.landing,
        unchanged=work.unchanged,
        usage=money.shown(status.spent),
        traceparent=str(task.trace_context) if envelope.trace else None,
    )


def conflict(code: Code, detail: str, caller: Caller, task: Task) -> Refusal:
    """A refusal that carries the task as its caller may see it."""
    return Refusal(code, detail, task=view(caller, task))
