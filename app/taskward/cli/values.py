"""Reads what people type: durations, states, JSON, and text from a file."""

import json
import math
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from taskward.cli.failures import Failure, Status
from taskward.cli.text_files import STANDARD_STREAM, marked_encoding
from taskward.wire import State

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}

Body = Annotated[str | None, typer.Option(metavar="TEXT", help="The task in full.")]
BodyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the body from a file; - is standard input.")
]
Input = Annotated[str | None, typer.Option(metavar="JSON", help="Any JSON, or @FILE.")]
States = Annotated[
    list[str] | None, typer.Option("--state", metavar="STATE", help="Such as failed. Repeatable.")
]
Limit = Annotated[int, typer.Option(metavar="N", min=1, help="Show at most this many.")]
Key = Annotated[
    str | None, typer.Option("--key", metavar="KEY", help="Idempotency key: a repeat makes no second one.")
]
MaxAttempts = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Replace a task that fails or lapses, up to N attempts."),
]
AcceptLateRelease = Annotated[
    bool, typer.Option("--accept-late-release", help="A stop confirmed late needs no decision.")
]


def duration(flag: str, help: str) -> Any:
    return typer.Option(flag, parser=_seconds, metavar="TIME", help=help, show_default=False)


def _seconds(text: str | float) -> float:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([smhd]?)", str(text).strip().lower())
    if not found:
        raise typer.BadParameter(f"{text!r} is not a time such as 90, 30s, 15m, 2h or 7d")
    return float(found[1]) * UNITS[found[2] or "s"]


def parse_states(given: list[str] | None) -> list[State]:
    return [_state(spelling) for each in given or [] for spelling in each.split(",")]


def _state(spelling: str) -> State:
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


def read_body(body: str | None, file: Path | None, flag: str = "--body") -> str | None:
    at_most_one({flag: body, "--body-file": file})
    return read_text(file) if file else body


def read_text(file: Path) -> str:
    """A file as editors save it, or for `-` standard input."""
    try:
        raw = sys.stdin.buffer.read() if file == STANDARD_STREAM else file.expanduser().read_bytes()
        return raw.decode(marked_encoding(raw) or "utf-8-sig")
    except OSError as error:
        raise Failure(f"Cannot read {file}: {error.strerror}. Check the path.", Status.USAGE) from None
    except UnicodeDecodeError as error:
        raise Failure(f"{file} is not text at byte {error.start}. Save it as UTF-8.", Status.USAGE) from None


def at_most_one(given: dict[str, object]) -> None:
    if len(flags := [flag for flag, value in given.items() if value is not None]) > 1:
        raise Failure(f"Give only one of {' and '.join(flags)}.", Status.USAGE)
