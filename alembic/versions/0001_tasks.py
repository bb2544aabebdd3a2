"""Identities, tasks, their intake and history, events, and idempotent replies."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

revision = "0001"
down_revision = None

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
JSON = sa.Text().with_variant(postgresql.JSON(), "postgresql")


def upgrade() -> None:
    ledger = op.create_table(
        "ledger",
        sa.Column("id", sa.SmallInteger, primary_key=True, autoincrement=False),
        sa.Column("clock_offset", sa.BigInteger, nullable=False),
        sa.Column("pruned_through", sa.BigInteger, nullable=False),
        sa.Column("directory_version", sa.BigInteger, nullable=False),
        sa.CheckConstraint("id = 1", name="ledger_has_one_row"),
    )
    op.bulk_insert(ledger, [{"id": 1, "clock_offset": 0, "pruned_through": 0, "directory_version": 0}])

    op.create_table(
        "agents",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("kind", KEY, nullable=False),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("profile", sa.Text, nullable=False),
    )
    op.create_table(
        "tokens",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("hash", KEY, nullable=False),
        sa.Column("agent", KEY, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("parent_id", KEY),
        sa.Column("narrowed_to", sa.Text),
        sa.Column("checked_at", sa.BigInteger),
    )
    op.create_index("tokens_by_hash", "tokens", ["hash"], unique=True)
    op.create_index("tokens_by_check", "tokens", ["checked_at"])
    op.create_index("tokens_by_agent", "tokens", ["agent", "id"])
    op.create_table(
        "queues",
        sa.Column("name", KEY, primary_key=True),
        sa.Column("defaults", sa.Text, nullable=False),
    )

    op.create_table(
        "intake",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("kind", KEY, nullable=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("projected_at", sa.BigInteger),
        sa.Column("payload", sa.Text, nullable=False),
    )
    op.create_index("intake_by_id", "intake", ["id", "kind"], unique=True)

    op.create_table(
        "tasks",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("id", KEY, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("originator", KEY, nullable=False),
        sa.Column("recipient", KEY, nullable=False),
        sa.Column("queue", KEY, nullable=False),
        sa.Column("rank", sa.SmallInteger, nullable=False),
        sa.Column("context_id", KEY),
        sa.Column("run_id", KEY),
        sa.Column("sent_at", sa.BigInteger, nullable=False),
        sa.Column("state", KEY, nullable=False),
        sa.Column("assignee", KEY),
        sa.Column("modified_at", sa.BigInteger, nullable=False),
        sa.Column("offered_to", KEY),
        sa.Column("waits_on", KEY),
        sa.Column("deadline", sa.BigInteger),
        sa.Column("warn_at", sa.BigInteger),
        sa.Column("lease_expires_at", sa.BigInteger),
        sa.Column("not_before", sa.BigInteger),
        sa.Column("attention", KEY),
        sa.Column("attention_at", sa.BigInteger),
        sa.Column("continued", sa.Boolean, nullable=False),
        sa.Column("ended_at", sa.BigInteger),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("status", JSON, nullable=False),
        sa.Column("lease", sa.Text),
        sa.Column("subject_folded", sa.Text),
        sa.Column("envelope", sa.Text, nullable=False),
        sa.Column("work", sa.Text, nullable=False),
        sa.CheckConstraint(
            "lease_expires_at IS NULL OR state = 'Working'", name="only_working_tasks_are_leased"
        ),
        sa.CheckConstraint(
            "assignee IS NULL OR recipient IN (assignee, 'AGENT:*')", name="direct_tasks_keep_their_recipient"
        ),
    )
    op.create_index("tasks_by_id", "tasks", ["id"], unique=True)
    op.create_index("tasks_by_age", "tasks", ["sent_at", "seq"])
    for column in ("originator", "recipient", "queue", "state"):
        op.create_index(f"tasks_by_{column}", "tasks", [column, "sent_at", "seq"])
    partial = {
        "tasks_by_assignee": ["assignee", "sent_at", "seq"],
        "tasks_by_context": ["context_id", "sent_at", "seq"],
        "tasks_by_run": ["run_id", "sent_at", "seq"],
        "tasks_offered": ["offered_to", "rank", "sent_at", "seq", "deadline", "originator"],
        "tasks_offered_by_queue": ["offered_to", "queue", "rank", "sent_at", "seq"],
        "tasks_waiting": ["waits_on", "state", "deadline", "lease_expires_at"],
        "tasks_by_deadline": ["deadline"],
        "tasks_by_warning": ["warn_at"],
        "tasks_by_lease": ["lease_expires_at"],
        "tasks_by_delay": ["not_before"],
        "tasks_in_need": ["attention_at"],
        "tasks_by_ending": ["ended_at"],
    }
    for name, columns in partial.items():
        is_set = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "tasks", columns, sqlite_where=is_set, postgresql_where=is_set)

    op.create_table(
        "history",
        sa.Column("event_id", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("task_seq", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
    )
    op.create_index("history_by_task", "history", ["task_seq", "event_id"])
    op.create_table(
        "events",
        sa.Column("id", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("audience", sa.Text, nullable=False),
        sa.Column("notice", sa.Text, nullable=False),
    )
    op.create_table(
        "replies",
        sa.Column("key", KEY, primary_key=True),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("reply", sa.Text, nullable=False),
    )
    op.create_index("replies_by_age", "replies", ["created_at"])
