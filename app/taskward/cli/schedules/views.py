"""Formats schedules and their slots for people."""

from collections.abc import Iterable
from datetime import datetime

from taskward.cli.output import formats, terminal
from taskward.cli.output.formats import short_id
from taskward.cli.output.terminal import Cell, Styled
from taskward.wire import Schedule, Slot, SlotOutcome
from taskward.wire.text import schedules as words
from taskward.wire.text.wording import dollars

HEADINGS = ["NAME", "STATE", "WHEN", "NEXT", "LAST", "WHAT"]

_STYLES = {SlotOutcome.SKIPPED: "yellow", SlotOutcome.MISSED: "dim", SlotOutcome.FAILED: "red"}


def row(schedule: Schedule) -> list[Cell]:
    last = schedule.slots[0] if schedule.slots else None
    return [
        schedule.name,
        _state(schedule),
        words.timing(schedule),
        formats.relative(schedule.next_at) if schedule.next_at else "-",
        f"{last.outcome} {formats.relative(last.decided_at)}" if last else "-",
        words.title(schedule),
    ]


def next_times(schedule: Schedule) -> list[str]:
    return [f"{_clock(schedule, each)} ({formats.relative(each)})" for each in schedule.next_times]


def print_schedule(schedule: Schedule) -> None:
    made = dict(schedule.run or schedule.task or {})
    budget = made.pop("budgetUsd", None)
    texts = [(name.capitalize(), made.pop(name, None)) for name in ("goal", "subject", "body")]
    others = {name: value for name, value in made.items() if name not in ("to", "team")}
    terminal.print_fields(
        [
            ("Schedule", schedule.name),
            ("State", _state(schedule)),
            ("Trouble", words.trouble(schedule)),
            ("When", words.timing(schedule)),
            ("Next", "\n".join(next_times(schedule))),
            ("Catching up", formats.count(schedule.backlog, "slot") if schedule.backlog else None),
            ("Does", words.action(schedule)),
            *texts,
            ("Budget", f"{dollars(budget)} for each run" if budget else None),
            ("With", formats.content(others or None)),
            ("Rules", "\n".join(words.rules(schedule))),
            ("Set up", f"by {schedule.updated_by}, {formats.relative(schedule.updated_at)}"),
        ]
    )
    if schedule.slots:
        terminal.print_out("")
        rows: Iterable[list[Cell]] = (
            [_clock(schedule, slot.scheduled_at), _outcome(slot), _result(schedule, slot)]
            for slot in schedule.slots
        )
        terminal.print_table(["SLOT", "OUTCOME", "RESULT"], rows)


def made_by(slot: Slot) -> str:
    return f"run {short_id(slot.run_id)}" if slot.run_id else f"task {short_id(slot.task_id or '')}"


def origin(name: str | None, scheduled_at: datetime | None) -> str | None:
    """For a task or a run that a slot made."""
    return f"{name}, for {formats.clock(scheduled_at)}" if name and scheduled_at else None


def _clock(schedule: Schedule, moment: datetime) -> str:
    """In the schedule's zone. An interval has none, and its times are this machine's."""
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        local = moment.astimezone(ZoneInfo(schedule.timezone) if schedule.timezone else None)
    except ZoneInfoNotFoundError:  # The server may know newer zones.
        local = moment.astimezone()
    return f"{local:%a %Y-%m-%d %H:%M:%S %Z}"


def _state(schedule: Schedule) -> Styled:
    if schedule.paused:
        return Styled("paused", "")
    return Styled("cannot fire", "bold red") if schedule.fault else Styled("active", "cyan")


def _outcome(slot: Slot) -> Styled:
    return Styled(slot.outcome, _STYLES.get(slot.outcome, ""))


def _result(schedule: Schedule, slot: Slot) -> str:
    said = made_by(slot) if slot.outcome is SlotOutcome.FIRED else slot.reason or ""
    if slot.missed_through and slot.missed_through != slot.scheduled_at:
        said = f"So were all until {_clock(schedule, slot.missed_through)}. {said}"
    return f"{said} (triggered by {slot.triggered_by})" if slot.triggered_by else said
