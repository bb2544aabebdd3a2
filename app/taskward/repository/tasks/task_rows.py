"""A task as a row. Every column that an index uses is derived here, and nowhere else."""

from typing import Any

import msgspec

from taskward.domain.attention import need_of
from taskward.domain.content import fold
from taskward.domain.refusals import Refusal
from taskward.domain.tasks.claims import index_key
from taskward.domain.tasks.task import Envelope, Lease, Status, Task
from taskward.repository.tasks import artifact_blocks
from taskward.repository.tasks.tables import tasks
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text, micros
from taskward.wire import Code

STORED = (
    tasks.c.id,
    tasks.c.seq,
    tasks.c.version,
    tasks.c.envelope,
    tasks.c.status,
    tasks.c.lease,
    tasks.c.work,
)
# What a swap sets, apart from `work` and `size`, which change only with the work.
CHANGING = (
    *("version", "status", "lease", "state", "assignee", "modified_at", "offered_to", "waits_on"),
    *(
        "deadline",
        "warn_at",
        "lease_expires_at",
        "not_before",
        "attention",
        "attention_at",
        "continued",
        "ended_at",
    ),
)

_UNSET: dict[str, Any] = dict.fromkeys(CHANGING)

_envelope = msgspec.json.Decoder(Envelope).decode
status_from = msgspec.json.Decoder(Status).decode
_lease = msgspec.json.Decoder(Lease).decode


def from_row(tx: Transaction, row: Any) -> Task:
    _, seq, version, envelope, status, lease, stored = row[:7]
    work = artifact_blocks.read_work(tx, seq, stored)
    return Task(seq, version, _envelope(envelope), status_from(status), lease and _lease(lease), work)


def new_row(task: Task) -> dict[str, Any]:
    envelope = task.envelope
    envelope_text, work_text = json_text(envelope), json_text(task.work)
    return _changing(task) | {
        "originator": envelope.originator,
        "recipient": envelope.recipient,
        "queue": envelope.queue,
        "rank": envelope.rank,
        "context_id": envelope.context_id,
        "run_id": envelope.run_id,
        "sent_at": micros(envelope.sent_at),
        "subject_folded": envelope.subject and fold(envelope.subject),
        "envelope": envelope_text,
        "work": work_text,
        "size": len(envelope_text) + len(work_text),
    }


def swap_row(tx: Transaction, old: Task, new: Task) -> dict[str, Any]:
    row = _changing(new) | {"old_version": old.version, "old_state": old.state}
    if new.work is not old.work:
        work, max_result_bytes = msgspec.json.encode(new.work), tx.limits.result_bytes
        # Only new artifacts are refused, so that a task which is at the limit can still end.
        if len(work) > max_result_bytes and new.work.artifacts != old.work.artifacts:
            raise Refusal(
                Code.TOO_LARGE,
                f"With these `artifacts` the task's result would pass {max_result_bytes} bytes "
                "(TASKWARD_MAX_RESULT_BYTES). Keep them elsewhere, and say where.",
            )
        row["work"] = artifact_blocks.store_work(tx, new, work)
        row["size"] = len(msgspec.json.encode(new.envelope)) + len(work)
    return row


def _changing(task: Task) -> dict[str, Any]:
    envelope, status, lease = task.envelope, task.status, task.lease
    modified_at, need = micros(task.modified_at), need_of(task)
    row = _UNSET | {
        "seq": task.seq,
        "id": envelope.id,
        "version": task.version,
        "status": json_text(status),
        "state": status.state,
        "assignee": status.assignee,
        "modified_at": modified_at,
        "offered_to": index_key(task),
        "waits_on": task.waits_on,
        "continued": status.continued,
    }
    if lease is not None:
        row["lease"], row["lease_expires_at"] = json_text(lease), micros(lease.expires_at)
    if need is not None:
        row["attention"], row["attention_at"] = need[0].value, micros(need[1])
    if status.state.terminal:
        row["ended_at"] = modified_at
    elif envelope.expires_at or envelope.warn_at or status.delayed:
        row["deadline"], row["warn_at"] = micros(task.deadline), micros(task.warning_due)
        row["not_before"] = micros(task.delay_ends)
    return row
