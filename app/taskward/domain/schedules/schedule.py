"""A schedule as it is stored, and the rules for which of its slots fire."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, Final

from msgspec.structs import replace

from taskward import wire
from taskward.domain.fields import Request
from taskward.domain.names import AgentName
from taskward.domain.refusals import invalid
from taskward.domain.schedules.requests import ScheduleSettings
from taskward.domain.schedules.timing import Cron, Timing
from taskward.wire import AttentionReason, CatchUp, Overlap, Slot, SlotOutcome
from taskward.wire.shapes import Shape

KEPT_SLOTS: Final = 20
MOST_CAUGHT_UP: Final = 100
SKIPS_TO_ATTENTION: Final = 3
# A restart or a busy moment is not downtime, so even `catchUp: none` fires a slot that is this late.
A_LITTLE_LATE: Final = timedelta(seconds=60)
# How often a backlog looks whether the slot before it has finished.
BACKLOG_PAUSE: Final = timedelta(seconds=5)
# As in Debian's cron, a clock that goes back further than this is taken to have been wrong before.
_CORRECTION: Final = timedelta(hours=3)

_WHY_MISSED = {
    CatchUp.LATEST: "The server was down or behind, and only the latest slot is caught up.",
    CatchUp.NONE: "The server was down or behind, and this schedule catches up nothing.",
    CatchUp.ALL: f"The server was down or behind, and only the last {MOST_CAUGHT_UP} slots are caught up.",
}


class Schedule(Shape, frozen=True, omit_defaults=True):
    name: str
    timing: Timing
    task: dict[str, Any] | None
    run: dict[str, Any] | None
    overlap: Overlap
    catch_up: CatchUp
    created_at: datetime
    updated_by: AgentName
    updated_at: datetime
    # When `next_at` was worked out.
    planned_at: datetime
    next_at: datetime | None = None
    paused: bool = False
    # Missed slots that will still fire, oldest first, and when to try the first of them.
    backlog: tuple[datetime, ...] = ()
    backlog_due_at: datetime | None = None
    # Newest first.
    slots: tuple[Slot, ...] = ()
    last_fired: Slot | None = None
    # No slot of this name has fired for a later time, so a later one need not be looked up.
    fired_through: datetime | None = None
    skips: int = 0
    fault: str | None = None
    need_since: datetime | None = None

    @property
    def due_at(self) -> datetime | None:
        return min(filter(None, [self.next_at, self.backlog_due_at]), default=None)

    @property
    def holds_from(self) -> datetime | None:
        """A clock that goes back beyond this calls for a new `next_at`."""
        return None if self.paused else self.planned_at - _CORRECTION

    @property
    def need(self) -> AttentionReason | None:
        if self.paused:
            return None
        if self.fault:
            return AttentionReason.CANNOT_FIRE
        return AttentionReason.KEEPS_SKIPPING if self.skips >= SKIPS_TO_ATTENTION else None

    def view(self) -> wire.Schedule:
        timing, next_at = self.timing, self.next_at
        return wire.Schedule(
            name=self.name,
            cron=timing.line if isinstance(timing, Cron) else None,
            timezone=timing.timezone if isinstance(timing, Cron) else None,
            every_seconds=None if isinstance(timing, Cron) else timing.seconds,
            task=self.task,
            run=self.run,
            overlap=self.overlap,
            catch_up=self.catch_up,
            paused=self.paused,
            next_at=next_at,
            next_times=[next_at, *islice(timing.after(next_at), 2)] if next_at else [],
            slots=list(self.slots),
            backlog=len(self.backlog),
            skipped_in_a_row=self.skips,
            fault=self.fault,
            created_at=self.created_at,
            updated_by=self.updated_by,
            updated_at=self.updated_at,
        )


def put(old: Schedule | None, name: str, request: ScheduleSettings, by: AgentName, now: datetime) -> Schedule:
    """The schedule with these settings. Unless its times change, no slot is put off or lost."""
    settings: dict[str, Any] = {
        "timing": request.timing,
        "task": _template(request.task),
        "run": _template(request.run),
        "overlap": request.overlap,
        "catch_up": request.catch_up,
        "updated_by": by,
        "updated_at": now,
    }
    if next(request.timing.after(now), None) is None:
        raise invalid("cron", "never fires, since no date has that day of month, month and day of week")
    if old is None:
        new = _planned(Schedule(name=name, created_at=now, planned_at=now, **settings), now)
    else:
        skips = old.skips if request.overlap is Overlap.SKIP else 0
        new = _with_need(old, replace(old, **settings, fault=None, skips=skips), now)
        if (new.timing, new.catch_up) != (old.timing, old.catch_up):
            new = _without_backlog(new, now, "The schedule was changed before these were caught up.")
        if new.timing != old.timing:
            new = _planned(new, now)
    return new if request.paused is None else with_pause(new, now, paused=request.paused)


def with_pause(schedule: Schedule, now: datetime, *, paused: bool) -> Schedule:
    """The times that pass in a pause are no slots, so a resume catches up nothing."""
    if paused == schedule.paused:
        return schedule
    new = _without_backlog(schedule, now, "The schedule was paused before these were caught up.")
    return _with_need(schedule, _planned(replace(new, paused=paused, skips=0), now), now)


def take_due(schedule: Schedule, now: datetime) -> tuple[Schedule, datetime | None]:
    """Moves `next_at` past now, and gives the slot to fire. Other slots are missed, or join the backlog."""
    first, timing, catch_up = schedule.next_at, schedule.timing, schedule.catch_up
    if (holds_from := schedule.holds_from) and now < holds_from:
        return _planned(schedule, now), None
    if first is None or first > now:
        return schedule, None
    most = MOST_CAUGHT_UP if catch_up is CatchUp.ALL else 1
    # One more than can fire, to know the last that is missed.
    due = timing.latest(first, now, most + 1)
    schedule = replace(schedule, next_at=next(timing.after(due[-1]), None), planned_at=now)
    if len(due) == 1 and now - first <= A_LITTLE_LATE:
        return schedule, first
    due = [*schedule.backlog, *due]
    kept = [] if catch_up is CatchUp.NONE else due[-most:]
    if missed := due[: len(due) - len(kept)]:
        schedule = _with_missed(schedule, [min(first, missed[0]), missed[-1]], now, _WHY_MISSED[catch_up])
    if catch_up is CatchUp.ALL:
        return with_backlog(schedule, kept, now), None
    return schedule, kept[0] if kept else None


def with_backlog(schedule: Schedule, backlog: Sequence[datetime], due_at: datetime) -> Schedule:
    return replace(schedule, backlog=tuple(backlog), backlog_due_at=due_at if backlog else None)


def with_slot(schedule: Schedule, slot: Slot) -> Schedule:
    new = replace(schedule, slots=(slot, *schedule.slots)[:KEPT_SLOTS])
    if slot.outcome is SlotOutcome.FIRED:
        through = max(slot.scheduled_at, schedule.fired_through or slot.scheduled_at)
        new = replace(new, last_fired=slot, fired_through=through, skips=0, fault=None)
    elif slot.outcome is SlotOutcome.FAILED:
        new = replace(new, skips=0, fault=slot.reason)
    elif slot.outcome is SlotOutcome.SKIPPED and slot.triggered_by is None:
        new = replace(new, skips=schedule.skips + 1)
    return _with_need(schedule, new, slot.decided_at)


def stop_is_in_doubt(receipt: wire.Receipt) -> bool:
    attested = receipt.resolution is not None and receipt.resolution.attest_stopped
    return receipt.open and receipt.released_at is None and not attested


def _planned(schedule: Schedule, now: datetime) -> Schedule:
    # Only a clock that went back can put these ahead.
    decided = {slot.scheduled_at for slot in schedule.slots}
    times = (time for time in schedule.timing.after(now) if time not in decided)
    planned = replace(schedule, next_at=None if schedule.paused else next(times, None), planned_at=now)
    return with_backlog(planned, schedule.backlog, now)


def _with_need(old: Schedule, new: Schedule, now: datetime) -> Schedule:
    """For as long as the need is the same, so is its time, and it stays one item."""
    return new if new.need is old.need else replace(new, need_since=now if new.need else None)


def _with_missed(schedule: Schedule, times: Sequence[datetime], now: datetime, reason: str) -> Schedule:
    slot = Slot(times[0], SlotOutcome.MISSED, now, reason=reason, missed_through=times[-1])
    return with_slot(schedule, slot)


def _without_backlog(schedule: Schedule, now: datetime, reason: str) -> Schedule:
    if not schedule.backlog:
        return schedule
    return with_backlog(_with_missed(schedule, schedule.backlog, now, reason), (), now)


def _template(request: Request | None) -> dict[str, Any] | None:
    """Only what was given, so that each slot takes the defaults that its queue or team has by then."""
    return None if request is None else request.model_dump(by_alias=True, exclude_unset=True)
