"""Deletes what is old, a bounded amount at a time."""

from datetime import datetime
from itertools import takewhile

import sqlalchemy as sa

from taskward.domain.tasks import Task
from taskward.repository.schema import events, history, intake, ledger, replies, tasks
from taskward.repository.transaction import Transaction
from taskward.repository.values import micros

_ROWS_AT_ONCE = 2000


def delete_task(tx: Transaction, task: Task) -> None:
    """The intake entry goes with it, or repair would bring the task back."""
    tx.execute(tasks.delete().where(tasks.c.seq == task.seq))
    tx.execute(intake.delete().where(intake.c.seq == task.seq))
    tx.execute(history.delete().where(history.c.task_seq == task.seq))
    tx.memory(tasks)[task.id] = None


def prune_events(tx: Transaction, cutoff: datetime) -> int:
    """Only ever from the start of the log, and the ledger keeps the place, so no id is used twice."""
    oldest = tx.query(sa.select(events.c.id, events.c.at).order_by(events.c.id).limit(_ROWS_AT_ONCE))
    old = list(takewhile(lambda row: row.at <= micros(cutoff), oldest))
    if old:
        tx.execute(events.delete().where(events.c.id <= old[-1].id))
        tx.execute(ledger.update().values(pruned_through=old[-1].id))
    return len(old)


def forget_replies(tx: Transaction, cutoff: datetime) -> int:
    old = sa.select(replies.c.key).where(replies.c.created_at <= micros(cutoff)).limit(_ROWS_AT_ONCE)
    return tx.execute(replies.delete().where(replies.c.key.in_(old)))
