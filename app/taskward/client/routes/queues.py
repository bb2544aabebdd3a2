"""The defaults of queues."""

from taskward.client.calls import Routes
from taskward.client.encoding import segment
from taskward.client.plans import Feed, Plan, feed, route
from taskward.wire import Page, Queue


class QueueRoutes(Routes):
    @route
    def set_queue(
        self,
        name: str,
        *,
        default_ttl_seconds: float | None = None,
        default_max_attempts: int | None = None,
        warn_before_seconds: float | None = None,
    ) -> Plan[Queue]:
        """Replaces all of a queue's defaults: one that is left out is cleared."""
        body = {
            "default_ttl_seconds": default_ttl_seconds,
            "default_max_attempts": default_max_attempts,
            "warn_before_seconds": warn_before_seconds,
        }
        return self._api.call("PUT", f"/v1/queues/{segment(name)}", Queue, body)

    @route
    def get_queue(self, name: str) -> Plan[Queue]:
        return self._api.call("GET", f"/v1/queues/{segment(name)}", Queue)

    @feed
    def list_queues(self) -> Feed[Queue]:
        return self._api.pages("/v1/queues", Page[Queue], {})
