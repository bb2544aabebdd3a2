"""Locks: exclusion for a resource that is not a task."""

from datetime import datetime
from typing import Annotated

from taskward.wire.shapes import Shape, doc


class Lock(Shape, frozen=True):
    """One grant of a name."""

    id: Annotated[str, doc("Names this grant, and no later one.")]
    name: str
    holder: str
    fence: Annotated[int, doc("Higher than that of every earlier grant of the name.")]
    acquired_at: datetime
    expires_at: datetime
