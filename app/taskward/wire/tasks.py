"""Tasks, as a caller sees them."""

import re
from datetime import datetime
from typing import Annotated, Any, Final

from msgspec import Struct, field

from taskward.wire.enums import OpenEnum
from taskward.wire.shapes import Shape, doc, owned
from taskward.wire.spending import Usage

BROADCAST: Final = "AGENT:*"
AUTHORITY: Final = "memory-core.v1"
# Two of the reasons for which a task ends.
DEFERRED: Final = "deferred"
TASK_BUDGET: Final = "task_budget"


class State(OpenEnum):
    """Where a task stands. Completed, Canceled, Failed, Rejected and Expired are terminal."""

    SUBMITTED = "Submitted"
    WORKING = "Working"
    INPUT_REQUIRED = "InputRequired"
    COMPLETED = "Completed"
    CANCELED = "Canceled"
    FAILED = "Failed"
    REJECTED = "Rejected"
    EXPIRED = "Expired"
    UNKNOWN = "Unknown"

    @classmethod
    def parse(cls, spelling: str) -> "State":
        """Reads any usual spelling: `InputRequired`, `input-required`, `TASK_STATE_INPUT_REQUIRED`."""
        if spelling in _NAMES:
            return _NAMES[spelling]
        letters = re.sub(r"[-_ ]", "", spelling.lower()).removeprefix("taskstate")
        if letters not in _SPELLINGS:
            raise ValueError(f"is not a state; use one of {', '.join(cls)}")
        return _SPELLINGS[letters]

    @property
    def live(self) -> bool:
        return self in _LIVE

    @property
    def terminal(self) -> bool:
        """`Unknown` is neither live nor terminal, and so is a state that only a newer release defines."""
        return self in _TERMINAL


_LIVE = frozenset({State.SUBMITTED, State.WORKING, State.INPUT_REQUIRED})
_TERMINAL = frozenset({State.COMPLETED, State.CANCELED, State.FAILED, State.REJECTED, State.EXPIRED})
_NAMES = {state.value: state for state in State}
_SPELLINGS = {state.lower(): state for state in State} | {"cancelled": State.CANCELED}


class Priority(OpenEnum):
    """Claims take high before normal before low, and the oldest first within each."""

    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Lease(Shape, frozen=True):
    """How long the assignee holds the task without another heartbeat."""

    expires_at: datetime
    worker_id: str | None
    note: str | None


class Artifact(Shape, frozen=True, omit_defaults=True):
    """A named part of a result. It holds one of `text`, `data` and `file`."""

    name: str
    media_type: str
    text: str | None = None
    data: Any = None
    file: str | None = None


class Check(Shape, frozen=True):
    """A command that tested the result. It passed if it exited with 0."""

    command: str
    exit_code: int


class Landing(Shape, frozen=True):
    """The commit that a task put on its run's branch, and the head that it was made on."""

    base: str
    commit: str


class Block(Shape, frozen=True):
    """Something that must end before a task can be claimed."""

    kind: Annotated[str, doc("`handoff` or `task`.")]
    id: str


class Task(Shape, frozen=True, kw_only=True):
    """A piece of work. Those who lost a broadcast see its state and owner, but no notes or result."""

    id: Annotated[str, owned("Opaque text.")]
    originator: Annotated[str, owned("The originator: whoever sent the task.")] = field(name="from")
    to: Annotated[str, doc("The recipient, or `AGENT:*`. A broadcast's audience is not its owner.")]
    subject: str | None
    body: str | None
    input: Any
    metadata: dict[str, Any] | None
    queue: str
    priority: Priority
    context_id: str | None
    expires_at: Annotated[datetime | None, doc("The deadline. Activity never renews it.")]
    run_id: str | None
    depends_on: list[str]
    requires_plan: bool
    max_attempts: int
    accept_late_release: bool

    sent_at: Annotated[datetime, owned("When the server accepted the task.")]
    state: Annotated[State, owned("Changed only by a transition.")]
    version: Annotated[int, owned("Rises with each change. It is also the `ETag`.")]
    assignee: Annotated[
        str | None,
        owned(
            "The task's one owner. It is server-owned: a value in a request is ignored. It is the recipient "
            "of a direct task, and null on a broadcast until an agent wins it. A broadcast's audience is "
            "not its owner: from the win on, authority is checked against this field alone."
        ),
    ]
    task_assignment_authority: Annotated[
        str | None, owned("`memory-core.v1` where the server vouches for `assignee`; null on legacy imports.")
    ]
    last_modified_at: Annotated[datetime | None, owned("The last change of state; null before the first.")]
    fence: Annotated[int, owned("Rises with each claim. A write under a lease must quote it.")]
    lease: Annotated[Lease | None, owned("Set while a claim holds the task.")]
    awaiting_pickup: Annotated[bool, owned("The assignee must claim again, as after an answer.")]
    message: Annotated[str | None, owned("The latest note, question or answer.")]
    data: Annotated[Any, owned("JSON that came with `message`.")]
    needs_human: Annotated[bool, owned("Only an operator may answer the open question.")]
    reason: Annotated[str | None, owned("The server's code for an ending, such as `lease_lapsed`.")]
    output: Annotated[Any, owned("The result.")]
    artifacts: Annotated[list[Artifact], owned("More of the result. The list only grows.")]
    check: Annotated[Check | None, owned("The command that tested the result.")]
    chain_id: Annotated[str, owned("The id of the first attempt, which names the whole chain.")]
    attempt: Annotated[int, owned("The task's place in its chain, from 1.")]
    not_before: Annotated[datetime | None, owned("A retry or a deferred task cannot be claimed before this.")]
    replaces_task_id: Annotated[str | None, owned("The attempt before this one.")]
    replaced_by: Annotated[str | None, owned("The attempt after this one.")]
    blocked_by: Annotated[list[Block], owned("Nobody can claim the task while this is not empty.")]
    handoff_id: Annotated[str | None, owned("The receipt for stopping this task's execution.")]
    removed_from_scope: Annotated[bool, owned("An operator said that its run can be delivered without it.")]
    plan: Annotated[Any, owned("The assignee's latest plan.")]
    approved: Annotated[bool | None, owned("The originator's verdict on that plan.")]
    handoff_reason: Annotated[
        str | None, owned("On a replacement: the latest reason given for reassigning this work. Heed it.")
    ] = None
    landing: Annotated[Landing | None, owned("What it put on its run's branch.")] = None
    unchanged: Annotated[bool, owned("It completed in a run with a repository, and changed nothing.")] = False
    stops: Annotated[
        int,
        owned("How many earlier attempts were stopped with the run, or deferred. `maxAttempts` omits them."),
    ] = 0
    usage: Annotated[Usage | None, owned("This attempt's model calls. It changes with no new version.")] = (
        None
    )
    schedule: Annotated[
        str | None, owned("The schedule that sent it, or the first attempt of its chain.")
    ] = None
    scheduled_at: Annotated[datetime | None, owned("The time of that schedule's slot.")] = None
    traceparent: Annotated[
        str | None, owned("The W3C parent for spans of work on it. While it is held, that is its attempt.")
    ] = None

    @property
    def retries_left(self) -> int:
        """How many more attempts the server makes by itself, if this one and those after it fail."""
        return 0 if self.reason == TASK_BUDGET else max(0, self.max_attempts - (self.attempt - self.stops))


class HistoryEntry(Shape, frozen=True):
    """One change of a task."""

    version: int
    at: datetime
    actor: Annotated[str, doc("Who made it. The server's own names start with `system:`.")]
    previous_state: State | None
    state: State
    assignee: str | None
    fence: int
    message: Annotated[str | None, doc("The note, question or answer that came with the change.")]
    data: Any
    reason: str | None
    artifact_indexes: Annotated[list[int], doc("The places in the task's `artifacts` that it added.")] = []
    origin: Annotated[Any, doc("The A2A message that made the change, if one did.")] = None
    approved: Annotated[bool | None, doc("The verdict, if the change answered a plan.")] = None


class Claims(Shape, frozen=True):
    """The tasks that a claim won, already Working. The list is empty when there were none."""

    tasks: list[Task]


class Counts(Struct, frozen=True, rename="pascal"):
    """How many tasks are in each state."""

    submitted: int
    working: int
    input_required: int
    completed: int
    canceled: int
    failed: int
    rejected: int
    expired: int
    unknown: int


class Pulse(Shape, frozen=True):
    """What waits for the caller. Ended and overdue tasks never count."""

    actionable: Annotated[bool, doc("There is something to claim, answer, read or go on with.")]
    claimable: Annotated[int, doc("Tasks that a claim would return.")]
    working: Annotated[int, doc("Working tasks that the caller owns. Actionable if they have no lease.")]
    input_required: Annotated[int, doc("Questions for the caller to answer.")]
    unread: Annotated[int, doc("Unread messages. Only a direct one is actionable.")]
