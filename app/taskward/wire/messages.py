"""Plain messages."""

from datetime import datetime

from msgspec import field

from taskward.wire.shapes import Shape


class Message(Shape, frozen=True, kw_only=True):
    """Words from one identity to another. It has no state and no assignee."""

    id: str
    sender: str = field(name="from")
    to: str
    body: str | None
    run_id: str | None
    sent_at: datetime
