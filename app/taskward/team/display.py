"""What `up` needs of whoever shows its work."""

from dataclasses import dataclass, field
from typing import Protocol

from taskward.team.status import Status
from taskward.wire import Run


@dataclass(frozen=True)
class Result:
    """How `up` left a run: closed, with its report, or stopped."""

    run: Run
    report: str | None = None
    needs_person: bool = False
    # What the user should know or do, to show last.
    remarks: list[str] = field(default_factory=list)
    branch_is_at_head: bool = False
    # Of a stopped run: each task that it has is done.
    work_is_done: bool = False
    # It was not stopped, since nothing was running and only a person could move it.
    left_waiting: bool = False


class Display(Protocol):
    def say(self, text: str) -> None: ...

    def connected(self, url: str, token: str) -> None:
        """The server is known. It comes before any run."""

    async def show(self, status: Status, *, waiting: bool) -> None:
        """`waiting` is set once it is sure that only a person can move the run."""

    def hide(self, run_id: str) -> None:
        """No more statuses of that run will come."""

    def conclude(self, result: Result) -> None: ...
