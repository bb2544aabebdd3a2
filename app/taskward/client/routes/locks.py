"""Locks."""

from taskward.client.calls import Requester, Routes, polls
from taskward.client.encoding import segment
from taskward.client.errors import LockHeld
from taskward.client.plans import Feed, Plan, feed, route
from taskward.client.routes.work import DEFAULT_LEASE_SECONDS
from taskward.wire import Lock, Page


class LockRoutes(Routes):
    @route
    def acquire_lock(
        self, name: str, *, lease_seconds: float = DEFAULT_LEASE_SECONDS, wait: float | None = 0
    ) -> Plan[Lock]:
        """Raises `LockHeld` after `wait` seconds (None is for ever). The caller renews it; `lock` does."""
        for seconds in polls(wait):
            body = {"name": name, "lease_seconds": lease_seconds, "wait": seconds}
            try:
                return (yield from self._api.call("POST", "/v1/locks", Lock, body, wait=seconds))
            except LockHeld as refusal:
                held = refusal
        raise held

    @route
    def renew_lock(self, lock_id: str) -> Plan[Lock]:
        """Raises `Fenced` if that grant no longer holds."""
        return renew(self._api, lock_id)

    @route
    def release_lock(self, lock_id: str) -> Plan[None]:
        """Ends that grant, never a newer one. An operator may revoke anyone's."""
        return release(self._api, lock_id)

    @feed
    def list_locks(self) -> Feed[Lock]:
        """The locks that are held now."""
        return self._api.pages("/v1/locks", Page[Lock], {})


def renew(api: Requester, lock_id: str, within: float | None = None) -> Plan[Lock]:
    return api.call("POST", f"/v1/locks/{segment(lock_id)}/heartbeat", Lock, {}, within=within)


def release(api: Requester, lock_id: str) -> Plan[None]:
    return api.call("DELETE", f"/v1/locks/{segment(lock_id)}", type(None))
