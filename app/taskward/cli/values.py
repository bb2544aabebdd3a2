"""Reads what people type: durations, JSON, text from a file, and short ids."""

import codecs
import json
import math
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from taskward.cli.failures import Failure, Status
from taskward.client import Client
from taskward.client.errors import NotFound
from taskward.wire import State, Task

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

TaskId = Annotated[str, typer.Argument(metavar="ID", help="The task's id, or a unique start or end of it.")]


def duration(flag: str, help: str) -> Any:
    return typer.Option(flag, parser=_seconds, metavar="TIME", help=help, show_default=False)


def _seconds(text: str | float) -> float:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([smhd]?)", str(text).strip().lower())
    if not found:
        raise typer.BadParameter(f"{text!r} is not a time such as 90, 30s, 15m, 2h or 7d")
    return float(found[1]) * UNITS[found[2] or "s"]


def parse_state(spelling: str) -> State:
    try:
        return State.parse(spelling)
    except ValueError as error:
        raise Failure(f"--state {spelling!r} {error}.", Status.USAGE) from None


def parse_json(flag: str, text: str | None) -> Any:
    """JSON as typed, or from `@FILE`."""
    if text is None:
        return None
    try:
        source = read_text(Path(text[1:])) if text.startswith("@") else text
        return json.loads(source, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError) as error:
        advice = """Quote it whole, as in '{"key": "text"}', or give @FILE"""
        raise Failure(f"{flag} is not JSON ({error}). {advice}.", Status.USAGE) from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a number that it can hold")
    return number


def read_text(file: Path) -> str:
    """A file as editors save it, or for `-` standard input."""
    try:
        raw = sys.stdin.buffer.read() if str(file) == "-" else file.expanduser().read_bytes()
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_LE, codecs.BOM_BE)) else "utf-8-sig")
    except OSError as error:
        raise Failure(f"Cannot read {file}: {error.strerror}. Check the path.", Status.USAGE) from None
    except UnicodeDecodeError as error:
        raise Failure(f"{file} is not text at byte {error.start}. Save it as UTF-8.", Status.USAGE) from None


def at_most_one(given: dict[str, object]) -> None:
    if len(flags := [flag for flag, value in given.items() if value is not None]) > 1:
        raise Failure(f"Give only one of {' and '.join(flags)}.", Status.USAGE)


def find_task(client: Client, typed: str) -> Task:
    """The task with that very id, or else the only one whose id starts or ends so."""
    try:
        return client.get_task(typed)
    except NotFound:
        matches = list(client.list_tasks(short_id=typed, limit=4))
    if not matches:
        raise Failure(f"No task that you can see has the id {typed}. See `taskward list`.")
    if len(matches) > 1:
        ids = ", ".join(task.id for task in matches[:3]) + (" and more" if len(matches) > 3 else "")
        raise Failure(f"{typed} matches {ids}. Give more of the id; its end is the distinctive part.")
    return matches[0]
