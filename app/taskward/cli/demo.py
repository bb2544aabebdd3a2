"""The `demo` command."""

import os
import shutil
from typing import Annotated

import typer

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status


def demo(
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep its repository and its dashboard until Ctrl-C.")
    ] = False,
) -> None:
    """Watch a scripted team take a goal to a tested branch.

    It needs git, but no set-up and no model key, and leaves nothing behind.
    """
    if os.name != "posix":
        raise Failure("The demo needs the runners, which work on Linux and macOS.", Status.USAGE)
    if shutil.which("git") is None:
        raise Failure("The demo needs git. Install it, or put it on the PATH.", Status.USAGE)
    from taskward.demo.playground import DemoFailed
    from taskward.demo.story import run_demo

    try:
        run_demo(lambda text: terminal.print_out(f"{text}\n"), stay=stay)
    except DemoFailed as failure:
        if failure.log:
            terminal.print_err(failure.log)
        raise Failure(f"The demo failed: {failure}", Status.FAULT) from None
