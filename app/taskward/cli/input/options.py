"""The options that several commands take."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from taskward.cli.input.values import UNITS
from taskward.wire import Priority
from taskward.wire.text.sums import read_dollars

Body = Annotated[str | None, typer.Option(metavar="TEXT", help="The task in full.")]
BodyFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read the body from a file; - is standard input.")
]
Input = Annotated[str | None, typer.Option(metavar="JSON", help="Any JSON, or @FILE.")]
Metadata = Annotated[str | None, typer.Option(metavar="JSON", help="An object, or @FILE.")]
InQueue = Annotated[str | None, typer.Option(metavar="NAME", help="If not the queue `default`.")]
TaskPriority = Annotated[Priority | None, typer.Option(help="Claims take the highest first.")]
RequiresPlan = Annotated[
    bool, typer.Option("--requires-plan", help="It completes only with an approved plan.")
]
States = Annotated[
    list[str] | None, typer.Option("--state", metavar="STATE", help="Such as failed. Repeatable.")
]
Context = Annotated[str | None, typer.Option("--context", metavar="ID", help="A group of related tasks.")]
InRun = Annotated[str | None, typer.Option("--run", metavar="RUN", help="In this run.")]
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
    return typer.Option(flag, parser=parse_seconds, metavar="TIME", help=help, show_default=False)


def amount(flag: str, help: str) -> Any:
    return typer.Option(flag, parser=parse_dollars, metavar="USD", help=help, show_default=False)


def parse_dollars(text: str | float) -> float:
    usd = read_dollars(str(text))
    if usd is None or not 0 < usd <= 1_000_000:
        hint = " A shell takes $5 for a variable, so leave the sign out." if not str(text).strip("0") else ""
        raise typer.BadParameter(
            f"{text!r} is not a sum above 0 and up to 1000000, such as 20 or 0.50.{hint}"
        )
    return usd


def parse_seconds(text: str | float) -> float:
    found = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)([smhd]?)", str(text).strip().lower())
    if not found:
        raise typer.BadParameter(f"{text!r} is not a time such as 90, 30s, 15m, 2h or 7d")
    return float(found[1]) * UNITS[found[2] or "s"]
