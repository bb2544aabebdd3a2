"""Every store has these tables, so that all have one schema. Only those of `default` have rows."""

from sqlalchemy import BigInteger, Boolean, Column, Table

from taskward.storage.dialects import KEY
from taskward.storage.tables import metadata

workspaces = Table(
    "workspaces",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    # False until its store has been made. After that, a store that is missing is never made again.
    Column("ready", Boolean, nullable=False),
    Column("archived_at", BigInteger),
)

# Raised by each commit of a workspace on PostgreSQL. It is a table of its own, so that a workspace's
# transaction holds no row that a write of `default` could wait for.
workspace_pulses = Table(
    "workspace_pulses",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("commits", BigInteger, nullable=False),
)
