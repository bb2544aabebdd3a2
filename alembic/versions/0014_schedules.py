"""Schedules, and the slots that have fired."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("holds_from", sa.BigInteger),
        sa.Column("need", KEY),
        sa.Column("need_since", sa.BigInteger),
        sa.Column("last_made", KEY),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False, server_default="1"),
    )
    for name, columns in (("schedules_due", ["due_at"]), ("schedules_in_need", ["need_since", "id"])):
        is_set = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "schedules", columns, sqlite_where=is_set, postgresql_where=is_set)

    op.create_table(
        "fired_slots",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("schedule", KEY, nullable=False),
        sa.Column("scheduled_at", sa.BigInteger, nullable=False),
    )
    op.create_index("fired_slots_by_time", "fired_slots", ["schedule", "scheduled_at"], unique=True)
