"""Who may see a task, and how much of it."""

from taskward import wire
from taskward.domain.identity import Caller
from taskward.domain.refusals import Refusal
from taskward.domain.tasks import Task, Work
from taskward.wire import Code

_NO_WORK = Work()


def sees(caller: Caller, task: Task) -> bool:
    return task.envelope.broadcast or sees_inside(caller, task)


def sees_inside(caller: Caller, task: Task) -> bool:
    """Notes, history and result. Winning a broadcast closes them to the rest of its audience."""
    envelope = task.envelope
    if caller.reads_everything or caller.name in (envelope.originator, envelope.recipient):
        return True
    untaken = task.status.fence == 0 and not task.owner_unknown
    return envelope.broadcast and (untaken or caller.name == task.status.assignee)


def view(caller: Caller, task: Task) -> wire.Task:
    envelope, status = task.envelope, task.status
    inside = sees_inside(caller, task)
    work = task.work if inside else _NO_WORK
    lease = task.lease if inside else None
    return wire.Task(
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
        run_id=None,
        depends_on=[],
        requires_plan=None,
        max_attempts=None,
        accept_late_release=None,
        sent_at=envelope.sent_at,
        state=status.state,
        version=task.version,
        assignee=status.assignee,
        task_assignment_authority=status.task_assignment_authority,
        last_modified_at=status.last_modified_at,
        fence=status.fence,
        lease=None if lease is None else wire.Lease(lease.expires_at, lease.worker_id, lease.note),
        awaiting_pickup=status.awaiting_pickup,
        message=work.message,
        data=work.data,
        needs_human=inside and status.needs_human,
        reason=status.reason,
        output=work.output,
        artifacts=list(work.artifacts),
        check=work.check,
        attempt=0,
        not_before=None,
        replaces_task_id=None,
        replaced_by=None,
        blocked_by=[],
        handoff_id=None,
        plan=None,
        approved=None,
    )


def conflict(code: Code, detail: str, caller: Caller, task: Task) -> Refusal:
    """A refusal that carries the task as its caller may see it."""
    return Refusal(code, detail, task=view(caller, task))
