"""The `mcp` command."""

from typing import Annotated

import typer

from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.connection import Connection
from taskward.client.endpoint import Address
from taskward.home import own_workspace


def mcp(
    connection: Connection,
    workspace: Annotated[
        str | None, typer.Option(metavar="NAME", help="Refuse to start with another workspace's token.")
    ] = None,
) -> None:
    """Serve Taskward's MCP tools on standard input and output.

    It is for an MCP client to start. It passes each call on to the server, as the agent that --as or
    TASKWARD_TOKEN names, and outlasts a restart of the server.
    """
    if workspace is not None and workspace.lower() != own_workspace():
        raise Failure(
            f"This is set up for workspace {workspace}. Set TASKWARD_TOKEN to one of its tokens.",
            Status.USAGE,
        )
    import asyncio

    from taskward.cli.mcp.bridge import Bridge

    client = connection.client
    asyncio.run(Bridge(Address.parse(client.url), client.token).run())
