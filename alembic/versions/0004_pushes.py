"""Push targets and their outbox."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "push_targets",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("task_id", KEY, nullable=False),
        sa.Column("owner", KEY, nullable=False),
        sa.Column("host", KEY, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("document", sa.Text, nullable=False),
    )
    is_due = sa.text("due_at IS NOT NULL")
    op.create_index("push_targets_by_task", "push_targets", ["task_id"])
    op.create_index(
        "push_targets_due", "push_targets", ["due_at"], sqlite_where=is_due, postgresql_where=is_due
    )
    op.create_table(
        "outbox",
        sa.Column("target_id", KEY, primary_key=True),
        sa.Column("event_id", sa.BigInteger, primary_key=True, autoincrement=False),
    )
