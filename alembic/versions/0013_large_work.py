"""Tables for the earlier artifacts of large results, and for dependents that have yet to hear of an ending.

A large result that is already stored moves at its task's next change.
"""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "artifact_blocks",
        sa.Column("task_seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("through", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("artifacts", sa.Text, nullable=False),
    )
    op.create_table(
        "late_dependents",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("due_at", sa.BigInteger, nullable=False),
    )
    op.create_index("late_dependents_due", "late_dependents", ["due_at"])
