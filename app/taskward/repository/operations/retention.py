"""Deletes what is old, a bounded amount at a time."""

from collections.abc import Collection, Iterator
from datetime import datetime
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from taskward.domain.tasks.task import Task
from taskward.domain.transcripts import MOST_BYTES, id_for_task, id_for_turn
from taskward.repository.files.files import Citer
from taskward.repository.files.tables import citations, file_chunks, files
from taskward.repository.idempotency.tables import replies
from taskward.repository.identity.tables import sightings
from taskward.repository.messages.tables import messages, read_marks
from taskward.repository.operations.tables import intake
from taskward.repository.runs.tables import certificates, landings, runs, teams, turns
from taskward.repository.schedules.tables import fired_slots
from taskward.repository.spending.tables import model_calls
from taskward.repository.tasks import task_rows
from taskward.repository.tasks.push_targets import PUSH_TARGETS
from taskward.repository.tasks.tables import artifact_blocks, attempts, dependencies, handoffs, history, tasks
from taskward.repository.transcripts import tables as transcript_tables
from taskward.repository.transcripts import transcripts
from taskward.storage.conditions import Condition
from taskward.storage.dialects import among
from taskward.storage.tables import events, ledger
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros
from taskward.wire import State

_ROWS_AT_ONCE = 2000
# A statement takes only so many parameters.
_KEYS_AT_ONCE = 20_000
_TRANSCRIPT_IDS = transcript_tables.transcripts.c.id, transcript_tables.transcript_entries.c.transcript_id

Cutoff = int | sa.ColumnElement[int]


def task_is_needed(cutoff: Cutoff) -> Condition:
    """An open or recent run, an open receipt, or a task that has not ended refers to it."""
    place = attempts.alias("place")
    own_chain = sa.select(place.c.chain_id).where(place.c.task_id == tasks.c.id).correlate(tasks)
    chain_id = sa.func.coalesce(own_chain.scalar_subquery(), tasks.c.id)
    other = tasks.alias("other")
    unended = sa.exists().where(other.c.state.in_([state.value for state in State if state.live]))
    return sa.or_(
        sa.exists().where(
            runs.c.id == tasks.c.run_id, sa.or_(runs.c.closed_at.is_(None), runs.c.closed_at > cutoff)
        ),
        sa.exists().where(handoffs.c.chain_id == chain_id, handoffs.c.open),
        unended.where(attempts.c.chain_id == chain_id, other.c.id == attempts.c.task_id),
        unended.where(dependencies.c.chain_id == chain_id, other.c.id == dependencies.c.task_id),
    )


def run_is_needed(cutoff: Cutoff) -> Condition:
    return sa.exists().where(tasks.c.run_id == runs.c.id)


def delete_tasks(tx: Transaction, task_ids: Collection[str], cutoff: datetime) -> list[str]:
    """Also deletes the tasks' intake entries, or repair would bring them back."""
    old = among(tasks.c.id), tasks.c.ended_at <= micros(cutoff), ~task_is_needed(micros(cutoff))
    found = [
        task_rows.from_row(tx, row)
        for row in tx.query_among(sa.select(*task_rows.STORED).where(*old), task_ids)
    ]
    if not (found := _with_few_transcripts(tx, found)):
        return []
    ids = [task.id for task in found]
    _delete(
        tx,
        [task.seq for task in found],
        tasks.c.seq,
        intake.c.seq,
        history.c.task_seq,
        artifact_blocks.c.task_seq,
    )
    _delete(tx, ids, handoffs.c.task_id, attempts.c.task_id, model_calls.c.subject_id, fired_slots.c.id)
    _delete(tx, [id_for_task(task_id) for task_id in ids], *_TRANSCRIPT_IDS)
    for chain_ids in _in_parts({each.chain_id for task in found for each in task.envelope.depends_on}):
        own = dependencies.c.chain_id.in_(chain_ids), dependencies.c.task_id.in_(ids)
        tx.execute(dependencies.delete().where(*own))
    pushed = [
        task.envelope.conversation_id for task in found if task.status.pushed and not task.status.continued
    ]
    PUSH_TARGETS.preload_following(tx, pushed)
    PUSH_TARGETS.remove(tx, *(target for each in pushed for target in PUSH_TARGETS.following(tx, each)))
    for cited in _in_parts({file_id for task in found for file_id in task.work.file_ids}):
        _uncite(tx, cited, ids)
    return ids


def _with_few_transcripts(tx: Transaction, found: list[Task]) -> list[Task]:
    """The first tasks, at least one, whose transcripts can be deleted in a moment."""
    transcripts.preload(tx, (id_for_task(task.id) for task in found))
    weight = 0
    for count, task in enumerate(found):
        weight += transcript.kept_bytes if (transcript := transcripts.get(tx, id_for_task(task.id))) else 0
        if count and weight > MOST_BYTES:
            return found[:count]
    return found


def delete_runs(tx: Transaction, run_ids: Collection[str], cutoff: datetime) -> list[str]:
    old = among(runs.c.id), runs.c.closed_at <= micros(cutoff), ~run_is_needed(micros(cutoff))
    if ids := [run_id for (run_id,) in tx.query_among(sa.select(runs.c.id).where(*old), run_ids)]:
        own_turns = tx.query_among(sa.select(turns.c.id).where(among(turns.c.run_id)), ids)
        _delete(tx, [id_for_turn(turn_id) for (turn_id,) in own_turns], *_TRANSCRIPT_IDS)
        _delete(tx, ids, runs.c.id, model_calls.c.run_id, teams.c.run_id, turns.c.run_id)
        _delete(tx, ids, landings.c.run_id, certificates.c.run_id, sightings.c.sign, fired_slots.c.id)
    return ids


def message_is_needed(cutoff: Cutoff) -> Condition:
    return sa.exists().where(runs.c.id == messages.c.run_id, runs.c.closed_at.is_(None))


def delete_messages(tx: Transaction, message_ids: Collection[str], cutoff: datetime) -> list[str]:
    old = among(messages.c.id), messages.c.settled_at <= micros(cutoff), ~message_is_needed(micros(cutoff))
    if found := tx.query_among(sa.select(messages.c.seq, messages.c.id).where(*old), message_ids):
        _delete(tx, [row.seq for row in found], messages.c.seq, intake.c.seq, read_marks.c.message_seq)
    return [row.id for row in found]


def delete_files(tx: Transaction, file_ids: Collection[str], cutoff: datetime) -> list[str]:
    old = sa.select(files.c.id).where(among(files.c.id), files.c.uncited_since <= micros(cutoff))
    if ids := [file_id for (file_id,) in tx.query_among(old, file_ids)]:
        _delete(tx, ids, files.c.id, file_chunks.c.file_id, citations.c.file_id)
    return ids


def _uncite(tx: Transaction, file_ids: Collection[str], task_ids: Collection[str]) -> None:
    own = citations.c.kind == Citer.TASK.value, citations.c.subject.in_(task_ids)
    tx.execute(citations.delete().where(citations.c.file_id.in_(file_ids), *own))
    cited = sa.exists().where(citations.c.file_id == files.c.id, citations.c.kind != Citer.UPLOADER.value)
    tx.execute(files.update().where(files.c.id.in_(file_ids), ~cited).values(uncited_since=tx.now_micros))


def _delete(tx: Transaction, keys: Collection[object], *columns: sa.Column[Any]) -> None:
    for part in _in_parts(keys):
        for column in columns:
            tx.execute(column.table.delete().where(column.in_(part)))


def _in_parts(keys: Collection[Any]) -> Iterator[list[Any]]:
    listed = list(keys)
    return (listed[start : start + _KEYS_AT_ONCE] for start in range(0, len(listed), _KEYS_AT_ONCE))


def prune_events(tx: Transaction, cutoff: datetime) -> int:
    """Deletes only from the start of the log. The ledger records how far, so that no id is used twice."""
    oldest = tx.query(sa.select(events.c.id, events.c.at).order_by(events.c.id).limit(_ROWS_AT_ONCE))
    old = list(takewhile(lambda row: row.at <= micros(cutoff), oldest))
    if old:
        tx.execute(events.delete().where(events.c.id <= old[-1].id))
        tx.execute(ledger.update().values(pruned_through=old[-1].id))
    return len(old)


def forget_replies(tx: Transaction, cutoff: datetime) -> int:
    """The oldest go first, so that no reply outlives a part that it refers to."""
    due = sa.select(replies.c.key).where(replies.c.created_at <= micros(cutoff))
    old = due.order_by(replies.c.created_at).limit(_ROWS_AT_ONCE)
    return tx.execute(replies.delete().where(replies.c.key.in_(old)))
