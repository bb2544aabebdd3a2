"""The record of each landing."""

import sqlalchemy as sa

from taskward.domain.runs.landing import Landed
from taskward.repository.runs.tables import landings
from taskward.storage.dialects import Row
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.transaction import Transaction


def _columns(landed: Landed) -> Row:
    landing = landed.landing
    return {"id": landed.task_id, "run_id": landed.run_id, "base": landing.base, "commit_id": landing.commit}


_LANDINGS = Documents(landings, Landed, _columns)
_BASES = RowCache[str, set[str] | None](landings)


def add(tx: Transaction, landed: Landed) -> None:
    _LANDINGS.insert(tx, landed)
    if (bases := _BASES.entries(tx).get(landed.run_id)) is not None:
        bases.add(landed.landing.base)


def of_task(tx: Transaction, task_id: str) -> Landed | None:
    return _LANDINGS.get(tx, task_id)


def was_built_on(tx: Transaction, run_id: str, commit: str) -> bool:
    """Whether the commit was the run's head once, and is so no longer."""
    known = _BASES.entries(tx)
    if run_id not in known:
        # A landing nearly always comes alone, so a run's bases are read only for a second one.
        known[run_id] = None
        return bool(tx.query(sa.select(landings.c.id).filter_by(run_id=run_id, base=commit)))
    if (bases := known[run_id]) is None:
        bases = known[run_id] = {
            base for (base,) in tx.query(sa.select(landings.c.base).filter_by(run_id=run_id))
        }
    return commit in bases
