"""Reads when a schedule is to fire, and recognises a cron line that the shell took apart."""

import os
from typing import Any

from taskward.cli.input.options import parse_seconds
from taskward.cli.output.failures import Failure, Status

_CRON_FIELDS = 5
_EXAMPLE = "--cron '0 2 * * *'"


def check_quoting(cron: str | None, left_over: list[str]) -> None:
    """`left_over` are the words that no argument of the command took."""
    fields = (cron or "").split()
    was_split = len(fields) == 1 and not fields[0].startswith("@") and left_over
    was_expanded = len(fields) > _CRON_FIELDS and sum(map(os.path.lexists, fields)) > 1
    if was_split or was_expanded:
        raise Failure(
            "The shell took the cron line apart: outside quotes it splits at spaces, and turns * into "
            f"the names of files. Put the line in single quotes, as in {_EXAMPLE}.",
            Status.USAGE,
        )
    if left_over:
        raise Failure(
            f"There are words left over, from {left_over[0]!r} on. Put the goal or the subject in quotes, "
            "and write a time as one word, such as 12h.",
            Status.USAGE,
        )


def settings(
    cron: str | None, timezone: str | None, every: str | None, *, starts_runs: bool
) -> dict[str, Any]:
    """As arguments of `put_schedule`."""
    if (cron is None) == (every is None):
        raise Failure(f"Say when, with one of {_EXAMPLE} and --every 6h.", Status.USAGE)
    if every is None:
        return {"cron": cron, "timezone": _local_zone() if timezone is None else timezone}
    if timezone is not None:
        raise Failure("--every counts from now, in no zone. For a time of day, use --cron.", Status.USAGE)
    # `--every 24` or `--every 1 day` would spend a budget on one run after another.
    if starts_runs and every.strip()[-1:].isdigit():
        raise Failure("Give --every a unit, in the same word, as in 24h or 1d.", Status.USAGE)
    seconds = parse_seconds(every)
    if round(seconds, 6) % 1 or not round(seconds):
        raise Failure("--every takes a whole number of seconds, and at least one.", Status.USAGE)
    return {"every_seconds": round(seconds)}


def _local_zone() -> str:
    from taskward.cli.schedules import local_zone

    if (name := local_zone.name()) is None:
        raise Failure(
            "The name of this machine's time zone can't be found. Give one, as in --timezone Europe/Paris.",
            Status.USAGE,
        )
    return name
