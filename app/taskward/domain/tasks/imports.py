"""Reads one line of an import file. A task whose owner can't be proved is imported without one."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, field_validator

from taskward.domain.fields import (
    MAX_COUNTER,
    AnyState,
    Counter,
    Flag,
    Label,
    Name,
    Request,
    Time,
    both_spellings,
)
from taskward.domain.names import AgentName, canonical
from taskward.domain.refusals import invalid
from taskward.domain.spending.money import Tally, nanodollars
from taskward.domain.tasks.requests import (
    DEFAULT_LEASE_SECONDS,
    LeaseSeconds,
    NewArtifact,
    NewCheck,
    NewLanding,
    TaskContent,
)
from taskward.domain.tasks.task import FromSchedule, Lease, Link, Status, Task, Work
from taskward.wire import AUTHORITY, BROADCAST, Block, State

# No URL could name a task with one of these ids.
_UNREACHABLE_IDS = frozenset({".", "..", "counts", "batch"})
_ONLY_AFTER_A_CLAIM = frozenset({State.WORKING, State.INPUT_REQUIRED, State.COMPLETED, State.FAILED})
_LAST_YEAR = 9998


class NestedStatus(Request):
    """The `task` of a mailbox's nested form. Anything else in it, a marker too, is ignored."""

    model_config = ConfigDict(extra="ignore")

    state: AnyState | None = None
    assignee: Any = None
    expires_at: Time | None = None


class LeaseLine(Request):
    expires_at: Time
    worker_id: Label | None = None
    note: str | None = None


class BlockLine(Request):
    kind: Literal["handoff", "task"]
    id: Label


class UsageLine(Request):
    input_tokens: Counter = 0
    cached_tokens: Counter = 0
    output_tokens: Counter = 0
    cost_usd: Annotated[float, Field(strict=True, ge=0, le=MAX_COUNTER)] = 0
    unpriced: Counter = 0

    def tally(self) -> Tally:
        tokens = self.input_tokens, self.cached_tokens, self.output_tokens
        return Tally(*tokens, nanodollars(self.cost_usd), self.unpriced)


class Line(TaskContent):
    """A task as `export` writes it, or as a mailbox does."""

    server_owned = both_spellings("removed_from_scope", "traceparent")

    id: Label
    originator: Annotated[Name, Field(alias="from")]
    sent_at: Time | None = None
    task: NestedStatus | None = None
    state: AnyState | None = None
    version: Annotated[Counter, Field(ge=1)] = 1
    assignee: Any = None
    task_assignment_authority: Any = None
    last_modified_at: Time | None = None
    fence: Counter = 0
    lease: LeaseLine | None = None
    # Only in exports: whether the task gave up a lease to ask a question, and the lease's length.
    leased: Flag = False
    lease_seconds: LeaseSeconds = DEFAULT_LEASE_SECONDS
    awaiting_pickup: Flag = False
    message: str | None = None
    data: Any = None
    needs_human: Flag = False
    reason: Label | None = None
    output: Any = None
    artifacts: Annotated[list[NewArtifact], Field(fail_fast=True)] = []
    check: NewCheck | None = None
    landing: NewLanding | None = None
    unchanged: Flag = False
    plan: Any = None
    approved: Flag | None = None
    run_id: Label | None = None
    chain_id: Label | None = None
    attempt: Counter = 1
    stops: Counter = 0
    usage: UsageLine | None = None
    schedule: Name | None = None
    scheduled_at: Time | None = None
    not_before: Time | None = None
    replaces_task_id: Label | None = None
    handoff_reason: str | None = None
    replaced_by: Label | None = None
    blocked_by: Annotated[list[BlockLine], Field(max_length=1000)] = []
    handoff_id: Label | None = None
    # Only in exports: whether its receipt is open, whether its question is a plan, and its chain's last
    # fence.
    handoff_open: Flag = False
    plan_pending: Flag = False
    fence_floor: Counter = 0
    # Those of `dependsOn` that its assignee may not read.
    closed_dependencies: Annotated[list[Label], Field(max_length=500)] = []

    @property
    def link(self) -> Link | None:
        if self.replaces_task_id is None:
            return None
        chain_id = self.chain_id or self.replaces_task_id
        attempt = max(self.attempt, 2)
        place, uncounted = (
            (chain_id, attempt, self.replaces_task_id),
            min(self.stops, attempt - 1),
        )
        return Link(
            *place, self.fence_floor, self.not_before, reason=self.handoff_reason, uncounted=uncounted
        )

    @field_validator("id")
    @classmethod
    def _reachable(cls, task_id: str) -> str:
        if task_id in _UNREACHABLE_IDS:
            raise ValueError("would be read as part of a route; give the task another id")
        return task_id

    @field_validator("last_modified_at", "sent_at", "not_before")
    @classmethod
    def _can_advance(cls, moment: datetime) -> datetime:
        if moment.year > _LAST_YEAR:
            raise ValueError(f"lies after the year {_LAST_YEAR}; correct it")
        return moment


def read_line(fields: Any) -> Line:
    line = Line.parse(fields)
    if line.task is None:
        return line
    nested = {name: value for name, value in line.task if value is not None}
    for name, value in nested.items():
        if getattr(line, name) not in (None, value):
            raise invalid(f"task.{name}", "differs from the same field at the top level; keep one")
    return line.model_copy(update=nested)


def imported(line: Line, seq: int, now: datetime, **decided: Any) -> Task:
    envelope = line.envelope(
        line.id,
        line.originator,
        line.sent_at or now,
        expires_at=line.expires_at,
        # An imported task is in no run, and outside a run retries may overlap. Its sender did not allow that.
        max_attempts=1 if line.run_id else line.max_attempts or 1,
        accept_late_release=bool(line.accept_late_release),
        link=line.link,
        slot=FromSchedule(line.schedule, line.scheduled_at) if line.schedule and line.scheduled_at else None,
        **decided,
    )
    state = line.state or State.SUBMITTED
    assignee, marker = _ownership(line, state)
    claimed = state in _ONLY_AFTER_A_CLAIM or (envelope.broadcast and assignee is not None)
    held = state is State.WORKING and marker is not None
    lease = None
    if held and line.lease is not None and not line.awaiting_pickup:
        lease = Lease(line.lease.expires_at, line.lease_seconds, line.lease.worker_id, line.lease.note)
    status = Status(
        state=state,
        assignee=assignee,
        task_assignment_authority=marker,
        last_modified_at=line.last_modified_at,
        fence=0 if state is State.SUBMITTED else max(line.fence, int(claimed)),
        leased=line.leased or line.awaiting_pickup or lease is not None,
        awaiting_pickup=held and line.awaiting_pickup,
        needs_human=state is State.INPUT_REQUIRED and line.needs_human,
        reason=line.reason,
        plan_pending=state is State.INPUT_REQUIRED and line.plan_pending,
        approved=line.approved,
        blocked_by=tuple(Block(block.kind, block.id) for block in line.blocked_by),
        delayed=state is State.SUBMITTED and line.not_before is not None and line.not_before > now,
        replaced_by=line.replaced_by,
        spent=line.usage.tally() if line.usage else None,
    )
    artifacts = tuple(artifact.stored() for artifact in line.artifacts)
    work = Work(
        line.message,
        line.data,
        line.output,
        artifacts,
        line.check.stored() if line.check else None,
        line.plan,
        line.landing.stored() if line.landing and state is State.COMPLETED else None,
        line.unchanged and state is State.COMPLETED,
    )
    return Task(seq, line.version, envelope, status, lease, work)


def _ownership(line: Line, state: State) -> tuple[AgentName | None, str | None]:
    """The assignee and `taskAssignmentAuthority`. A task has an assignee only if it has that marker."""
    if state is State.UNKNOWN:
        return None, AUTHORITY
    if line.to != BROADCAST:
        return AgentName(line.to), AUTHORITY
    if line.task_assignment_authority != AUTHORITY:
        return None, None
    ended_untaken = state in (State.CANCELED, State.EXPIRED) and line.assignee is None and line.fence == 0
    if state is State.SUBMITTED or ended_untaken:
        return None, AUTHORITY
    if isinstance(line.assignee, str):
        with suppress(ValueError):
            return canonical(line.assignee), AUTHORITY
    return None, None
