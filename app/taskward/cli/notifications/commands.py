"""The `notify` commands."""

import os
from contextlib import suppress

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.connection import Connection
from taskward.client.errors import TaskwardError
from taskward.home import own_workspace
from taskward.wire.text.notifications import failure, sender
from taskward.wire.workspaces.names import workspace_of

_BODY = "Notifications reach you here. You will hear when something needs you, and when a run closes."


def test(connection: Connection) -> None:
    """Send a test to each URL in TASKWARD_NOTIFY, and say which took it."""
    import asyncio

    from taskward.notifications import urls

    workspace = own_workspace()
    variable = urls.variable_of(workspace)
    if not (given := urls.set_in(os.environ, workspace)):
        raise Failure(f"{variable} is not set. Set it to a URL such as ntfy://TOPIC.", Status.USAGE)
    from taskward.notifications.receivers import Receiver, open_all

    try:
        receivers = open_all(given, variable)
    except urls.BadUrl as error:
        raise Failure(str(error), Status.USAGE) from None

    async def try_one(receiver: Receiver) -> dict[str, object]:
        cause = (await receiver.send(f"{sender(workspace)}: a test", _BODY)).cause
        if not connection.json:
            terminal.print_out(f"{receiver.name} failed: {cause}." if cause else f"{receiver.name} took it.")
        return {"position": receiver.position, "service": receiver.service, "sent": not cause, "cause": cause}

    async def try_all() -> list[dict[str, object]]:
        return await asyncio.gather(*map(try_one, receivers))

    results = asyncio.run(try_all())
    if connection.json:
        terminal.print_json(results)
    # The test needs no server.
    with suppress(TaskwardError):
        served = {each.id for each in connection.client.get_notifications().receivers}
        if missing := [each.name for each in receivers if each.id not in served]:
            terminal.print_err(
                f"The server at {connection.client.url} was started without {', '.join(missing)}. Restart it "
                f"with {variable} set. If `taskward up` started it, the next `up` does that."
            )
    if failed := sum(not each["sent"] for each in results):
        raise Failure(f"{failed} of {len(results)} failed.", Status.UNREACHABLE)


def warn_of_failures(connection: Connection) -> None:
    """Only an operator may ask, and an older server has no such route."""
    with suppress(TaskwardError):
        for receiver in connection.client.get_notifications().receivers:
            if receiver.cause:
                terminal.print_err(failure(receiver, workspace_of(connection.client.token)))
