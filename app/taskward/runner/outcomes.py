"""What `taskward ask`, `plan` and `fail` leave for the worker, which acts once the command has exited."""

from pathlib import Path
from typing import Literal

import msgspec

from taskward.home import write_line

VARIABLE = "TASKWARD_OUTCOME_FILE"
LONGEST_TEXT = 100_000


class Outcome(msgspec.Struct, frozen=True):
    kind: Literal["ask", "plan", "fail"]
    text: str
    needs_human: bool = False


def leave(file: Path, outcome: Outcome) -> None:
    """The last one counts."""
    write_line(file, msgspec.json.encode(outcome).decode())


def collect(file: Path) -> Outcome | None:
    if not file.is_file():
        return None
    try:
        with file.open("rb") as left:
            return msgspec.json.decode(left.read(8 * LONGEST_TEXT), type=Outcome)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        return Outcome("fail", f"${VARIABLE} is unreadable ({error}). Use `taskward ask`, `plan` or `fail`.")
