"""The entry point. It imports nothing up front, so a command that must start at once can skip Typer."""

import gc
import sys


def main() -> None:
    # httpx would load its own command line, and with it Click, Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        # At its exit Python would search all that was imported for cycles, which only delays the caller.
        gc.freeze()


def run(arguments: list[str]) -> int:
    if arguments == ["guard"]:
        from taskward.runner import guard

        return guard.run()
    if "pulse" in arguments:
        from taskward.cli.pulse import run_if_plain

        if (status := run_if_plain(arguments)) is not None:
            return status
    from taskward.cli import app

    return app.run(arguments)
