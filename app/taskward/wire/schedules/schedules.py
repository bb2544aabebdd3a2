"""Schedules, which send a task or start a run at set times."""

from datetime import datetime
from typing import Annotated, Any

from taskward.wire.enums import OpenEnum
from taskward.wire.shapes import Shape, doc


class Overlap(OpenEnum):
    """Whether a slot fires while what the last one made is live, or its stop is in doubt."""

    SKIP = "skip"
    ALLOW = "allow"


class CatchUp(OpenEnum):
    """Which of the slots that came during downtime still fire."""

    LATEST = "latest"
    NONE = "none"
    ALL = "all"


class SlotOutcome(OpenEnum):
    """`skipped` comes from `overlap`, and `missed` from `catchUp`. `failed` means a refusal."""

    FIRED = "fired"
    SKIPPED = "skipped"
    MISSED = "missed"
    FAILED = "failed"


class Slot(Shape, frozen=True):
    """One of a schedule's times, and what came of it."""

    scheduled_at: datetime
    outcome: SlotOutcome
    decided_at: datetime
    task_id: Annotated[str | None, doc("The task that it sent.")] = None
    run_id: Annotated[str | None, doc("The run that it started.")] = None
    reason: Annotated[str | None, doc("Why it did not fire, in words.")] = None
    missed_through: Annotated[
        datetime | None, doc("One entry stands for all the slots missed in a row. This is the last of them.")
    ] = None
    triggered_by: Annotated[str | None, doc("Who asked for it, if it is none of the set times.")] = None


class Schedule(Shape, frozen=True):
    """Sends a task, or starts a run, at set times."""

    name: str
    cron: str | None
    timezone: str | None
    every_seconds: int | None
    task: Annotated[dict[str, Any] | None, doc("The body of a `POST /v1/tasks`.")]
    run: Annotated[dict[str, Any] | None, doc("The body of a `POST /v1/runs`.")]
    overlap: Overlap
    catch_up: CatchUp
    paused: bool
    next_at: Annotated[datetime | None, doc("Null while it is paused.")]
    next_times: Annotated[list[datetime], doc("`nextAt`, and the two times after it.")]
    slots: Annotated[list[Slot], doc("The last 20, the newest first.")]
    backlog: Annotated[int, doc("Missed slots that `catchUp: all` has yet to fire.")]
    skipped_in_a_row: int
    fault: Annotated[str | None, doc("Why it cannot fire, from a failed slot until that is mended.")]
    created_at: datetime
    updated_by: Annotated[str, doc("Who put it last. Its tasks and runs are theirs.")]
    updated_at: datetime
