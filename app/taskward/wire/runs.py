"""Runs, their coordinators' turns, and their certificates."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Any

import msgspec

from taskward.wire.agents import Skill
from taskward.wire.enums import OpenEnum
from taskward.wire.handoffs import Receipt
from taskward.wire.messages import Message
from taskward.wire.shapes import Shape, doc
from taskward.wire.spending import AccountWait, Usage
from taskward.wire.tasks import Artifact, Block, Check, Landing, State


class RunState(OpenEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    CLOSED = "closed"


class CoordinatorStatus(OpenEnum):
    """`running` while a turn is open."""

    RUNNING = "running"
    WAITING = "waiting_for_org_event"
    NEEDS_ATTENTION = "needs_attention"


class Outcome(OpenEnum):
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Wake(OpenEnum):
    """What starts a turn: every fact, or only one that needs a decision."""

    FACTS = "facts"
    DECISIONS = "decisions"


class Repository(Shape, frozen=True):
    """Where a run's tasks land. The server holds the head, and the git branch follows it."""

    branch: str
    base: Annotated[str, doc("The commit that the run started from.")]
    check: Annotated[str | None, doc("The command that must pass on each commit that lands.")]
    head: Annotated[str, doc("The last commit that landed, or else `base`.")]


class Run(Shape, frozen=True):
    """A team's attempt at one goal."""

    id: str
    goal: str
    coordinator: str
    members: list[str]
    max_attempts: int
    accept_late_release: bool
    require_check: bool
    max_turns: int
    state: RunState
    generation: Annotated[int, doc("Rises with each resume.")]
    work_revision: Annotated[int, doc("Rises with each fact that the coordinator did not write itself.")]
    coordinator_status: CoordinatorStatus
    attention_reason: Annotated[
        str | None,
        doc(
            "`turns_failed`, `max_turns`, `no_progress`, `over_budget`, `coordinator_stalled`, `not_taken`, "
            "`coordinator_absent` or `coordinator_disabled`."
        ),
    ]
    turn_count: int
    task_count: int
    outcome: Annotated[Outcome | None, doc("Set only with a certificate.")]
    certificate_id: str | None
    created_by: str
    created_at: datetime
    closed_at: datetime | None
    team: Annotated[str | None, doc("The team that it was started for.")] = None
    wake: Wake = Wake.FACTS
    repository: Repository | None = None
    awaiting_repository: Annotated[
        bool, doc("Its team has a repository, so it gets no turn and no task until it has its own.")
    ] = False
    budget_usd: Annotated[float | None, doc("The report that reaches it stops the run.")] = None
    usage: Annotated[Usage | None, doc("Of all its tasks and turns.")] = None
    waits: Annotated[
        list[AccountWait], doc("Its agents that wait for a provider. Only a read has them.")
    ] = []
    follows: Annotated[str | None, doc("The closed run that this one follows up.")] = None
    stopped_by: Annotated[str | None, doc("Who stopped it, for as long as it stays paused.")] = None
    schedule: Annotated[str | None, doc("The schedule that started it.")] = None
    scheduled_at: Annotated[datetime | None, doc("The time of that schedule's slot.")] = None
    traceparent: Annotated[str | None, doc("Its place in a trace, as W3C writes it.")] = None


class Trigger(Shape, frozen=True):
    """A fact that a turn is about."""

    kind: Annotated[
        str,
        doc(
            "`goal`, `task_ended`, `task_asked`, `task_progress`, `receipt_closed`, `message`, "
            "`operator_edit`, `resumed` or `idle`."
        ),
    ]
    work_revision: int
    task_id: str | None = None
    handoff_id: str | None = None
    message_id: str | None = None


class Member(Shape, frozen=True):
    name: str
    description: str | None
    skills: list[str | Skill]


class ObservedTask(Shape, frozen=True):
    """A task in brief. Where `truncated` is set, read the task itself for the whole of it."""

    id: str
    to: str
    subject: str | None
    state: State
    version: int
    assignee: str | None
    attempt: int
    replaces_task_id: str | None
    replaced_by: str | None
    depends_on: list[str]
    blocked_by: list[Block]
    removed_from_scope: bool
    reason: str | None
    needs_human: bool
    message: str | None
    data: Any
    plan: Any
    approved: bool | None
    output: Any
    artifacts: Annotated[list[str], doc("Their names, and in brackets the file that one cites.")]
    check: Check | None
    truncated: bool
    handoff_reason: Annotated[str | None, doc("Why this work was reassigned.")] = None
    landing: Landing | None = None
    unchanged: Annotated[bool, doc("It completed, and changed nothing in the repository.")] = False
    usage: Usage | None = None


class Observation(Shape, frozen=True):
    """All that a coordinator needs for one turn."""

    run_id: str
    goal: str
    state: RunState
    work_revision: int
    require_check: bool
    operator: Annotated[str, doc("Who started the run, and can be sent a message.")]
    members: list[Member]
    tasks: list[ObservedTask]
    receipts: list[Receipt]
    messages: list[Message]
    notes: Annotated[str | None, doc("What the last turn noted.")]
    repository: Repository | None = None
    budget_usd: float | None = None
    usage: Usage | None = None
    waits: Annotated[list[AccountWait], doc("The members that wait for a provider.")] = []


class TurnState(OpenEnum):
    OPEN = "open"
    ENDED = "ended"
    FAILED = "failed"
    LAPSED = "lapsed"
    VOIDED = "voided"


# It is keyword-only, so that `OpenedTurn` keeps the order of its arguments.
class _Cost(Shape, frozen=True, kw_only=True):
    usage: Usage | None = None


class Turn(_Cost, frozen=True):
    """One turn of a run's coordinator."""

    id: str
    run_id: str
    number: int
    generation: int
    state: TurnState
    reason: Annotated[
        str | None,
        doc(
            "Why it failed; or, from the server, `waiting_for_org_event`, `time_limit`, `over_budget`, "
            "`deferred` or `run_closed`."
        ),
    ]
    work_revision: Annotated[int, doc("The revision that it began with.")]
    triggers: Annotated[list[Trigger], doc("The facts that no ended turn began with; the last 100.")]
    started_at: datetime
    expires_at: datetime
    ended_at: datetime | None
    notes: str | None


class OpenedTurn(Turn, frozen=True):
    """A new turn, with all that the coordinator's model gets."""

    token: Annotated[str, doc("Opens only the coordinator's allowlist, and dies with the turn.")]
    observation: Observation
    traceparent: Annotated[str | None, doc("The W3C parent for spans of work in this turn.")] = None


class Evidence(Shape, frozen=True):
    """The Completed task that ends one chain."""

    task_id: str
    assignee: str
    output_sha256: str
    check: Check | None
    landing: Landing | None = None
    unchanged: bool = False


class Citation(Shape, frozen=True):
    """A decision that the outcome rests on."""

    kind: Annotated[str, doc("`remove_from_scope`, `continue_replacement` or `keep_stopped`.")]
    task_id: str
    handoff_id: str | None
    by: str
    at: datetime
    event_id: int
    attest_stopped: bool


class Certificate(Shape, frozen=True):
    """It proves who produced what, and which checks passed; not that the work is good."""

    id: str
    run_id: str
    outcome: Outcome
    generation: int
    work_revision: int
    evidence: list[Evidence]
    resolutions: list[Citation]
    summary: Annotated[str | None, doc("The requester's own words. They certify nothing.")]
    requested_by: str
    validator_version: str
    issued_at: datetime
    repository: Annotated[Repository | None, doc("With the head at which the run closed.")] = None
    usage: Annotated[Usage | None, doc("What had been reported when it was issued.")] = None


# An older client drops fields that it does not know, and must still arrive at the server's hash.
# To certify another field of an artifact, give `Evidence` a second hash.
_HASHED = frozenset({"name", "mediaType", "text", "data", "file"})


def output_sha256(output: Any, artifacts: list[Artifact]) -> str:
    return hashlib.sha256(certified_bytes(output, artifacts)).hexdigest()


def certified_bytes(output: Any, artifacts: list[Artifact]) -> bytes:
    """What is hashed: `{"artifacts":…,"output":…}` in UTF-8, with sorted keys and no white space."""
    hashed = [{key: each[key] for key in each.keys() & _HASHED} for each in msgspec.to_builtins(artifacts)]
    result = {"artifacts": hashed, "output": output}
    return json.dumps(result, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def is_evidence(output: Any, artifacts: list[Artifact]) -> bool:
    """Null, blank text, `[]` and `{}` are no result, as an output or inside an artifact."""
    parts = [
        output,
        *(part for artifact in artifacts for part in (artifact.text, artifact.data, artifact.file)),
    ]
    return any(part.strip() if isinstance(part, str) else part not in (None, [], {}) for part in parts)
