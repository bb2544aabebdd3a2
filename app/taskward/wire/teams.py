"""Teams: the settings with which runs are started by name."""

from datetime import datetime
from typing import Annotated

from taskward.wire.runs import Wake
from taskward.wire.shapes import Shape, doc


class Team(Shape, frozen=True):
    """A coordinator, its members, and the defaults of their runs."""

    name: str
    coordinator: str
    members: list[str]
    repository: Annotated[str | None, doc("Text that identifies the repository that it works in, if any.")]
    max_attempts: int
    accept_late_release: bool
    require_check: bool
    max_turns: int
    wake: Wake
    updated_by: str
    updated_at: datetime
    budget_usd: float | None = None
    standing_by: Annotated[bool, doc("Whether a `taskward up` with no goal was lately heard from.")] = False
