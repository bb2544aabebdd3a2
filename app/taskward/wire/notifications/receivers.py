"""How the server's notifications fare."""

from datetime import datetime
from typing import Annotated

from taskward.wire.shapes import Shape, doc


class NotificationReceiver(Shape, frozen=True):
    """One URL of `TASKWARD_NOTIFY`. The URL itself is never shown."""

    id: Annotated[str, doc("A hash of the URL.")]
    position: Annotated[int, doc("Its place in the setting, from 1.")]
    service: str
    sending: Annotated[bool, doc("A message is on its way to it.")]
    sent_at: Annotated[datetime | None, doc("When it last took a message.")]
    failed_at: Annotated[datetime | None, doc("Set if the last try failed.")]
    cause: str | None


class Notifications(Shape, frozen=True):
    """The receivers of the process that answers."""

    receivers: list[NotificationReceiver]
