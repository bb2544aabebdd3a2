"""Each change of a task, with its actor and note. It lives as long as the task, unlike events."""

from collections.abc import Collection

import msgspec
import sqlalchemy as sa

from taskward.repository.paging import fitting
from taskward.repository.row_writes import RowWrite
from taskward.repository.schema import history
from taskward.repository.transaction import Transaction
from taskward.repository.values import json_text
from taskward.wire import HistoryEntry

_INSERT = RowWrite(history)
_entry = msgspec.json.Decoder(HistoryEntry).decode


def append(tx: Transaction, event_id: int, task_seq: int, entry: HistoryEntry) -> None:
    text = json_text(entry)
    tx.stage(_INSERT, {"event_id": event_id, "task_seq": task_seq, "size": len(text), "entry": text})


def page(tx: Transaction, task_seq: int, after: int, limit: int) -> tuple[list[HistoryEntry], int | None]:
    """The oldest entries after a place, and the place to go on from if there are more."""
    later = (
        sa.select(history.c.event_id, history.c.size)
        .where(history.c.task_seq == task_seq, history.c.event_id > after)
        .order_by(history.c.event_id)
    )
    rows = tx.query(later.limit(limit + 1))
    shown = fitting(rows, limit)
    entries = [
        _entry(text) for (text,) in tx.peek(later.with_only_columns(history.c.entry).limit(len(shown)))
    ]
    return entries, shown[-1].event_id if len(shown) < len(rows) else None


def of_tasks(
    tx: Transaction, task_seqs: Collection[int], after: int | None, limit: int
) -> tuple[list[tuple[int, int, HistoryEntry]], bool]:
    """The entries after a place, else the latest, each with its place and task; and if there are more."""
    order = history.c.event_id.desc() if after is None else history.c.event_id.asc()
    wanted = history.c.task_seq.in_(list(task_seqs)), history.c.event_id > (after or 0)
    sizes = tx.query(sa.select(history.c.size).where(*wanted).order_by(order).limit(limit + 1))
    count = len(fitting(sizes, limit))
    rows = tx.peek(sa.select(history).where(*wanted).order_by(order).limit(count)) if count else []
    return [(row.event_id, row.task_seq, _entry(row.entry)) for row in sorted(rows)], count < len(sizes)


def last(tx: Transaction, task_seq: int) -> HistoryEntry | None:
    newest = (
        sa.select(history.c.entry).where(history.c.task_seq == task_seq).order_by(history.c.event_id.desc())
    )
    return next((_entry(text) for (text,) in tx.query(newest.limit(1))), None)
