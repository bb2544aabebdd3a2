"""Finds the name of this machine's time zone, which Python does not give."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DAY = 86_400


def name() -> str | None:
    """Such as Europe/Paris. None if no name can be found that agrees with this machine's clock."""
    return next(filter(_agrees_with_the_clock, _candidates()), None)


def _candidates() -> Iterator[str]:
    given = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if os.path.isabs(given):
        with suppress(OSError):
            yield _in_zoneinfo(os.readlink(given))
        yield _in_zoneinfo(os.path.realpath(given))
        with suppress(OSError, ValueError):
            yield Path("/etc/timezone").read_text(encoding="ascii").strip()
    else:
        yield given
    yield "UTC"


def _in_zoneinfo(path: str) -> str:
    return path.rpartition("zoneinfo/")[2].removeprefix("posix/")


def _agrees_with_the_clock(candidate: str) -> bool:
    """A name may be stale, as in a container, or be a rule such as `CET-1CEST` that names no zone."""
    try:
        zone = ZoneInfo(candidate)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    year = (time.time() + day * _DAY for day in range(0, 365, 7))
    return all(
        datetime.fromtimestamp(moment, zone).utcoffset()
        == timedelta(seconds=time.localtime(moment).tm_gmtoff)
        for moment in year
    )
