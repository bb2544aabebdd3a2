"""People who sign in through an OpenID provider."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "people",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("issuer", KEY, nullable=False),
        sa.Column("subject", KEY, nullable=False),
        sa.Column("token_hash", KEY, nullable=False),
        sa.Column("claims", sa.Text, nullable=False),
    )
    op.create_index("people_by_subject", "people", ["issuer", "subject"], unique=True)
    op.create_index("people_by_token", "people", ["token_hash"], unique=True)
