"""The workspaces' stores, for commands that open the database themselves, whichever release made it."""

import sqlalchemy as sa

from taskward.repository.schema import metadata
from taskward.storage.database import Database

WORKSPACES = metadata.tables["workspaces"]


def listed(connection: sa.Connection, *, ready: bool = True) -> dict[str, bool]:
    """Whether each workspace other than `default` is archived, in the order of their names."""
    if not sa.inspect(connection).has_table(WORKSPACES.name):
        return {}
    rows = connection.execute(sa.select(WORKSPACES.c.name, WORKSPACES.c.archived_at).filter_by(ready=ready))
    return {name: archived_at is not None for name, archived_at in sorted(rows)}


def listed_in(default: Database) -> dict[str, bool]:
    with default.connect(default.dialect.begin_read) as connection:
        return listed(connection)
