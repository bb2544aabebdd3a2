"""What a batch answers."""

from typing import Annotated, Final

from taskward.wire.problems import Problem
from taskward.wire.shapes import Shape, doc
from taskward.wire.tasks import Task

MAX_BATCH: Final = 1000


class Result(Shape, frozen=True, omit_defaults=True):
    """What one item would have been answered alone: a task, or a problem."""

    status: int
    task: Task | None = None
    problem: Problem | None = None
    replayed: Annotated[bool, doc("It is the first reply to the item's `idempotencyKey`.")] = False


class Results(Shape, frozen=True):
    """One result for each item, in their order."""

    results: list[Result]
