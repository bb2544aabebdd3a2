"""Workspaces. All of these are for the built-in `admin`."""

from taskward.client.calls import Routes
from taskward.client.encoding import segment
from taskward.client.plans import Feed, Plan, feed, route
from taskward.wire import Page, Workspace, WorkspaceAccess


class WorkspaceRoutes(Routes):
    @route
    def create_workspace(self, name: str) -> Plan[WorkspaceAccess]:
        """The reply has the token of its first operator. A client with that token works in the workspace."""
        return self._api.call("POST", "/v1/workspaces", WorkspaceAccess, {"name": name})

    @feed
    def list_workspaces(self) -> Feed[Workspace]:
        return self._api.pages("/v1/workspaces", Page[Workspace], {})

    @route
    def get_workspace(self, name: str) -> Plan[Workspace]:
        return self._api.call("GET", _path(name), Workspace)

    @route
    def issue_workspace_token(self, name: str) -> Plan[WorkspaceAccess]:
        """Another token of its first operator."""
        return self._api.call("POST", f"{_path(name)}/tokens", WorkspaceAccess)

    @route
    def archive_workspace(self, name: str) -> Plan[Workspace]:
        """Its tokens and timers stop working. Nothing is deleted."""
        return self._api.call("POST", f"{_path(name)}/archive", Workspace)

    @route
    def restore_workspace(self, name: str) -> Plan[Workspace]:
        return self._api.call("POST", f"{_path(name)}/restore", Workspace)


def _path(name: str) -> str:
    return f"/v1/workspaces/{segment(name)}"
