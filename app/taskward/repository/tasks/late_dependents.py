"""The dependents that a timer has yet to bring up to date, because one ending had too many."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from taskward.repository.tasks.tables import late_dependents
from taskward.storage.dialects import among
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction

# Each row is due from the start of time, so adding one that is there already changes nothing.
_ADD = RowWrite(late_dependents, adds="due_at")
_FOUND = sa.select(late_dependents.c.id).where(among(late_dependents.c.id))


def add(tx: Transaction, ended_id: str, dependent_ids: Collection[str]) -> None:
    for dependent_id in dependent_ids:
        tx.stage(_ADD, {"id": f"{ended_id}\t{dependent_id}", "due_at": 0})


def take(tx: Transaction, row_ids: Collection[str]) -> dict[str, list[str]]:
    """Removes these rows, and returns their dependents by the task that ended."""
    found = defaultdict(list)
    for (row_id,) in tx.query_among(_FOUND, row_ids):
        ended_id, dependent_id = row_id.split("\t")
        found[ended_id].append(dependent_id)
    tx.execute(late_dependents.delete().where(late_dependents.c.id.in_(row_ids)))
    return found
