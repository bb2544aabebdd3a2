"""Puts a schedule's settings into words for a person."""

from taskward.wire import BROADCAST, CatchUp, Overlap, Schedule
from taskward.wire.text.readable import headline
from taskward.wire.text.wording import count, span

_DAY = 86_400
_OVERLAP = {
    Overlap.SKIP: "A slot is skipped while the last one's work goes on",
    Overlap.ALLOW: "A slot fires even while the last one's work goes on",
}
_CATCH_UP = {
    CatchUp.LATEST: "After downtime, the latest missed slot fires",
    CatchUp.NONE: "After downtime, no missed slot fires",
    CatchUp.ALL: "After downtime, the missed slots fire in turn",
}


def timing(schedule: Schedule) -> str:
    """Such as "0 2 * * * (Europe/Paris)" or "every 15 minutes"."""
    if (seconds := schedule.every_seconds) is None:
        return f"{schedule.cron} ({schedule.timezone})"
    length = span(seconds) if seconds % _DAY else count(seconds // _DAY, "day")
    return f"every {length.removeprefix('1 ')}"


def action(schedule: Schedule) -> str:
    """Such as "starts a run of the team shop"."""
    if (task := schedule.task) is not None:
        return f"sends a task to {'any agent' if task['to'] in ('*', BROADCAST) else task['to']}"
    if team := team_of(schedule):
        return f"starts a run of the team {team}"
    return f"starts a run under {(schedule.run or {}).get('coordinator')}"


def team_of(schedule: Schedule) -> str | None:
    return (schedule.run or {}).get("team")


def title(schedule: Schedule, length: int = 100) -> str:
    """The start of its goal, or of its task."""
    made = schedule.run or schedule.task or {}
    return headline(made.get("goal") or made.get("subject") or made.get("body") or "", length)


def rules(schedule: Schedule) -> list[str]:
    return [
        _OVERLAP.get(schedule.overlap, f"Overlap: {schedule.overlap}"),
        _CATCH_UP.get(schedule.catch_up, f"Catch-up: {schedule.catch_up}"),
    ]


def trouble(schedule: Schedule) -> str | None:
    """Why its latest slots made nothing, if they did not."""
    if schedule.fault:
        return f"It cannot fire. {schedule.fault}"
    if not schedule.skipped_in_a_row:
        return None
    why = next((slot.reason for slot in schedule.slots if slot.outcome == "skipped"), None) or ""
    times = "once" if schedule.skipped_in_a_row == 1 else f"{schedule.skipped_in_a_row} times in a row"
    return f"It was skipped {times}. {why}".strip()
