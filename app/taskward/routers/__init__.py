"""The REST API. Each endpoint parses its request, calls one service and returns the result."""

from taskward.routers import (
    agents,
    attention,
    boards,
    events,
    files,
    health,
    locks,
    messages,
    notifications,
    runs,
    schedules,
    spending,
    teams,
    transcripts,
    workspaces,
)
from taskward.routers.table import Route
from taskward.routers.tasks import batches, claims, handoffs, queues, tasks

__all__ = ["ROUTES"]

# Routes are tried in order, so the busiest come first. `batches` must precede `tasks`, or the `batch` in
# /v1/tasks/batch would match as a task id.
ROUTES: list[Route] = [
    *batches.route,
    *claims.route,
    *tasks.route,
    *transcripts.route,
    *spending.route,
    *events.route,
    *handoffs.route,
    *runs.route,
    *attention.route,
    *notifications.route,
    *messages.route,
    *locks.route,
    *boards.route,
    *files.route,
    *agents.route,
    *teams.route,
    *schedules.route,
    *queues.route,
    *workspaces.route,
    *health.route,
]
