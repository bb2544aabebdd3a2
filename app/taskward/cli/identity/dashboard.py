"""The `dashboard` command."""

import os
import sys
from typing import Annotated

import typer

from taskward.cli.output import terminal
from taskward.cli.session.connection import Connection
from taskward.wire.workspaces.names import in_workspace


def dashboard(
    connection: Connection,
    no_open: Annotated[bool, typer.Option("--no-open", help="Only print the link.")] = False,
) -> None:
    """Open the dashboard in a browser, signed in.

    It prints a link that works once, within 10 minutes, for an operator or an observer.
    """
    link = connection.client.create_dashboard_link()
    connection.result(link, link.url)
    if connection.json:
        return
    where = in_workspace(connection.client.workspace)
    if not no_open and _open(link.url):
        terminal.print_err(f"Opened in your browser{where}. For another link, add --no-open.")
    else:
        terminal.print_err(f"Open it in a browser. It signs you in once{where}, within 10 minutes.")


def _open(url: str) -> bool:
    import webbrowser

    # With no display, `webbrowser` would open a text browser in the terminal, and use up the link.
    desktop = sys.platform in ("darwin", "win32") or any(
        os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    )
    # The desktop would hand any other scheme to whatever program claims it.
    return desktop and url.startswith(("http://", "https://")) and webbrowser.open(url)
