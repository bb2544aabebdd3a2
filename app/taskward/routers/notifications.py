"""How the server's notifications fare."""

from fastapi import Response

from taskward import wire
from taskward.routers.table import Routes
from taskward.services import notifications
from taskward.web.identity import Authenticated
from taskward.web.workspaces import notifier_of

route = Routes("Operations")

_SEND_SECONDS = 15


@route("GET", "/v1/notifications", reply=wire.Notifications)
async def get_notifications(http: Authenticated) -> Response:
    """Lists the receivers in this process's `TASKWARD_NOTIFY`, with why any fails. For operators."""
    notifier = notifier_of(http.request, http.runtime)
    return http.reply(await http.run(notifications.get_notifications, notifier.services))


@route("POST", "/v1/notifications/send", reply=wire.Notifications)
async def send_notifications(http: Authenticated) -> Response:
    """Sends what waits at once. It answers when that is done or has failed, or after 15 s. For operators."""
    notifier = notifier_of(http.request, http.runtime)
    await http.run(notifications.ask_to_send)
    await notifier.send_now(_SEND_SECONDS)
    return http.reply(await http.run(notifications.get_notifications, notifier.services))
