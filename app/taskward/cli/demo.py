"""The `demo` command."""

from typing import Annotated

import typer

from taskward.cli import terminal
from taskward.cli.failures import Failure, Status


def demo(
    stay: Annotated[bool, typer.Option("--stay", help="Keep its dashboard open until Ctrl-C.")] = False,
) -> None:
    """Watch a scripted team deliver a small program.

    It needs no set-up and no model key, and leaves nothing behind.
    """
    from taskward.demo.stage import DemoFailed
    from taskward.demo.story import tell

    try:
        tell(lambda text: terminal.say(f"{text}\n"), stay=stay)
    except DemoFailed as failure:
        if failure.log:
            terminal.tell(failure.log)
        raise Failure(f"The demo failed: {failure}", Status.FAULT) from None
