"""The `workspace` commands."""

import re
import sys
import unicodedata
from typing import Annotated

import typer

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure
from taskward.cli.session.connection import Connection
from taskward.client.errors import InvalidRequest
from taskward.wire import Workspace, WorkspaceAccess

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="Such as payments.", callback=lambda name: name.strip())
]


def add(connection: Connection, name: Name) -> None:
    """Make a workspace, and print its first operator's token."""
    try:
        access = connection.client.create_workspace(name)
    except InvalidRequest as refusal:
        letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
        near = "-".join(re.findall("[a-z0-9]+", letters))[:40]
        raise Failure(f"{name!r}: {refusal}" + f" Try {near}." * bool(near)) from None
    _print_token(connection, access, f"Added workspace {access.name}, with the operator {access.operator}.")


def list_(connection: Connection) -> None:
    """List the workspaces, archived ones too."""
    workspaces = list(connection.client.list_workspaces())
    rows = ([each.name, _status(each), f"{each.created_at.astimezone():%Y-%m-%d}"] for each in workspaces)
    connection.table(workspaces, ["NAME", "STATUS", "CREATED"], rows, "There are no workspaces.")
    # A table would cut a fault short, and with it the path to look in.
    for each in workspaces:
        if each.fault and not connection.json:
            terminal.print_out(terminal.one_line(f"{each.name} is damaged: {each.fault}"))


def token(connection: Connection, name: Name) -> None:
    """Print another token of a workspace's first operator.

    Its other tokens stay in force. To revoke them, run `taskward agent rotate admin` in the workspace.
    """
    access = connection.client.issue_workspace_token(name)
    _print_token(connection, access, f"Issued a new token for {access.operator} of workspace {access.name}.")


def archive(connection: Connection, name: Name) -> None:
    """Stop a workspace's tokens and timers. Nothing is deleted."""
    workspace = connection.client.archive_workspace(name)
    undo = f"`taskward workspace restore {workspace.name}` brings it back."
    connection.result(workspace, f"Archived workspace {workspace.name}. Nothing is deleted, and {undo}")


def restore(connection: Connection, name: Name) -> None:
    """Bring back an archived workspace, with its tokens."""
    workspace = connection.client.restore_workspace(name)
    if workspace.fault:
        raise Failure(f"Workspace {workspace.name} is no longer archived, but is damaged: {workspace.fault}")
    connection.result(workspace, f"Workspace {workspace.name} is active, and its tokens work.")


def _status(workspace: Workspace) -> terminal.Cell:
    if workspace.archived_at:
        return terminal.Styled("archived", "dim")
    return terminal.Styled("damaged", "red") if workspace.fault else "active"


def _print_token(connection: Connection, access: WorkspaceAccess, done: str) -> None:
    if not connection.json and sys.stdout.isatty():
        terminal.print_out(done)
        terminal.print_out("To work in it, set TASKWARD_TOKEN to the whole of this. It is shown once:")
    connection.result(access, access.token)
