"""Chooses a request's workspace, once. From then on the request knows no other."""

from typing import Final

from fastapi import Request

from taskward.engine.notifications import Notifier
from taskward.engine.runtime import Runtime
from taskward.engine.workspaces.host import Workspaces

# The key of the scope under which an authenticated request has its workspace's metrics.
METRICS: Final = "taskward.metrics"


def workspaces_of(request: Request) -> Workspaces:
    found: Workspaces = request.app.state.workspaces
    return found


def notifier_of(request: Request, runtime: Runtime) -> Notifier:
    found: Notifier = request.app.state.notifiers.get(runtime) or Notifier(runtime)
    return found
