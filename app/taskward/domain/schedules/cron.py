"""Reads cron lines and time zones as people type them, and says what is wrong with one."""

import difflib
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

from taskward.domain.refusals import quoted

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
# By cronsim's name for each field, what it may hold.
_FIELDS = {
    "minute": "0 to 59",
    "hour": "0 to 23",
    "day-of-month": "a day that the month has, or `L` for its last",
    "month": "1 to 12, or `jan` to `dec`",
    "day-of-week": "0 to 7, or `sun` to `sat`; Sunday is 7 at the end of a range",
}
_LONGEST_STEPS = {"minute": 60, "hour": 24, "day-of-month": 31, "month": 12, "day-of-week": 7}
_FORM = "give five: minute, hour, day of month, month and day of week, as in `0 2 * * *`"
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def line(typed: str) -> str:
    """The line, with single spaces. Raises `ValueError` with the cause."""
    fields = _bare(typed).split()
    if fields and fields[0].startswith("@"):
        if (nickname := " ".join(fields).lower()) not in _NICKNAMES:
            raise ValueError(f"is not one of {', '.join(_NICKNAMES)}; for an interval, use `everySeconds`")
        return nickname
    if fields and "=" in fields[0]:
        raise ValueError("starts with a variable; give the five fields alone, and the zone as `timezone`")
    if len(fields) != len(_FIELDS):
        extra = ", with no seconds, year or command" if len(fields) > len(_FIELDS) else ""
        raise ValueError(f"has {len(fields)} field{'' if len(fields) == 1 else 's'}; {_FORM}{extra}")
    _check_fields(dict(zip(_FIELDS, fields, strict=True)))
    return " ".join(fields)


def zone(typed: str) -> str:
    """The zone's name, as the IANA database spells it. Raises `ValueError` with the cause."""
    zones, folded = _zones(), "_".join(_bare(typed).lower().split())
    if folded in zones:
        return zones[folded]
    by_city = {name.rpartition("/")[2]: name for name in zones if "/" in name and not name.startswith("etc/")}
    close = difflib.get_close_matches(folded.rpartition("/")[2], by_city, n=1, cutoff=0.8)
    advice = f"did you mean `{zones[by_city[close[0]]]}`" if close else "use a name like `America/New_York`"
    raise ValueError(f"is `{quoted(typed)}`, which is not a time zone; {advice}, or `UTC`")


def times_after(cron: str, timezone: str, moment: datetime) -> Iterator[datetime]:
    """In UTC, and rising. It ends if the line matches nothing for 50 years."""
    from cronsim import CronSim

    for local in CronSim(_NICKNAMES.get(cron, cron), moment.astimezone(ZoneInfo(timezone))):
        # From within an hour that the autumn repeats, cronsim gives a time in that hour's first pass.
        if (time := local.astimezone(UTC)) > moment:
            yield (moment := time)


def _check_fields(fields: dict[str, str]) -> None:
    from cronsim import CronSim, CronSimError

    try:
        CronSim(" ".join(fields.values()), datetime.now(UTC))
    except CronSimError as error:
        name = str(error).removeprefix("Bad ")
        raise ValueError(f"has the {name} `{quoted(fields[name])}`; use {_FIELDS[name]}") from None
    for name, field in fields.items():
        # Cron takes `*/90` minutes without complaint, and fires every hour.
        if any(int(step) > _LONGEST_STEPS[name] for step in re.findall(r"/(\d+)", field)):
            raise ValueError(f"has the {name} `{field}`, whose step is too long for it; use `everySeconds`")


def _bare(typed: str) -> str:
    return typed.strip().strip(_QUOTES)


@cache
def _zones() -> dict[str, str]:
    """The package's list. A machine's own has names such as `localtime`, on which replicas may differ."""
    return {name.lower(): name for name in resources.files("tzdata").joinpath("zones").read_text().split()}
