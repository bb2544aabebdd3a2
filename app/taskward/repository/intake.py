"""Every task as it was accepted, from which a lost row can be made again."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from taskward.domain.tasks import Task
from taskward.repository.schema import intake, tasks
from taskward.repository.transaction import RowWrite, Transaction
from taskward.repository.values import json_text, micros

_TASK = "task"
_INSERT = RowWrite(intake)
_IDS = sa.bindparam("ids", expanding=True, type_=sa.Text)
_KNOWN = sa.union(
    sa.select(intake.c.id).where(intake.c.id.in_(_IDS), intake.c.kind == _TASK),
    sa.select(tasks.c.id).where(tasks.c.id.in_(_IDS)),
)


def append(tx: Transaction, task: Task) -> None:
    """Stages a task that the same transaction projects."""
    row = {"seq": task.seq, "kind": _TASK, "id": task.id, "projected_at": micros(tx.now)}
    tx.stage(_INSERT, row | {"payload": json_text(task)})


def known_tasks(tx: Transaction, task_ids: Collection[str]) -> set[str]:
    tx.flush()
    return {task_id for (task_id,) in tx.peek_among(_KNOWN, task_ids)}


def scan_tasks(tx: Transaction, after: int, limit: int) -> list[tuple[int, str, bool]]:
    """The next entries: the place and id of each, and whether its task has a row."""
    has_row = sa.exists().where(tasks.c.id == intake.c.id)
    entries = sa.select(intake.c.seq, intake.c.id, has_row).where(
        intake.c.seq > after, intake.c.kind == _TASK
    )
    return [tuple(row) for row in tx.query(entries.order_by(intake.c.seq).limit(limit))]


def get_task(tx: Transaction, task_id: str) -> tuple[Task, bool] | None:
    """The task as accepted, and whether it was ever projected."""
    for row in tx.query(sa.select(intake).where(intake.c.id == task_id, intake.c.kind == _TASK)):
        return msgspec.json.decode(row.payload, type=Task), row.projected_at is not None
    return None


def mark_projected(tx: Transaction, seq: int) -> None:
    tx.execute(intake.update().where(intake.c.seq == seq).values(projected_at=micros(tx.now)))
