"""Receipts."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from taskward.domain.identity.caller import Caller
from taskward.domain.tasks.handoffs import Handoff, ReceiptPageRequest, aged
from taskward.domain.tasks.task import Task
from taskward.repository.runs import runs
from taskward.repository.tasks.tables import handoffs
from taskward.storage.conditions import equal_where_given, starts_or_ends_with
from taskward.storage.dialects import Row, among
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros


def _columns(handoff: Handoff) -> Row:
    receipt = handoff.receipt
    stuck_since = micros(receipt.requested_at) if receipt.open and not handoff.stopping else None
    return {
        "seq": handoff.seq,
        "id": receipt.id,
        "task_id": receipt.task_id,
        "chain_id": handoff.chain_id,
        "run_id": receipt.run_id,
        "originator": handoff.originator,
        "holder": receipt.holder,
        "worker_id": receipt.worker_id,
        "state": receipt.state.value,
        "open": receipt.open,
        "due_at": micros(handoff.due_at),
        "stuck_since": stuck_since,
        "unconfirmed_since": None if receipt.released_at or receipt.resolution else stuck_since,
    }


_STORE = Documents(handoffs, Handoff, _columns)


class _Entry(NamedTuple):
    seq: int
    id: str
    open: bool


_BY_CHAINS = sa.select(*handoffs.c["chain_id", "task_id", "seq", "id", "open"]).where(
    among(handoffs.c.chain_id)
)
# By chain, and then by task.
_IN_CHAIN = RowCache[str, dict[str, _Entry]](handoffs)
_OPEN_BY_RUNS = sa.select(*handoffs.c["seq", "run_id", "id"]).where(among(handoffs.c.run_id), handoffs.c.open)
# By run, the ids of its open receipts, oldest first.
_OPEN_IN_RUN = RowCache[str | None, dict[str, None]](handoffs)


def preload(tx: Transaction, handoff_ids: Collection[str]) -> list[Handoff]:
    """Returns those that it found."""
    _STORE.preload(tx, handoff_ids)
    return _STORE.already_read(tx, handoff_ids)


def get(tx: Transaction, handoff_id: str) -> Handoff | None:
    return _STORE.get(tx, handoff_id)


def put(tx: Transaction, old: Handoff | None, new: Handoff) -> None:
    if tx.acting:
        tx.acting.check_receipt(old, new)
    receipt = new.receipt
    if (open_in_run := _OPEN_IN_RUN.entries(tx).get(receipt.run_id)) is not None:
        if receipt.open:
            open_in_run[receipt.id] = None
        else:
            open_in_run.pop(receipt.id, None)
    if (in_chain := _IN_CHAIN.entries(tx).get(new.chain_id)) is not None:
        in_chain[receipt.task_id] = _Entry(new.seq, receipt.id, receipt.open)
    if old is None:
        _STORE.insert(tx, new)
    else:
        _STORE.swap(tx, old, new)


def preload_chains(tx: Transaction, chain_ids: Iterable[str]) -> None:
    cached = _IN_CHAIN.entries(tx)
    unread: dict[str, dict[str, _Entry]] = {chain_id: {} for chain_id in chain_ids if chain_id not in cached}
    for chain_id, task_id, *entry in tx.query_among(_BY_CHAINS, unread):
        unread[chain_id][task_id] = _Entry(*entry)
    cached.update(unread)


def note_new_chain(tx: Transaction, chain_id: str) -> None:
    """It has no receipts yet, so nothing need ask."""
    _IN_CHAIN.entries(tx)[chain_id] = {}


def _in_chain(tx: Transaction, chain_id: str) -> dict[str, _Entry]:
    preload_chains(tx, [chain_id])
    return _IN_CHAIN.entries(tx)[chain_id]


def of_task(tx: Transaction, task_id: str) -> Handoff | None:
    return next(iter(_STORE.find(tx, [handoffs.c.task_id == task_id])), None)


def of_attempt(tx: Transaction, task: Task) -> Handoff | None:
    """Like `of_task`, but it makes use of `preload_chains`."""
    entry = _in_chain(tx, task.envelope.chain_id).get(task.id)
    return get(tx, entry.id) if entry else None


def open_in_chain(tx: Transaction, chain_id: str) -> list[str]:
    """The ids of the chain's open receipts, oldest first."""
    return [entry.id for entry in sorted(_in_chain(tx, chain_id).values()) if entry.open]


def preload_open(tx: Transaction, run_ids: Iterable[str]) -> None:
    cached = _OPEN_IN_RUN.entries(tx)
    unread: dict[str, dict[str, None]] = {run_id: {} for run_id in run_ids if run_id not in cached}
    for _, run_id, handoff_id in sorted(tx.query_among(_OPEN_BY_RUNS, unread)):
        unread[run_id][handoff_id] = None
    cached.update(unread.items())


def open_ids_in_run(tx: Transaction, run_id: str) -> Collection[str]:
    """Oldest first. It is a view, which follows later writes."""
    preload_open(tx, [run_id])
    return _OPEN_IN_RUN.entries(tx)[run_id].keys()


def any_stopping_in_run(tx: Transaction, run_id: str) -> bool:
    for handoff_id in (open_ids := open_ids_in_run(tx, run_id)):
        if not _STORE.is_read(tx, handoff_id):
            _STORE.preload(tx, open_ids)
        if (handoff := get(tx, handoff_id)) and aged(handoff, tx.now).stopping:
            return True
    return False


def of_run(tx: Transaction, run_id: str) -> Sequence[Handoff]:
    return _STORE.find(tx, [handoffs.c.run_id == run_id], handoffs.c.seq)


def page(
    tx: Transaction, caller: Caller, wanted: ReceiptPageRequest, before: int | None, limit: int
) -> tuple[Sequence[Handoff], bool]:
    conditions = equal_where_given(
        handoffs,
        open=wanted.open,
        task_id=wanted.task_id,
        run_id=wanted.run_id,
        holder=wanted.holder,
        worker_id=wanted.worker_id,
    )
    if wanted.state:
        conditions.append(handoffs.c.state.in_([state.value for state in wanted.state]))
    if wanted.short_id:
        conditions.append(starts_or_ends_with(handoffs.c.id, wanted.short_id))
    if before is not None:
        conditions.append(handoffs.c.seq < before)
    if not caller.reads_everything:
        party = handoffs.c.originator == caller.name, handoffs.c.holder == caller.name
        conditions.append(sa.or_(*party, *runs.in_a_run_of(tx, caller.name, handoffs.c.run_id)))
    return _STORE.page(tx, conditions, handoffs.c.seq.desc(), limit)
