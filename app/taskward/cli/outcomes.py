"""The commands by which a worker's command says how its task shall end. They need no network."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from taskward.cli import terminal
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, Status
from taskward.cli.values import read_text
from taskward.runner import outcomes

Text = Annotated[str, typer.Argument(metavar="TEXT", help="The text, or - for standard input.")]
Human = Annotated[bool, typer.Option("--human", help="Only an operator may answer.")]


def ask(connection: Connection, text: Text, human: Human = False) -> None:
    """Inside a worker's command: ask a question, then exit."""
    _leave(
        "ask", text, human, "The question is sent when you exit. You will be started again with the answer."
    )


def plan(connection: Connection, text: Text, human: Human = False) -> None:
    """Inside a worker's command: propose a plan, then exit."""
    _leave("plan", text, human, "The plan is sent when you exit. You will be started again with the verdict.")


def fail(connection: Connection, text: Text) -> None:
    """Inside a worker's command: fail the task, then exit."""
    _leave("fail", text, False, "The task fails when you exit.")


def _leave(kind: Literal["ask", "plan", "fail"], text: str, human: bool, what_next: str) -> None:
    if not (file := os.environ.get(outcomes.VARIABLE)):
        raise Failure(f"`taskward {kind}` works only inside a command of `taskward worker`.", Status.USAGE)
    text = read_text(Path(text)) if text == "-" else os.fsencode(text).decode(errors="replace")
    if not text.strip() or len(text) > outcomes.LONGEST_TEXT:
        raise Failure(f"Give a text of 1 to {outcomes.LONGEST_TEXT:,} characters.", Status.USAGE)
    outcomes.leave(Path(file), outcomes.Outcome(kind, text, human))
    terminal.tell(what_next)
