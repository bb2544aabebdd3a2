"""Counts of the tasks on offer, and indexes for an agent's tasks in one state."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "offer_counts",
        sa.Column("offered_to", KEY, primary_key=True),
        sa.Column("originator", KEY, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
    )
    op.execute(
        "INSERT INTO offer_counts SELECT offered_to, originator, count(*) FROM tasks"
        " WHERE offered_to IS NOT NULL GROUP BY 1, 2"
    )
    for party in ("originator", "recipient"):
        op.drop_index(f"tasks_by_{party}", "tasks")
        op.create_index(f"tasks_by_{party}", "tasks", [party, "state", "sent_at", "seq"])
