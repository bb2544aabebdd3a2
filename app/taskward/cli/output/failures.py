"""Exit statuses, and the one line that says what went wrong and what to do."""

import os
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from taskward.cli.output import terminal
from taskward.client import errors
from taskward.client.endpoint import under_runner
from taskward.home import own_workspace
from taskward.variables import BadVariable
from taskward.wire.workspaces.names import DEFAULT


class Status(IntEnum):
    OK = 0
    NOTHING = 1
    USAGE = 2
    REFUSED = 3
    UNREACHABLE = 4
    NOT_COMPLETED = 5
    TIMEOUT = 6
    UNVERIFIED = 7
    FAULT = 70
    LOCK_HELD = 75
    LOCK_LOST = 76
    NOT_STARTED = 127
    CLOSED_PIPE = 141


class Failure(Exception):
    """Ends a command with one line on standard error."""

    def __init__(self, message: str, status: int = Status.REFUSED) -> None:
        super().__init__(message)
        self.status = status


class NothingToDo(Exception):
    """Ends a command with status 1, which no error has."""


def run_command(command: Callable[[], object]) -> int:
    """Runs a command, reports what it raises, and returns the exit status."""
    terminal.prepare()
    try:
        status = command()
        sys.stdout.flush()
    except NothingToDo:
        return Status.NOTHING
    except Exception as error:
        return _report(error)
    return status if isinstance(status, int) else Status.OK


def _report(error: Exception) -> int:
    if isinstance(error, terminal.ClosedPipe | BrokenPipeError):
        _drop_output()
        return Status.CLOSED_PIPE
    message, status = _explain(error)
    with suppress(OSError, terminal.ClosedPipe):
        if status == Status.FAULT and not isinstance(error, OSError | Failure):
            terminal.print_err("".join(traceback.format_exception(error)))
        terminal.print_err(f"taskward: {terminal.one_line(message)}")
    try:
        sys.stdout.flush()
    except OSError:
        _drop_output()
    return status


def _explain(error: Exception) -> tuple[str, int]:
    match error:
        case Failure():
            return str(error), error.status
        case errors.BadSettings() | errors.InvalidContent() | BadVariable():
            return str(error), Status.USAGE
        case errors.Unreachable() if error.maybe_applied:
            return f"{error} The change may have been made: look before you repeat it.", Status.UNREACHABLE
        case errors.Unreachable():
            return f"{error} Start it with `taskward serve`, or set TASKWARD_URL.", Status.UNREACHABLE
        case errors.UnexpectedReply() | errors.Unavailable() | errors.RateLimited() | errors.InternalError():
            return str(error), Status.UNREACHABLE
        case errors.Unauthorized() if under_runner():
            return "This task or turn is over, and its token with it. Stop work.", Status.REFUSED
        case errors.Unauthorized() if (workspace := own_workspace()) != DEFAULT:
            advice = "Set TASKWARD_TOKEN to one in force, or ask whether the workspace is archived."
            return f"The server does not accept this token of workspace {workspace}. {advice}", Status.REFUSED
        case errors.Unauthorized():
            return "The server does not accept the token. Set TASKWARD_TOKEN to one in force.", Status.REFUSED
        case errors.TaskwardError():
            return str(error), Status.REFUSED
        case OSError():
            return f"{error}.", Status.FAULT
        case _:
            return "That is a fault in Taskward. Please report it with the text above.", Status.FAULT


def _drop_output() -> None:
    """Python flushes standard output again at exit, and would print a second error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
