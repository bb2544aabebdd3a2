"""Workspaces, as the built-in `admin` sees them."""

from datetime import datetime
from typing import Annotated

from taskward.wire.shapes import Shape, doc


class Workspace(Shape, frozen=True):
    """One team's part of a deployment, which shares no data with any other."""

    name: str
    created_at: datetime
    archived_at: Annotated[datetime | None, doc("While it is set, its tokens don't work.")] = None
    fault: Annotated[str | None, doc("Why the process that answered can't open it.")] = None


class WorkspaceAccess(Workspace, frozen=True, kw_only=True):
    """A workspace, with a token of its first operator."""

    operator: Annotated[str, doc("The name of that operator.")]
    token: Annotated[str, doc("It is shown this once.")]
