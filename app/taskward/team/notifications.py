"""Sees to it that the server sends to the URLs in `up`'s own `TASKWARD_NOTIFY`, or says that it does not."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress

from taskward.client import AsyncClient
from taskward.client.errors import Forbidden, NotFound, TaskwardError
from taskward.notifications import urls
from taskward.team.errors import TeamError
from taskward.wire.text.notifications import failure
from taskward.wire.workspaces.names import workspace_of

_SEND_SECONDS = 20


async def wanted(workspace: str, say: Callable[[str], None]) -> dict[str, str]:
    """The name of each receiver, by its id. A bad URL is refused here, before a server is stopped for it."""
    variable = urls.variable_of(workspace)
    if not (given := urls.set_in(os.environ, workspace)):
        if urls.set_in(os.environ):
            say(f"{urls.VARIABLE} is for the workspace default alone. For {workspace}, set {variable}.")
        return {}

    def check() -> dict[str, str]:
        from taskward.notifications.receivers import open_all

        return {each.id: each.name for each in open_all(given, variable)}

    try:
        return await asyncio.to_thread(check)
    except urls.BadUrl as error:
        raise TeamError(str(error)) from None


async def compare(client: AsyncClient, names: dict[str, str], say: Callable[[str], None]) -> None:
    try:
        receivers = (await client.get_notifications()).receivers
    except NotFound:  # A release that has no notifications.
        receivers = []
    except Forbidden:  # `up` is about to explain that it needs an operator's token.
        return
    workspace = workspace_of(client.token)
    served = {each.id for each in receivers}
    if missing := [name for key, name in names.items() if key not in served]:
        say(
            f"Nothing will be sent to {', '.join(missing)} of {urls.variable_of(workspace)}: the server at "
            f"{client.url} was started without that. Set it for the server, and restart that."
        )
    if sent := [name for key, name in names.items() if key in served]:
        say(f"Notifications go to {', '.join(sent)}.")
    for receiver in receivers:
        if receiver.cause:
            say(failure(receiver, workspace))


async def send_last(client: AsyncClient, say: Callable[[str], None]) -> None:
    """Under systemd or in CI, the server ends with `up`, so the last news must be out by then."""
    receivers = None
    with suppress(TaskwardError):
        async with AsyncClient(client.url, client.token, timeout=_SEND_SECONDS, retry_seconds=0) as once:
            try:
                receivers = (await once.send_notifications()).receivers
            except (NotFound, Forbidden):
                receivers = []
    if receivers is None:
        say("The server did not answer. Any notification that waits is sent once it is back.")
    for each in receivers or ():
        if each.cause:
            say(failure(each, workspace_of(client.token)))
        elif each.sending:
            say(f"URL {each.position} ({each.service}) has not answered yet. The server still waits.")
