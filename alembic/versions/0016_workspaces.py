"""The list of workspaces, and the count of each one's commits."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "workspaces",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("ready", sa.Boolean, nullable=False),
        sa.Column("archived_at", sa.BigInteger),
    )
    op.create_table(
        "workspace_pulses",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("commits", sa.BigInteger, nullable=False),
    )
