"""The event feed."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from taskward.wire.shapes import Shape, doc
from taskward.wire.tasks import State


class EventType(StrEnum):
    TASK_CREATED = "TASK_CREATED"
    TASK_STATE_CHANGED = "TASK_STATE_CHANGED"
    TASK_UPDATED = "TASK_UPDATED"
    TASK_EXPIRING = "TASK_EXPIRING"
    TASK_UNBLOCKED = "TASK_UNBLOCKED"
    HANDOFF_CHANGED = "HANDOFF_CHANGED"
    MESSAGE_SENT = "MESSAGE_SENT"
    MESSAGE_RETRACTED = "MESSAGE_RETRACTED"
    RUN_CREATED = "RUN_CREATED"
    RUN_REVISED = "RUN_REVISED"
    RUN_REPOSITORY_SET = "RUN_REPOSITORY_SET"
    RUN_BUDGET_SET = "RUN_BUDGET_SET"
    RUN_PAUSED = "RUN_PAUSED"
    RUN_STOPPED = "RUN_STOPPED"
    RUN_RESUMED = "RUN_RESUMED"
    RUN_NEEDS_ATTENTION = "RUN_NEEDS_ATTENTION"
    RUN_CERTIFIED = "RUN_CERTIFIED"
    RUN_SUMMARY = "RUN_SUMMARY"
    RUN_CLOSED = "RUN_CLOSED"
    TURN_STARTED = "TURN_STARTED"
    TURN_ENDED = "TURN_ENDED"
    TOPIC_CREATED = "TOPIC_CREATED"
    TOPIC_UPDATED = "TOPIC_UPDATED"
    POST_ADDED = "POST_ADDED"
    LOCK_ACQUIRED = "LOCK_ACQUIRED"
    LOCK_RELEASED = "LOCK_RELEASED"
    SCHEDULE_CHANGED = "SCHEDULE_CHANGED"
    SCHEDULE_DELETED = "SCHEDULE_DELETED"
    SCHEDULE_FIRED = "SCHEDULE_FIRED"
    SCHEDULE_SKIPPED = "SCHEDULE_SKIPPED"


class Event(Shape, frozen=True, omit_defaults=True):
    """Something that was committed. It names its subject and holds no content."""

    id: Annotated[int, doc("Its place in commit order, and the cursor that follows it.")]
    # Text, not the enum, so that a client can read a newer server's feed.
    type: Annotated[str, doc(f"One of {', '.join(f'`{kind}`' for kind in EventType)}. More may come.")]
    at: datetime
    actor: str
    task_id: str | None
    run_id: str | None
    handoff_id: str | None
    message_id: str | None
    turn_id: str | None
    certificate_id: str | None
    topic_id: str | None
    lock_name: str | None
    previous_state: State | None
    state: Annotated[State | None, doc("A task's state, never a receipt's or a run's.")]
    assignee: str | None
    version: int | None
    last_modified_at: datetime | None
    schedule: Annotated[str | None, doc("Only the events of a schedule have it.")] = None
