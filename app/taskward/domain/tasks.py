"""A task, as the server holds it. These shapes are stored as JSON: a new field needs a default."""

from datetime import datetime, timedelta
from typing import Any, Final

from msgspec import Struct
from msgspec.structs import replace

from taskward.domain.names import AgentName
from taskward.wire import AUTHORITY, BROADCAST, Artifact, Check, Priority, State
from taskward.wire.shapes import Shape

TICK: Final = timedelta(microseconds=1)
# Stands where a name would, for what any operator may act on.
OPERATORS: Final = "OPERATOR:*"

_RANKS = {Priority.HIGH: 0, Priority.NORMAL: 1, Priority.LOW: 2}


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

    @property
    def broadcast(self) -> bool:
        return self.recipient == BROADCAST

    @property
    def rank(self) -> int:
        return _RANKS[self.priority]


class Status(Shape, frozen=True):
    """What the server owns. It holds no caller's text, so the database may parse it."""

    state: State
    assignee: AgentName | None
    task_assignment_authority: str | None
    last_modified_at: datetime | None = None
    fence: int = 0
    # The fence was given with a lease, so after a question the assignee must claim again.
    leased: bool = False
    awaiting_pickup: bool = False
    needs_human: bool = False
    reason: str | None = None
    warned: bool = False


class Lease(Shape, frozen=True):
    expires_at: datetime
    seconds: float
    worker_id: str | None = None
    note: str | None = None


class Work(Shape, frozen=True, omit_defaults=True):
    """What has been said and made since the task was sent."""

    message: str | None = None
    data: Any = None
    output: Any = None
    artifacts: tuple[Artifact, ...] = ()
    check: Check | None = None


class Offer(Shape, frozen=True):
    """What decides whose claim may take a task."""

    to: str
    originator: AgentName
    queue: str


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
        """A legacy broadcast that someone took, with no proof of who."""
        return self.status.task_assignment_authority is None and self.state is not State.SUBMITTED

    @property
    def deadline(self) -> datetime | None:
        """When the task expires, for as long as it still can."""
        return self.envelope.expires_at if self.state.live else None

    @property
    def warning_due(self) -> datetime | None:
        return self.envelope.warn_at if self.state.live and not self.status.warned else None

    def overdue(self, now: datetime) -> bool:
        return self.deadline is not None and self.deadline <= now

    @property
    def offer(self) -> Offer | None:
        """Set while a claim could take the task."""
        to = self.envelope.recipient if self.state is State.SUBMITTED else None
        if self.status.awaiting_pickup:
            to = self.status.assignee
        return None if to is None else Offer(to, self.envelope.originator, self.envelope.queue)

    @property
    def waits_on(self) -> str | None:
        """Who must act next on a task that has been claimed."""
        if self.owner_unknown:
            return None
        if self.state is State.INPUT_REQUIRED:
            return OPERATORS if self.status.needs_human else self.envelope.originator
        return self.status.assignee if self.state is State.WORKING else None

    def moved(self, state: State, now: datetime, **status: Any) -> "Task":
        """The next version, in another state. Whatever belonged to the old state goes, the lease too."""
        fresh = {
            "state": state,
            "last_modified_at": max(now, (self.status.last_modified_at or now - TICK) + TICK),
            "awaiting_pickup": False,
            "needs_human": False,
        }
        if self.state is State.SUBMITTED:
            # Nobody has owned it yet, so from here on the server can vouch even for a legacy task.
            fresh["task_assignment_authority"] = AUTHORITY
        return replace(
            self, version=self.version + 1, status=replace(self.status, **(fresh | status)), lease=None
        )


def submitted(seq: int, envelope: Envelope) -> Task:
    assignee = None if envelope.broadcast else AgentName(envelope.recipient)
    return Task(seq, 1, envelope, Status(State.SUBMITTED, assignee, AUTHORITY))
