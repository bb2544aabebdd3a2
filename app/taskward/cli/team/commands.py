"""The `report`, `clean` and `down` commands."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure
from taskward.cli.output.formats import count, short_id
from taskward.cli.session import lookup
from taskward.cli.session.connection import Connection
from taskward.cli.session.lookup import RunId
from taskward.cli.team import projects
from taskward.client import AsyncClient
from taskward.client.errors import TaskwardError, Unreachable
from taskward.home import Home
from taskward.wire import Run
from taskward.wire.workspaces.names import in_workspace

if TYPE_CHECKING:
    from taskward.team.cleaning import Cleaned


def report(connection: Connection, run_id: RunId) -> None:
    """Print what a run came to, as Markdown.

    It lists each commit, what failed or changed nothing, and the open questions.
    """
    import asyncio

    from taskward.team import delivery
    from taskward.team.reporting import gathering
    from taskward.team.run_files import RunFiles

    async def gather(run: Run) -> str:
        async with AsyncClient(connection.client.url, connection.client.token) as client:
            return await gathering.report(
                client, run, gathering.repository_of(run, projects.working_folder())
            )

    try:
        run = lookup.find_run(connection.client, run_id)
        files, text = RunFiles.of(run.id), asyncio.run(gather(run))
    except Unreachable:
        named = [
            each for each in RunFiles.all() if each.run_id.startswith(run_id) or each.run_id.endswith(run_id)
        ]
        if len(named) != 1 or not (files := named[0]).report.exists():
            raise
        text = files.report.read_text(encoding="utf-8")
        terminal.print_err(f"No server answers, so this is the report that `up` saved, in {files.report}")
    after = delivery.outcome(files)
    if connection.json:
        return terminal.print_json({"runId": files.run_id, "report": text, "onDelivery": after})
    terminal.print_out(text)
    return terminal.print_err(after) if after else None


def clean(
    connection: Connection,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be removed.")] = False,
) -> None:
    """Remove the checkouts and logs of closed runs.

    A folder stays if it holds work that git does not have. Branches and refs are never removed.
    """
    import asyncio

    from taskward.team import cleaning
    from taskward.team.run_files import RunFiles

    async def remove() -> "list[Cleaned]":
        async with AsyncClient(connection.client.url, connection.client.token) as client:
            return [each async for each in cleaning.clean(client, dry_run=dry_run)]

    found = asyncio.run(remove()) if RunFiles.all() and connection.client.me() else []
    done = "Would remove" if dry_run else "Removed"
    rows = (
        [
            short_id(each.run_id),
            _size(each.bytes),
            f"Kept. {each.kept_because}" if each.kept_because else done,
        ]
        for each in found
    )
    if connection.json:
        return terminal.print_json(found)
    # A table would cut a reason short, and with it the path to look in.
    for run, size, result in rows:
        terminal.print_out(terminal.one_line(f"{run}  {size:>9}  {result}"))
    gone = [each.bytes for each in found if each.kept_because is None]
    total = f"{done} {count(len(gone), 'folder')}, {_size(sum(gone))}."
    return terminal.print_err(total if found else "No run has left anything.")


def down(
    force: Annotated[
        bool, typer.Option("--force", help="Even if an `up` of another workspace uses it.")
    ] = False,
) -> None:
    """Stop the server that `up` started. Its data stays."""
    import asyncio

    from taskward.runner import file_locks
    from taskward.team import home_server
    from taskward.team.run_files import RunFiles

    home = Home.locate()
    if not force and (others := home_server.other_users(home)):
        raise Failure(
            f"The server is left running, since an `up` uses it in another workspace: {', '.join(others)}. "
            "End that first, or add --force."
        )
    with projects.explained():
        stopped = asyncio.run(home_server.stop(home))
    if not stopped:
        with suppress(TaskwardError):
            if asyncio.run(home_server.answers(home)):
                return terminal.print_err(
                    "The server was started with `taskward serve`, so it is left alone."
                )
        return terminal.print_err("No server that `up` started is running.")
    terminal.print_out("Stopped the server. Its data stays, and the next `taskward up` starts it again.")
    served = [
        short_id(files.run_id) + in_workspace(workspace)
        for workspace in home.known_workspaces()
        for files in RunFiles.all(workspace)
        if files.notes() and files.is_served
    ]
    if served:
        terminal.print_err(
            f"An `up` is still serving run {', '.join(served)}. Unless a server is back within a minute, its "
            "agents are stopped, and their attempts count as failed. Their files are kept."
        )
    if file_locks.is_shared(home_server.users_lock(home)):
        terminal.print_err("An `up` is still running, and waits until a server is back. Ctrl-C ends it.")
    return None


def _size(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e3:,.0f} kB"
