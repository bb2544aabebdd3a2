"""When a task needs a person."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Final

from taskward.domain.fields import PageRequest, Wait
from taskward.domain.identity.presence import Attendance
from taskward.domain.names import AgentName
from taskward.domain.tasks.claims import may_claim
from taskward.domain.tasks.task import Task
from taskward.wire import BROADCAST, AttentionKind, AttentionReason, State

STALL: Final = timedelta(hours=1)
FAILURES_IN_A_ROW: Final = 3


class AttentionRequest(PageRequest):
    wait: Wait = 0


def need_of(task: Task) -> tuple[AttentionKind, datetime] | None:
    """Why the task needs a person, and from when. The time can be in the future, as for a stall."""
    envelope, status = task.envelope, task.status
    if task.lease is not None or status.state.terminal:
        return None
    if task.state is State.UNKNOWN:
        dealt_with = status.handoff_id is not None or status.replaced_by is not None
        return None if dealt_with else (AttentionKind.UNKNOWN_TASK, task.modified_at)
    if task.owner_unknown:
        return AttentionKind.OWNER_UNKNOWN, task.modified_at
    if task.state is State.SUBMITTED:
        return (AttentionKind.DEPENDENCY, status.stuck_since) if status.stuck_since else None
    for_a_person = status.needs_human or (envelope.from_operator and envelope.team is None)
    if task.state is State.INPUT_REQUIRED and for_a_person:
        return AttentionKind.PLAN if status.plan_pending else AttentionKind.QUESTION, task.modified_at
    return AttentionKind.STALLED, (status.progressed_at or task.modified_at) + STALL


def due_since(task: Task) -> datetime:
    """Since when a claimable task has waited for a claim."""
    return task.status.offered_at or task.modified_at


def why_untaken(
    task: Task, attendance: Attendance, active: Collection[str], disabled: Collection[str]
) -> AttentionReason | None:
    """Why nobody will take a task that has waited too long. None if it hasn't, or if someone may."""
    if (offer := task.offer) is None or attendance.is_recent(due_since(task)):
        return None
    named = active if BROADCAST in offer.to else offer.to
    allowed = [name for name in named if name not in disabled and may_claim(AgentName(name), offer)]
    if any(map(attendance.may_take_work, allowed)):
        return None
    if any(map(attendance.passes_over_work, allowed)):
        return AttentionReason.NOT_ASKED_FOR
    return (
        AttentionReason.AGENT_ABSENT if allowed or BROADCAST in offer.to else AttentionReason.AGENT_DISABLED
    )


def failure_is_dealt_with(task: Task) -> bool:
    """Someone has retried it, or its receipt speaks for it. An automatic retry tells nobody."""
    status = task.status
    return status.handoff_id is not None or (status.replaced_by is not None and not status.continued)
