"""Queues."""

from typing import Annotated

from taskward.wire.shapes import Shape, doc


class Queue(Shape, frozen=True):
    """The defaults that a queue gives to tasks sent after they were set."""

    name: str
    default_ttl_seconds: Annotated[float | None, doc("The time to live of a task with no deadline.")]
    default_max_attempts: int | None
    warn_before_seconds: Annotated[float | None, doc("How long before a deadline `TASK_EXPIRING` comes.")]
