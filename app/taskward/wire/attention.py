"""What needs a person."""

from datetime import datetime
from typing import Annotated

from taskward.wire.enums import OpenEnum
from taskward.wire.shapes import Shape, doc


class AttentionKind(OpenEnum):
    QUESTION = "question"
    PLAN = "plan"
    RECEIPT = "receipt"
    RUN = "run"
    MESSAGE = "message"
    UNKNOWN_TASK = "unknown_task"
    OWNER_UNKNOWN = "owner_unknown"
    DEPENDENCY = "dependency"
    STALLED = "stalled"
    SCHEDULE = "schedule"


class AttentionReason(OpenEnum):
    """The precise cause, where the kind alone doesn't give it."""

    AGENT_ABSENT = "agent_absent"
    AGENT_DISABLED = "agent_disabled"
    NOT_ASKED_FOR = "not_asked_for"
    AGENT_FAILING = "agent_failing"
    LOCK_ABANDONED = "lock_abandoned"
    COORDINATOR_ABSENT = "coordinator_absent"
    COORDINATOR_DISABLED = "coordinator_disabled"
    STOP_UNCONFIRMED = "stop_unconfirmed"
    NOT_TAKEN = "not_taken"
    ACCOUNT_REFUSED = "account_refused"
    CANNOT_FIRE = "cannot_fire"
    KEEPS_SKIPPING = "keeps_skipping"


class Attention(Shape, frozen=True):
    """Something that needs a person."""

    kind: AttentionKind
    task_id: str | None
    run_id: str | None
    handoff_id: str | None
    message_id: str | None
    since: datetime
    reason: AttentionReason | None = None
    agent: Annotated[str | None, doc("Whom the `reason` is about. Null for a broadcast.")] = None
    lock_name: str | None = None
    team: Annotated[str | None, doc("The team of a run whose coordinator is not there.")] = None
    schedule: Annotated[str | None, doc("The name of a schedule that needs a person.")] = None
