"""The server's notifications."""

from taskward.client.calls import Routes
from taskward.client.plans import Plan, route
from taskward.wire import Notifications


class NotificationRoutes(Routes):
    @route
    def get_notifications(self) -> Plan[Notifications]:
        """The server's receivers, with why any fails. For operators."""
        return self._api.call("GET", "/v1/notifications", Notifications)

    @route
    def send_notifications(self) -> Plan[Notifications]:
        """Has the server send what waits at once, and waits up to 15 seconds for that. For operators."""
        return self._api.call("POST", "/v1/notifications/send", Notifications)
