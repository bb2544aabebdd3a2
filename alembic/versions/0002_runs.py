"""Chains, dependencies, receipts, runs, turns and certificates."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "attempts",
        sa.Column("chain_id", KEY, primary_key=True),
        sa.Column("attempt", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("task_id", KEY, nullable=False),
    )
    op.create_table(
        "dependencies",
        sa.Column("chain_id", KEY, primary_key=True),
        sa.Column("task_id", KEY, primary_key=True),
        sa.Column("readable", sa.Boolean, nullable=False),
    )
    op.create_table(
        "handoffs",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("task_id", KEY, nullable=False),
        sa.Column("chain_id", KEY, nullable=False),
        sa.Column("run_id", KEY),
        sa.Column("originator", KEY, nullable=False),
        sa.Column("holder", KEY),
        sa.Column("worker_id", KEY),
        sa.Column("state", KEY, nullable=False),
        sa.Column("open", sa.Boolean, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("stuck_since", sa.BigInteger),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("state", KEY, nullable=False),
        sa.Column("need_since", sa.BigInteger),
        sa.Column("closed_at", sa.BigInteger),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "teams",
        sa.Column("agent", KEY, primary_key=True),
        sa.Column("run_id", KEY, primary_key=True),
        sa.Column("member", sa.Boolean, nullable=False),
    )
    op.create_table(
        "turns",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("run_id", KEY, nullable=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.BigInteger),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "certificates",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("run_id", KEY, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )

    op.create_index("attempts_by_task", "attempts", ["task_id"], unique=True)
    op.create_index("handoffs_by_id", "handoffs", ["id"], unique=True)
    op.create_index("handoffs_by_task", "handoffs", ["task_id"], unique=True)
    op.create_index("handoffs_by_chain", "handoffs", ["chain_id"])
    op.create_index("handoffs_by_holder", "handoffs", ["holder", "open", "seq"])
    op.create_index("handoffs_by_originator", "handoffs", ["originator", "seq"])
    op.create_index("runs_by_id", "runs", ["id"], unique=True)
    op.create_index("runs_by_state", "runs", ["state", "seq"])
    op.create_index("turns_by_run", "turns", ["run_id", "number"], unique=True)
    op.create_index("certificates_by_run", "certificates", ["run_id"], unique=True)
    partial = {
        "handoffs_by_run": ["run_id", "seq"],
        "handoffs_by_clock": ["due_at"],
        "handoffs_stuck": ["stuck_since", "id"],
        "runs_in_need": ["need_since", "id"],
        "runs_by_closing": ["closed_at"],
        "turns_by_lease": ["due_at"],
    }
    for name, columns in partial.items():
        is_set = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, name.partition("_")[0], columns, sqlite_where=is_set, postgresql_where=is_set)
