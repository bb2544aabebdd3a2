"""Each change of a task, with its actor and note. It lives as long as the task, unlike events."""

import msgspec
import sqlalchemy as sa

from taskward.repository.paging import fitting
from taskward.repository.schema import history
from taskward.repository.transaction import RowWrite, Transaction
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


def last(tx: Transaction, task_seq: int) -> HistoryEntry | None:
    newest = (
        sa.select(history.c.entry).where(history.c.task_seq == task_seq).order_by(history.c.event_id.desc())
    )
    return next((_entry(text) for (text,) in tx.query(newest.limit(1))), None)
