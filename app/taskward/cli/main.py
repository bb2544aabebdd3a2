"""The entry point. It imports nothing up front, so a command that must start at once can skip Typer."""

import sys


def main() -> None:
    try:
        # httpx would load its own command line, and with it Click, Rich and Pygments.
        sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
        from taskward.cli.app import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)
