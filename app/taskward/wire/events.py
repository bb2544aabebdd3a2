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


class Event(Shape, frozen=True):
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
    previous_state: State | None
    state: State | None
    assignee: str | None
    version: int | None
    last_modified_at: datetime | None
