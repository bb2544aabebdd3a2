"""Keeps a page small enough to hold in memory, and stops a read that needs more room than it was given."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from taskward.domain.limits import REPLY_BYTES

# The most bytes that this thread may fetch at once, or None for any number.
allowance: ContextVar[int | None] = ContextVar("allowance", default=None)


class Oversized(Exception):
    """Whoever set the allowance runs the read again, when there is room for `size` bytes."""

    def __init__(self, size: int) -> None:
        self.size = size


def check_allowance(size: int) -> None:
    if (most := allowance.get()) is not None and size > most:
        raise Oversized(size)


def fitting(rows: Sequence[Any], limit: int) -> Sequence[Any]:
    """The first rows, up to the limit and up to `REPLY_BYTES` by their `size`.

    There is always at least one.
    """
    weight, shown = 0, rows[:limit]
    for count, row in enumerate(shown):
        if count and weight + row.size > REPLY_BYTES:
            shown = rows[:count]
            break
        weight += row.size
    check_allowance(weight)
    return shown
