"""The tables of tasks, their history, chains and receipts."""

from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, Index, SmallInteger, Table, Text

from taskward.storage.dialects import KEY, SERIAL, JsonDocument, where_set
from taskward.storage.tables import by_short_id, document_columns, metadata

queues = Table(
    "queues",
    metadata,
    Column("name", KEY, primary_key=True),
    Column("defaults", Text, nullable=False),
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
    # The ends of ids are random, so an index of all tasks would make each new task write one more page.
    by_short_id("tasks", **where_set("run_id")),
    # An ended task is in none of the next eight indexes, so claims, timers and the pulse don't slow with age.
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
    Index("tasks_by_outcome", "assignee", "state", "ended_at", **where_set("ended_at")),
)

# The earlier artifacts of a large result. `through` counts the task's artifacts up to the block's end.
artifact_blocks = Table(
    "artifact_blocks",
    metadata,
    Column("task_seq", BigInteger, primary_key=True, autoincrement=False),
    Column("through", BigInteger, primary_key=True, autoincrement=False),
    Column("artifacts", Text, nullable=False),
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

# The `id` is that of a task that ended, a tab, and that of its dependent. No task's id has a tab.
late_dependents = Table(
    "late_dependents",
    metadata,
    Column("id", KEY, primary_key=True),
    Column("due_at", BigInteger, nullable=False),
    Index("late_dependents_due", "due_at"),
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
    # The same, while the holder has not reported its stop and nobody has decided.
    Column("unconfirmed_since", BigInteger),
    *document_columns(),
    Index("handoffs_by_id", "id", unique=True),
    Index("handoffs_by_task", "task_id", unique=True),
    Index("handoffs_by_chain", "chain_id"),
    Index("handoffs_by_holder", "holder", "open", "seq"),
    Index("handoffs_by_originator", "originator", "seq"),
    Index("handoffs_by_run", "run_id", "seq", **where_set("run_id")),
    Index("handoffs_by_clock", "due_at", **where_set("due_at")),
    Index("handoffs_stuck", "stuck_since", "id", **where_set("stuck_since")),
    Index("handoffs_unconfirmed", "holder", "unconfirmed_since", "id", **where_set("unconfirmed_since")),
)

# Tasks that ended in each hour since 1970. Retention leaves them.
tallies = Table(
    "tallies",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("state", KEY, primary_key=True),
    Column("count", BigInteger, nullable=False),
)
