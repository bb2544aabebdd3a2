"""Deletes what is old, a bounded amount at a time."""

from datetime import datetime
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from taskward.domain.tasks.task import Task
from taskward.domain.transcripts import id_for_task, id_for_turn
from taskward.repository.files.files import Citer
from taskward.repository.files.tables import citations, file_chunks, files
from taskward.repository.idempotency.tables import replies
from taskward.repository.identity.tables import sightings
from taskward.repository.messages.tables import messages, read_marks
from taskward.repository.operations.tables import intake
from taskward.repository.runs.tables import certificates, landings, runs, teams, turns
from taskward.repository.spending.tables import model_calls
from taskward.repository.tasks import task_rows
from taskward.repository.tasks.push_targets import PUSH_TARGETS
from taskward.repository.tasks.tables import attempts, dependencies, handoffs, history, tasks
from taskward.repository.transcripts import transcripts
from taskward.storage.conditions import Condition
from taskward.storage.tables import events, ledger
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros
from taskward.wire import State

_ROWS_AT_ONCE = 2000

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


def delete_task(tx: Transaction, task_id: str, cutoff: datetime) -> bool:
    """Also deletes the task's intake entry, or repair would bring the task back."""
    old = tasks.c.id == task_id, tasks.c.ended_at <= micros(cutoff), ~task_is_needed(micros(cutoff))
    for row in tx.query(sa.select(*task_rows.STORED).where(*old)):
        task = task_rows.from_row(row)
        _delete(tx, task.seq, tasks.c.seq, intake.c.seq, history.c.task_seq)
        _delete(tx, task.id, handoffs.c.task_id, attempts.c.task_id, model_calls.c.subject_id)
        transcripts.delete(tx, id_for_task(task.id))
        if chain_ids := [dependency.chain_id for dependency in task.envelope.depends_on]:
            own = dependencies.c.chain_id.in_(chain_ids), dependencies.c.task_id == task.id
            tx.execute(dependencies.delete().where(*own))
        if task.status.pushed and not task.status.continued:
            for target in PUSH_TARGETS.following(tx, task.envelope.conversation_id):
                PUSH_TARGETS.remove(tx, target)
        for cited in task.work.file_ids:
            _uncite(tx, cited, task)
        return True
    return False


def delete_run(tx: Transaction, run_id: str, cutoff: datetime) -> bool:
    old = runs.c.id == run_id, runs.c.closed_at <= micros(cutoff), ~run_is_needed(micros(cutoff))
    if not tx.execute(runs.delete().where(*old)):
        return False
    for (turn_id,) in tx.query(sa.select(turns.c.id).where(turns.c.run_id == run_id)):
        transcripts.delete(tx, id_for_turn(turn_id))
    _delete(tx, run_id, model_calls.c.run_id)
    _delete(
        tx, run_id, teams.c.run_id, turns.c.run_id, landings.c.run_id, certificates.c.run_id, sightings.c.sign
    )
    return True


def message_is_needed(cutoff: Cutoff) -> Condition:
    return sa.exists().where(runs.c.id == messages.c.run_id, runs.c.closed_at.is_(None))


def delete_message(tx: Transaction, message_id: str, cutoff: datetime) -> bool:
    old = (
        messages.c.id == message_id,
        messages.c.settled_at <= micros(cutoff),
        ~message_is_needed(micros(cutoff)),
    )
    for (seq,) in tx.query(sa.select(messages.c.seq).where(*old)):
        _delete(tx, seq, messages.c.seq, intake.c.seq, read_marks.c.message_seq)
        return True
    return False


def delete_file(tx: Transaction, file_id: str, cutoff: datetime) -> bool:
    if not tx.execute(files.delete().where(files.c.id == file_id, files.c.uncited_since <= micros(cutoff))):
        return False
    _delete(tx, file_id, file_chunks.c.file_id, citations.c.file_id)
    return True


def _uncite(tx: Transaction, file_id: str, task: Task) -> None:
    tx.execute(citations.delete().filter_by(file_id=file_id, kind=Citer.TASK.value, subject=task.id))
    cited = sa.exists().where(citations.c.file_id == file_id, citations.c.kind != Citer.UPLOADER.value)
    tx.execute(files.update().where(files.c.id == file_id, ~cited).values(uncited_since=tx.now_micros))


def _delete(tx: Transaction, key: object, *columns: sa.Column[Any]) -> None:
    for column in columns:
        tx.execute(column.table.delete().where(column == key))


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
