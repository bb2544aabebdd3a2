"""Messages, files, boards and locks. The search index is not here: a database may be unable to have one."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

KEY = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _mailbox()
    _files()
    _boards()
    op.create_table(
        "locks",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("name", KEY, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_index("locks_by_name", "locks", ["name"], unique=True)
    op.create_index("locks_by_lease", "locks", ["expires_at"])


def _mailbox() -> None:
    _documents(
        "messages",
        sa.Column("sender", KEY, nullable=False),
        sa.Column("recipient", KEY, nullable=False),
        sa.Column("run_id", KEY),
        sa.Column("task_id", KEY),
        sa.Column("standing", sa.Boolean, nullable=False),
        sa.Column("unread_by", KEY),
        sa.Column("attention_at", sa.BigInteger),
        sa.Column("settled_at", sa.BigInteger),
    )
    op.create_index("messages_by_sender", "messages", ["sender", "seq"])
    op.create_index("messages_by_recipient", "messages", ["recipient", "seq", "standing", "sender", "run_id"])
    _where_set("messages_by_run", "run_id", "seq")
    _where_set("messages_unread", "unread_by", "seq")
    _where_set("messages_in_need", "attention_at")
    _where_set("messages_by_age", "settled_at")
    op.create_table(
        "read_marks",
        sa.Column("message_seq", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("reader", KEY, primary_key=True),
        sa.Column("read_at", sa.BigInteger, nullable=False),
    )


def _files() -> None:
    op.create_table(
        "files",
        sa.Column("id", KEY, primary_key=True),
        sa.Column("length", sa.BigInteger, nullable=False),
        sa.Column("media_type", sa.Text, nullable=False),
        sa.Column("uncited_since", sa.BigInteger),
    )
    _where_set("files_uncited", "uncited_since")
    op.create_table(
        "file_chunks",
        sa.Column("file_id", KEY, primary_key=True),
        sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "citations",
        sa.Column("file_id", KEY, primary_key=True),
        sa.Column("kind", KEY, primary_key=True),
        sa.Column("subject", KEY, primary_key=True),
        sa.Column("chain_id", KEY),
        sa.Column("attempt", sa.BigInteger),
        sa.Column("media_type", sa.Text),
    )


def _boards() -> None:
    op.create_table(
        "boards", sa.Column("id", KEY, primary_key=True), sa.Column("document", sa.Text, nullable=False)
    )
    op.create_table(
        "board_members",
        sa.Column("board", KEY, primary_key=True),
        sa.Column("agent", KEY, primary_key=True),
        sa.Column("role", KEY, nullable=False),
        sa.Column("flair", sa.Text),
    )
    op.create_index("board_members_by_agent", "board_members", ["agent", "board"])
    _documents("topics", sa.Column("board", KEY, nullable=False), sa.Column("status", KEY, nullable=False))
    op.create_index("topics_by_board", "topics", ["board", "seq"])
    _documents(
        "posts",
        sa.Column("topic_id", KEY, nullable=False),
        sa.Column("board", KEY, nullable=False),
        sa.Column("request_key", KEY),
        sa.Column("task_key", KEY),
    )
    op.create_index("posts_by_topic", "posts", ["topic_id", "seq"])
    _where_set("posts_by_request", "request_key", unique=True)
    _where_set("posts_by_task_key", "task_key", "seq")
    op.create_table(
        "search",
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("board", KEY, nullable=False),
        sa.Column("topic_id", KEY, nullable=False),
        sa.Column("post_id", KEY),
        sa.Column("text", sa.Text, nullable=False),
    )


def _documents(table: str, *columns: sa.Column) -> None:
    op.create_table(
        table,
        sa.Column("seq", SERIAL, primary_key=True, autoincrement=False),
        sa.Column("id", KEY, nullable=False),
        *columns,
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_index(f"{table}_by_id", table, ["id"], unique=True)


def _where_set(name: str, *columns: str, unique: bool = False) -> None:
    is_set = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(
        name,
        name.partition("_")[0],
        list(columns),
        unique=unique,
        sqlite_where=is_set,
        postgresql_where=is_set,
    )
