"""The tables of schedules, and of the slots that have fired."""

from sqlalchemy import BigInteger, Column, Index, Table

from taskward.storage.dialects import KEY, where_set
from taskward.storage.tables import document_columns, metadata

schedules = Table(
    "schedules",
    metadata,
    # The name.
    Column("id", KEY, primary_key=True),
    Column("due_at", BigInteger),
    Column("holds_from", BigInteger),
    Column("need", KEY),
    Column("need_since", BigInteger),
    # The task or the run that its last slot made.
    Column("last_made", KEY),
    Column("size", BigInteger, nullable=False),
    *document_columns(),
    Index("schedules_due", "due_at", **where_set("due_at")),
    Index("schedules_in_need", "need_since", "id", **where_set("need_since")),
)

# A row lasts as long as what it made, even if its schedule is deleted.
fired_slots = Table(
    "fired_slots",
    metadata,
    # The id of the task or the run.
    Column("id", KEY, primary_key=True),
    Column("schedule", KEY, nullable=False),
    Column("scheduled_at", BigInteger, nullable=False),
    # With this, the database itself refuses a slot that fires twice.
    Index("fired_slots_by_time", "schedule", "scheduled_at", unique=True),
)
