"""A task, as the server holds it. These shapes are stored as JSON: a new field needs a default."""

from datetime import datetime, timedelta
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from taskward.domain.names import AgentName
from taskward.domain.spending.money import Tally
from taskward.domain.traces.trace import Trace
from taskward.wire import (
    AUTHORITY,
    BROADCAST,
    FILE_PREFIX,
    Artifact,
    Block,
    Check,
    Landing,
    Priority,
    State,
    Wake,
    is_evidence,
)
from taskward.wire.shapes import Shape
from taskward.wire.traces.traceparent import Traceparent

TICK: Final = timedelta(microseconds=1)
# Used in place of an agent's name, for what any operator may act on.
OPERATORS: Final = "OPERATOR:*"

RANKS: Final = {Priority.HIGH: 0, Priority.NORMAL: 1, Priority.LOW: 2}


class Team(Shape, frozen=True, omit_defaults=True):
    """What a run's tasks need to know of it. It never changes once there is one, so each has a copy."""

    run_id: str
    coordinator: AgentName
    members: tuple[AgentName, ...]
    require_check: bool
    wake: Wake = Wake.FACTS
    has_repository: bool = False

    @property
    def names(self) -> tuple[AgentName, ...]:
        return (self.coordinator, *self.members)


class Dependency(Shape, frozen=True):
    task_id: str
    chain_id: str
    # Whether the originator could read its result, and so can pass that right on to the assignee.
    readable: bool


class Link(Shape, frozen=True):
    """A replacement's place in its chain."""

    chain_id: str
    attempt: int
    replaces: str
    # The highest fence of the attempts before it.
    fence_floor: int
    not_before: datetime | None = None
    # The id that A2A clients know it by, if it was created in the same step that ended the attempt before it.
    continues: str | None = None
    # The latest reason that anyone gave for replacing an attempt of this chain.
    reason: str | None = None
    # How many of the attempts before it do not count against `max_attempts`.
    uncounted: int = 0
    # The server made it by itself: after a failure, a deferral or the run's stop.
    unasked: bool = False
    # How many attempts in a row were deferred just before it, and by which account the last was.
    deferrals: int = 0
    deferred_by: str | None = None


class FromSchedule(Shape, frozen=True):
    """The slot that made a task or a run."""

    name: str
    scheduled_at: datetime


class Envelope(Shape, frozen=True, omit_defaults=True):
    """The task as it was accepted. It never changes."""

    id: str
    originator: AgentName
    recipient: str
    sent_at: datetime
    queue: str
    priority: Priority
    subject: str | None = None
    body: str | None = None
    input: Any = None
    metadata: dict[str, Any] | None = None
    context_id: str | None = None
    expires_at: datetime | None = None
    warn_at: datetime | None = None
    from_operator: bool = False
    team: Team | None = None
    depends_on: tuple[Dependency, ...] = ()
    requires_plan: bool = False
    max_attempts: int = 1
    accept_late_release: bool = False
    link: Link | None = None
    slot: FromSchedule | None = None
    trace: Trace | None = None

    @property
    def run_id(self) -> str | None:
        return self.team.run_id if self.team else None

    @property
    def chain_id(self) -> str:
        return self.link.chain_id if self.link else self.id

    @property
    def conversation_id(self) -> str:
        return (self.link and self.link.continues) or self.id

    @property
    def attempt(self) -> int:
        return self.link.attempt if self.link else 1

    @property
    def uncounted_attempts(self) -> int:
        return self.link.uncounted if self.link else 0

    @property
    def counted_attempts(self) -> int:
        """How many of `max_attempts` its chain has used, with this one."""
        return self.attempt - self.uncounted_attempts

    @property
    def originators(self) -> tuple[AgentName, ...]:
        """The sender, and the coordinator, who acts as the originator of every task of its run."""
        return (self.originator, self.team.coordinator) if self.team else (self.originator,)

    @property
    def audience(self) -> tuple[str, ...]:
        """Who may claim it: names, or `AGENT:*`."""
        return self.team.members if self.team and self.broadcast else (self.recipient,)

    @property
    def delay(self) -> timedelta:
        """How long a retry waits before it can be claimed."""
        return ((self.link and self.link.not_before) or self.sent_at) - self.sent_at

    @property
    def broadcast(self) -> bool:
        return self.recipient == BROADCAST

    @property
    def rank(self) -> int:
        return RANKS[self.priority]


class Removal(Shape, frozen=True):
    """An operator's decision that a run can be delivered without this task."""

    by: AgentName
    at: datetime
    event_id: int


class Status(Shape, frozen=True, omit_defaults=True):
    """The fields that the server owns. They hold no caller's text, so the database may parse them."""

    state: State
    assignee: AgentName | None
    task_assignment_authority: str | None
    last_modified_at: datetime | None
    fence: int = 0
    # The fence was given with a lease, so after a question the assignee must claim again.
    leased: bool = False
    awaiting_pickup: bool = False
    needs_human: bool = False
    reason: str | None = None
    warned: bool = False
    # The last progress since `last_modified_at`.
    progressed_at: datetime | None = None
    # The open question is a plan.
    plan_pending: bool = False
    approved: bool | None = None
    # The version that the verdict on its plan made, which finds that verdict in its history.
    verdict_version: int | None = None
    # What holds a claim back: other tasks and receipts, a retry's delay, and a paused run.
    blocked_by: tuple[Block, ...] = ()
    delayed: bool = False
    paused: bool = False
    # Where a step of the clock has moved the end of the delay to.
    not_before: datetime | None = None
    # Set once a task that this one depends on has ended without completing.
    stuck_since: datetime | None = None
    # Other tasks depend on this chain. The flag saves a query each time a task ends.
    has_dependents: bool = False
    # When it last became claimable, unless it has been so since it was sent.
    offered_at: datetime | None = None
    handoff_id: str | None = None
    replaced_by: str | None = None
    # It was replaced in the step that ended it, so A2A clients see the replacement as the same task.
    continued: bool = False
    # An A2A client has a webhook for it. The flag saves a query at each change.
    pushed: bool = False
    removal: Removal | None = None
    spent: Tally | None = None
    # When its present wait or attempt began, if its spans are recorded and that was after it was sent.
    phase_since: datetime | None = None


class Lease(Shape, frozen=True):
    expires_at: datetime
    seconds: float
    worker_id: str | None = None
    note: str | None = None


class Work(Shape, frozen=True, omit_defaults=True):
    """The notes and results that have been added since the task was sent."""

    message: str | None = None
    data: Any = None
    output: Any = None
    artifacts: tuple[Artifact, ...] = ()
    check: Check | None = None
    plan: Any = None
    landing: Landing | None = None
    unchanged: bool = False

    @property
    def file_ids(self) -> set[str]:
        return {each.file.removeprefix(FILE_PREFIX) for each in self.artifacts if each.file}

    @property
    def check_passed(self) -> bool:
        return self.check is not None and self.check.exit_code == 0

    @property
    def is_evidence(self) -> bool:
        return self.landing is not None or is_evidence(self.output, list(self.artifacts))

    @property
    def lacks_check(self) -> bool:
        """Whether it falls short in a run that requires checks. Where nothing changed, none is needed."""
        return not (self.check_passed or self.unchanged)


class Offer(Shape, frozen=True):
    """What decides whose claim may take a task."""

    to: tuple[str, ...]
    originator: AgentName
    queue: str
    run_id: str | None = None


class Task(Struct, frozen=True):
    # Its place in the intake, which orders tasks that share a timestamp.
    seq: int
    version: int
    envelope: Envelope
    status: Status
    lease: Lease | None = None
    work: Work = Work()

    @property
    def id(self) -> str:
        return self.envelope.id

    @property
    def state(self) -> State:
        return self.status.state

    @property
    def modified_at(self) -> datetime:
        return self.status.last_modified_at or self.envelope.sent_at

    @property
    def claimed(self) -> bool:
        return self.status.fence > 0 and self.state is not State.UNKNOWN

    @property
    def owner_unknown(self) -> bool:
        """Whether it is an imported broadcast that was claimed, with no proof of who claimed it."""
        return self.status.task_assignment_authority is None and self.state is not State.SUBMITTED

    @property
    def deadline(self) -> datetime | None:
        """When the task expires, for as long as it still can."""
        return self.envelope.expires_at if self.state.live else None

    @property
    def warning_due(self) -> datetime | None:
        return self.envelope.warn_at if self.state.live and not self.status.warned else None

    def overdue(self, now: datetime) -> bool:
        expires_at = self.envelope.expires_at
        return expires_at is not None and expires_at <= now and self.state.live

    @property
    def offered_to(self) -> tuple[str, ...]:
        """Whose claim could take the task now."""
        status = self.status
        if status.blocked_by or status.delayed or status.paused:
            return ()
        if status.awaiting_pickup and status.assignee is not None:
            return (status.assignee,)
        return self.envelope.audience if status.state is State.SUBMITTED else ()

    @property
    def offer(self) -> Offer | None:
        envelope, to = self.envelope, self.offered_to
        return Offer(to, envelope.originator, envelope.queue, envelope.run_id) if to else None

    @property
    def not_before(self) -> datetime | None:
        link = self.envelope.link
        return self.status.not_before or (link.not_before if link else None)

    @property
    def delay_ends(self) -> datetime | None:
        return self.not_before if self.status.delayed and self.state.live else None

    @property
    def may_be_executing(self) -> bool:
        """False for a task that was never claimed, has ended, or gave up its lease by asking."""
        if self.state is State.INPUT_REQUIRED:
            return not self.status.leased
        return self.state is State.WORKING and not self.status.awaiting_pickup

    @property
    def trace_context(self) -> Traceparent | None:
        """The parent for work on it: its attempt's span while there is one, and otherwise its own."""
        if (trace := self.envelope.trace) is None:
            return None
        return (
            trace.part(f"attempt {self.id} {self.status.fence}") if self.may_be_executing else trace.context
        )

    @property
    def unmet_dependencies(self) -> list[Dependency]:
        """Those that still block it. One that was met stays met, even if retention deletes it."""
        waiting = {block.id for block in self.status.blocked_by if block.kind == "task"}
        return [each for each in self.envelope.depends_on if each.task_id in waiting]

    @property
    def highest_fence(self) -> int:
        link = self.envelope.link
        return max(self.status.fence, link.fence_floor) if link else self.status.fence

    def had_fence(self, fence: int) -> bool:
        """Whether some claim of this task, the latest or an earlier one, was given that fence."""
        link = self.envelope.link
        return (link.fence_floor if link else 0) < fence <= self.status.fence

    @property
    def waits_on(self) -> str | None:
        """Who must act next on a task that has been claimed."""
        if self.owner_unknown:
            return None
        if self.state is State.INPUT_REQUIRED:
            return OPERATORS if self.status.needs_human else self.envelope.originators[-1]
        return self.status.assignee if self.state is State.WORKING else None

    def marked(self, **status: Any) -> "Task":
        """A copy with internal status fields changed. No reply shows them, so the version stays."""
        return replace(self, status=replace(self.status, **status))

    def updated(self, **status: Any) -> "Task":
        """The next version, in the same state."""
        return replace(self, version=self.version + 1, status=replace(self.status, **status))

    def moved(self, state: State, now: datetime, **status: Any) -> "Task":
        """The next version, in another state. The lease and the old state's flags are cleared."""
        fresh = {
            "state": state,
            "last_modified_at": max(now, (self.status.last_modified_at or now - TICK) + TICK),
            "awaiting_pickup": False,
            "needs_human": False,
            "plan_pending": False,
            "progressed_at": None,
        }
        if self.state is State.SUBMITTED:
            # Nobody has owned it yet, so even for an imported task the server now knows who the owner is.
            fresh["task_assignment_authority"] = AUTHORITY
        return replace(
            self, version=self.version + 1, status=replace(self.status, **(fresh | status)), lease=None
        )


def submitted(seq: int, envelope: Envelope) -> Task:
    assignee = None if envelope.broadcast else AgentName(envelope.recipient)
    return Task(seq, 1, envelope, Status(State.SUBMITTED, assignee, AUTHORITY, last_modified_at=None))
