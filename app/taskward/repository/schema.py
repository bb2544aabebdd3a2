"""The tables. A test checks that the migrations build exactly these.

Times are microseconds since 1970 in UTC. Callers' content is JSON kept as text, which SQL never parses:
SQLite's JSON functions and PostgreSQL's `jsonb` would lose NUL or the digits of large integers.
There are no foreign keys, because history, events and the intake must outlive a task's lost row.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Index,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
)
from sqlalchemy.schema import SchemaItem

from taskward.repository.dialects import KEY, SERIAL, JsonDocument, where_set

metadata = MetaData()

ledger = Table(
    "ledger",
    metadata,
    Column("id", SmallInteger, primary_key=True, autoincrement=False),
    # Added to the database's clock. Tests move time with it; in use it stays 0.
    Column("clock_offset", BigInteger, nullable=False),
    Column("pruned_through", BigInteger, nullable=False),
    # Rises with each change of agents, tokens, queues or teams, which tells every process to drop its copies.
    Column("directory_version", BigInteger, nullable=False),
    CheckConstraint("id = 1", name="ledger_has_one_row"),
)

agents = Table(
    "agents",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("kind", KEY, nullable=False),
    Column("active", Boolean, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    Column("profile", Text, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("hash", KEY, nullable=False),
    Column("agent", KEY, nullable=False),
    Column("created_at", BigInteger, nullable=False),
    # Set on a task's or a turn's token: the token that issued it, its grant, and when that last held.
    Column("parent_id", KEY),
    Column("narrowed_to", Text),
    Column("checked_at", BigInteger),
    Index("tokens_by_check", "checked_at"),
    Index("tokens_by_hash", "hash", unique=True),
    Index("tokens_by_agent", "agent", "id"),
)

queues = Table(
    "queues",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("defaults", Text, nullable=False),
)

intake = Table(
    "intake",
    metadata,
    Column("seq", SERIAL, primary_key=True, autoincrement=False),
    Column("kind", KEY, nullable=False),
    Column("id", KEY, nullable=False),
    Column("projected_at", BigInteger),
    Column("payload", Text, nullable=False),
    Index("intake_by_id", "id", "kind", unique=True),
)

tasks = Table(
    "tasks",
    metadata,
    Column("seq", SERIAL, primary_key=True, autoincrement=False),
    Column("id", KEY, nullable=False),
    Column("version", BigInteger, nullable=False),
    # From here to `size`: copies for the indexes, derived in `task_rows` and never read back.
    Column("originator", KEY, nullable=False),
    Column("recipient", KEY, nullable=False),
    Column("queue", KEY, nullable=False),
    Column("rank", SmallInteger, nullable=False),
    Column("context_id", KEY),
    Column("run_id", KEY),
    Column("sent_at", BigInteger, nullable=False),
    Column("state", KEY, nullable=False),
    Column("assignee", KEY),
    Column("modified_at", BigInteger, nullable=False),
    Column("offered_to", KEY),
    Column("waits_on", KEY),
    Column("deadline", BigInteger),
    Column("warn_at", BigInteger),
    Column("lease_expires_at", BigInteger),
    Column("not_before", BigInteger),
    Column("attention", KEY),
    Column("attention_at", BigInteger),
    Column("continued", Boolean, nullable=False),
    Column("ended_at", BigInteger),
    Column("size", BigInteger, nullable=False),
    Column("status", JsonDocument, nullable=False),
    # Large values come last: SQLite reads a row from its start.
    Column("lease", Text),
    Column("subject_folded", Text),
    Column("envelope", Text, nullable=False),
    Column("work", Text, nullable=False),
    CheckConstraint("lease_expires_at IS NULL OR state = 'Working'", name="only_working_tasks_are_leased"),
    CheckConstraint(
        "assignee IS NULL OR recipient IN (assignee, 'AGENT:*')", name="direct_tasks_keep_their_recipient"
    ),
    Index("tasks_by_id", "id", unique=True),
    Index("tasks_by_age", "sent_at", "seq"),
    Index("tasks_by_originator", "originator", "state", "sent_at", "seq"),
    Index("tasks_by_recipient", "recipient", "state", "sent_at", "seq"),
    Index("tasks_by_queue", "queue", "sent_at", "seq"),
    Index("tasks_by_state", "state", "sent_at", "seq"),
    Index("tasks_by_assignee", "assignee", "sent_at", "seq", **where_set("assignee")),
    Index("tasks_by_context", "context_id", "sent_at", "seq", **where_set("context_id")),
    Index("tasks_by_run", "run_id", "sent_at", "seq", **where_set("run_id")),
    # An ended task is in none of the next seven, so claims, sweeps and the pulse never pay for the past.
    Index(
        "tasks_offered",
        *("offered_to", "rank", "sent_at", "seq", "deadline", "originator"),
        **where_set("offered_to"),
    ),
    Index(
        "tasks_offered_by_queue", "offered_to", "queue", "rank", "sent_at", "seq", **where_set("offered_to")
    ),
    Index("tasks_waiting", "waits_on", "state", "deadline", "lease_expires_at", **where_set("waits_on")),
    Index("tasks_by_deadline", "deadline", **where_set("deadline")),
    Index("tasks_by_warning", "warn_at", **where_set("warn_at")),
    Index("tasks_by_lease", "lease_expires_at", **where_set("lease_expires_at")),
    Index("tasks_by_delay", "not_before", **where_set("not_before")),
    Index("tasks_in_need", "attention_at", **where_set("attention_at")),
    Index("tasks_by_ending", "ended_at", **where_set("ended_at")),
)

# How many tasks are on offer, so that no pulse has to count a backlog.
offer_counts = Table(
    "offer_counts",
    metadata,
    Column("offered_to", KEY, primary_key=True),
    Column("originator", KEY, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

history = Table(
    "history",
    metadata,
    Column("event_id", SERIAL, primary_key=True, autoincrement=False),
    Column("task_seq", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("entry", Text, nullable=False),
    Index("history_by_task", "task_seq", "event_id"),
)

events = Table(
    "events",
    metadata,
    Column("id", SERIAL, primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    # Names, each between spaces.
    Column("audience", Text, nullable=False),
    Column("notice", Text, nullable=False),
)

replies = Table(
    "replies",
    metadata,
    # The caller and its idempotency key.
    Column("key", KEY, primary_key=True),
    Column("created_at", BigInteger, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("reply", Text, nullable=False),
    Index("replies_by_age", "created_at"),
)

# Each replacement's place in its chain. A first attempt needs no row: its id is the chain's.
attempts = Table(
    "attempts",
    metadata,
    Column("chain_id", KEY, primary_key=True),
    Column("attempt", BigInteger, primary_key=True, autoincrement=False),
    Column("task_id", KEY, nullable=False),
    Index("attempts_by_task", "task_id", unique=True),
)

# The task depends on the chain.
dependencies = Table(
    "dependencies",
    metadata,
    Column("chain_id", KEY, primary_key=True),
    Column("task_id", KEY, primary_key=True),
    Column("readable", Boolean, nullable=False),
)

handoffs = Table(
    "handoffs",
    metadata,
    Column("seq", SERIAL, primary_key=True, autoincrement=False),
    Column("id", KEY, nullable=False),
    Column("task_id", KEY, nullable=False),
    Column("chain_id", KEY, nullable=False),
    Column("run_id", KEY),
    Column("originator", KEY, nullable=False),
    Column("holder", KEY),
    Column("worker_id", KEY),
    Column("state", KEY, nullable=False),
    Column("open", Boolean, nullable=False),
    Column("due_at", BigInteger),
    Column("stuck_since", BigInteger),
    Column("document", Text, nullable=False),
    Index("handoffs_by_id", "id", unique=True),
    Index("handoffs_by_task", "task_id", unique=True),
    Index("handoffs_by_chain", "chain_id"),
    Index("handoffs_by_holder", "holder", "open", "seq"),
    Index("handoffs_by_originator", "originator", "seq"),
    Index("handoffs_by_run", "run_id", "seq", **where_set("run_id")),
    Index("handoffs_by_clock", "due_at", **where_set("due_at")),
    Index("handoffs_stuck", "stuck_since", "id", **where_set("stuck_since")),
)

runs = Table(
    "runs",
    metadata,
    Column("seq", SERIAL, primary_key=True, autoincrement=False),
    Column("id", KEY, nullable=False),
    Column("state", KEY, nullable=False),
    Column("need_since", BigInteger),
    Column("closed_at", BigInteger),
    Column("document", Text, nullable=False),
    Index("runs_by_id", "id", unique=True),
    Index("runs_by_state", "state", "seq"),
    Index("runs_in_need", "need_since", "id", **where_set("need_since")),
    Index("runs_by_closing", "closed_at", **where_set("closed_at")),
)

teams = Table(
    "teams",
    metadata,
    Column("agent", KEY, primary_key=True),
    Column("run_id", KEY, primary_key=True),
    # False for the coordinator.
    Column("member", Boolean, nullable=False),
)

turns = Table(
    "turns",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("run_id", KEY, nullable=False),
    Column("number", BigInteger, nullable=False),
    Column("due_at", BigInteger),
    Column("document", Text, nullable=False),
    Index("turns_by_run", "run_id", "number", unique=True),
    Index("turns_by_lease", "due_at", **where_set("due_at")),
)

certificates = Table(
    "certificates",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("run_id", KEY, nullable=False),
    Column("document", Text, nullable=False),
    Index("certificates_by_run", "run_id", unique=True),
)


def _documents(name: str, *parts: SchemaItem) -> Table:
    """A table of documents in ledger order, with their sizes, so that a page of them can be bounded."""
    return Table(
        name,
        metadata,
        Column("seq", SERIAL, primary_key=True, autoincrement=False),
        Column("id", KEY, nullable=False),
        *parts,
        Column("size", BigInteger, nullable=False),
        Column("document", Text, nullable=False),
        Index(f"{name}_by_id", "id", unique=True),
    )


messages = _documents(
    "messages",
    Column("sender", KEY, nullable=False),
    Column("recipient", KEY, nullable=False),
    Column("run_id", KEY),
    Column("task_id", KEY),
    # False once it is retracted.
    Column("standing", Boolean, nullable=False),
    Column("unread_by", KEY),
    Column("attention_at", BigInteger),
    # When it was sent, unless it still waits to be read. Retention counts from it.
    Column("settled_at", BigInteger),
    Index("messages_by_sender", "sender", "seq"),
    Index("messages_by_recipient", "recipient", "seq", "standing", "sender", "run_id"),
    Index("messages_by_run", "run_id", "seq", **where_set("run_id")),
    Index("messages_unread", "unread_by", "seq", **where_set("unread_by")),
    Index("messages_in_need", "attention_at", **where_set("attention_at")),
    Index("messages_by_age", "settled_at", **where_set("settled_at")),
)

read_marks = Table(
    "read_marks",
    metadata,
    Column("message_seq", BigInteger, primary_key=True, autoincrement=False),
    Column("reader", KEY, primary_key=True),
    Column("read_at", BigInteger, nullable=False),
)

files = Table(
    "files",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("length", BigInteger, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("uncited_since", BigInteger),
    Index("files_uncited", "uncited_since", **where_set("uncited_since")),
)

file_chunks = Table(
    "file_chunks",
    metadata,
    Column("file_id", KEY, primary_key=True),
    Column("number", BigInteger, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

# What opens a file to a reader: an uploader, a task with its place in a chain, or a board.
citations = Table(
    "citations",
    metadata,
    Column("file_id", KEY, primary_key=True),
    Column("kind", KEY, primary_key=True),
    Column("subject", KEY, primary_key=True),
    Column("chain_id", KEY),
    Column("attempt", BigInteger),
    Column("media_type", Text),
)

boards = Table(
    "boards", metadata, Column("id", KEY, primary_key=True), Column("document", Text, nullable=False)
)

board_members = Table(
    "board_members",
    metadata,
    Column("board", KEY, primary_key=True),
    Column("agent", KEY, primary_key=True),
    Column("role", KEY, nullable=False),
    Column("flair", Text),
    Index("board_members_by_agent", "agent", "board"),
)

topics = _documents(
    "topics",
    Column("board", KEY, nullable=False),
    Column("status", KEY, nullable=False),
    Index("topics_by_board", "board", "seq"),
)

posts = _documents(
    "posts",
    Column("topic_id", KEY, nullable=False),
    Column("board", KEY, nullable=False),
    # The author and its request id.
    Column("request_key", KEY),
    Column("task_key", KEY),
    Index("posts_by_topic", "topic_id", "seq"),
    Index("posts_by_request", "request_key", unique=True, **where_set("request_key")),
    Index("posts_by_task_key", "task_key", "seq", **where_set("task_key")),
)

# The case-folded text of each topic and post. Its index, `search_index`, is each dialect's own.
search = Table(
    "search",
    metadata,
    Column("seq", SERIAL, primary_key=True, autoincrement=False),
    Column("board", KEY, nullable=False),
    Column("topic_id", KEY, nullable=False),
    Column("post_id", KEY),
    Column("text", Text, nullable=False),
)

locks = Table(
    "locks",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("name", KEY, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
    Column("document", Text, nullable=False),
    # Whatever the code above does, a name has one grant.
    Index("locks_by_name", "name", unique=True),
    Index("locks_by_lease", "expires_at"),
)

push_targets = Table(
    "push_targets",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("task_id", KEY, nullable=False),
    Column("owner", KEY, nullable=False),
    Column("host", KEY, nullable=False),
    Column("due_at", BigInteger),
    Column("document", Text, nullable=False),
    Index("push_targets_by_task", "task_id"),
    Index("push_targets_due", "due_at", **where_set("due_at")),
)

outbox = Table(
    "outbox",
    metadata,
    Column("target_id", KEY, primary_key=True),
    Column("event_id", BigInteger, primary_key=True, autoincrement=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("hash", KEY, primary_key=True),
    Column("token_hash", KEY, nullable=False),
    Column("is_link", Boolean, nullable=False),
    Column("expires_at", BigInteger, nullable=False),
)

# Tasks that ended in each hour since 1970. Retention leaves them.
tallies = Table(
    "tallies",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("state", KEY, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

sightings = Table(
    "sightings", metadata, Column("agent", KEY, primary_key=True), Column("at", BigInteger, nullable=False)
)
