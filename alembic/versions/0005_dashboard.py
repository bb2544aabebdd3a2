"""Sign-ins, tallies of endings, and when each agent last waited for work."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("hash", KEY, primary_key=True),
        sa.Column("token_hash", KEY, nullable=False),
        sa.Column("is_link", sa.Boolean, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "tallies",
        sa.Column("hour", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("state", KEY, primary_key=True),
        sa.Column("count", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "sightings", sa.Column("agent", KEY, primary_key=True), sa.Column("at", sa.BigInteger, nullable=False)
    )
    op.execute(
        "INSERT INTO tallies SELECT ended_at / 3600000000, state, count(*) FROM tasks"
        " WHERE ended_at IS NOT NULL GROUP BY 1, 2"
    )
