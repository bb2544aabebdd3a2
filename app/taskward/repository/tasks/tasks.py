"""Reads, inserts and swaps tasks by id."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec
import sqlalchemy as sa

from taskward.domain.fields import CONTROL
from taskward.domain.limits import GROUP_BYTES, LIGHT_BYTES
from taskward.domain.tasks.claims import index_key
from taskward.domain.tasks.task import Status, Task
from taskward.repository.tasks import claimable_counts, task_rows
from taskward.repository.tasks.tables import tasks
from taskward.storage.dialects import KEY, Columns, Row, among
from taskward.storage.paging import allowance, check_allowance, fitting
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text
from taskward.wire import State

_BY_IDS = sa.select(*task_rows.STORED).where(among(tasks.c.id))
_LIGHT_BY_IDS = _BY_IDS.where(tasks.c.size <= LIGHT_BYTES)
_FITTING_BY_IDS = _BY_IDS.where(tasks.c.size <= sa.bindparam("most"))
_STATUSES_BY_IDS = sa.select(tasks.c.id, tasks.c.status).where(among(tasks.c.id))
_SIZES_BY_IDS = sa.select(tasks.c.id, tasks.c.size).where(among(tasks.c.id))
_LIVE_BY_RUNS = sa.select(tasks.c.sent_at, tasks.c.seq, tasks.c.run_id, tasks.c.id).where(
    among(tasks.c.run_id), tasks.c.state.in_([state.value for state in State if state.live])
)
_WALK_ROWS = 2000
# A task is kept as its row until it is asked for, so that a row which can't be decoded fails alone.
CACHE = RowCache[str, Any](tasks)
# Statuses as they are stored. An entry of `CACHE` takes precedence, since every write makes one.
_STATUSES = RowCache[str, Status | str | None](tasks)
# The sizes of large tasks that were named for reading ahead and have not been read, in the order of naming.
_LARGE = RowCache[str, int](tasks)
# By run, the ids of its live tasks, oldest first.
_LIVE = RowCache[str, dict[str, None]](tasks)
# By agent: whether it may read a task by `chains.granted`. That follows from which tasks it is assignee of.
GRANTS = RowCache[str | None, dict[str, bool]](tasks)
# The tasks that the transaction has made claimable since `claim_prefetch` last looked.
NEWLY_CLAIMABLE = RowCache[str, Task](tasks)


def _compare_and_swap(row: Columns) -> sa.Update:
    return (
        tasks.update()
        .where(tasks.c.seq == row["seq"], tasks.c.id == row["id"])
        .where(tasks.c.version == row["old_version"], tasks.c.state == row["old_state"])
        .values({name: row[name] for name in task_rows.CHANGING})
        .values({name: sa.func.coalesce(row[name], tasks.c[name]) for name in ("work", "size")})
    )


_INSERT = RowWrite(tasks, key="id")
_SWAP = RowWrite(
    tasks,
    columns=[
        *(tasks.c[name] for name in ("seq", "id", "work", "size", *task_rows.CHANGING)),
        sa.Column("old_version", sa.BigInteger),
        sa.Column("old_state", KEY),
    ],
    update=_compare_and_swap,
    expects={"version": "old_version", "state": "old_state"},
    key="id",
)


def preload(tx: Transaction, task_ids: Iterable[str]) -> None:
    """Reads many tasks in one query."""
    wanted = _unread(tx, task_ids)
    rows = _fetch(tx, wanted) if wanted else []
    tx.cached_bytes += sum(len(envelope) + len(work) for _, _, _, envelope, _, _, work in rows)
    CACHE.entries(tx).update(dict.fromkeys(wanted) | {row[0]: row for row in rows})


def _fetch(tx: Transaction, task_ids: set[str]) -> Sequence[Any]:
    """Only a task that is large or missing costs a read with an allowance more than one query."""
    if (most := allowance.get()) is None:
        return CACHE.fetch_among(tx, _BY_IDS, task_ids)
    rows = CACHE.fetch(tx, _FITTING_BY_IDS, {"ids": json_text(list(task_ids)), "most": most})
    if len(rows) < len(task_ids):
        check_allowance(sum(size for _, size in CACHE.fetch_among(tx, _SIZES_BY_IDS, task_ids)))
    return rows


def preload_light(tx: Transaction, task_ids: Iterable[str]) -> None:
    """Reads the small ones. A write also reads the first large ones, and `get` the others a few at a time.

    Callers chose the ids, and many large tasks at once would fill the memory.
    """
    cached, named = CACHE.entries(tx), list(task_ids)
    wanted = _unread(tx, named)
    rows = CACHE.fetch_among(tx, _LIGHT_BY_IDS, wanted)
    cached.update((row[0], row) for row in rows)
    if len(rows) < len(wanted) and tx.writable:
        rest = wanted.difference(cached)
        sizes = dict(CACHE.fetch_among(tx, _SIZES_BY_IDS, rest))
        cached.update(dict.fromkeys(rest.difference(sizes)))
        expect_large(tx, {task_id: sizes[task_id] for task_id in named if task_id in sizes})
        preload(tx, _next_large(tx, GROUP_BYTES - tx.cached_bytes))


def expect_large(tx: Transaction, sizes: Mapping[str, int]) -> None:
    """When `get` reads one of these, it reads the next few too."""
    _LARGE.entries(tx).update(sizes)


def _next_large(tx: Transaction, room: int) -> list[str]:
    cached, large, taken = CACHE.entries(tx), _LARGE.entries(tx), []
    for task_id, size in list(large.items()):
        if task_id not in cached:
            if (room := room - size) < 0:
                break
            taken.append(task_id)
        del large[task_id]
    return taken


def _unread(tx: Transaction, task_ids: Iterable[str]) -> set[str]:
    cached = CACHE.entries(tx)
    # No id holds a control character, and PostgreSQL would not even take a NUL to compare.
    return {task_id for task_id in task_ids if task_id not in cached and not CONTROL.search(task_id)}


def get(tx: Transaction, task_id: str) -> Task | None:
    cached = CACHE.entries(tx)
    if task_id not in cached:
        preload(tx, [task_id, *(_next_large(tx, GROUP_BYTES) if task_id in _LARGE.entries(tx) else ())])
    found = cached.get(task_id)
    if found is None or isinstance(found, Task):
        return found
    task = cached[task_id] = task_rows.from_row(tx, found)
    return task


def exists(tx: Transaction, task_id: str) -> bool:
    preload(tx, [task_id])
    return CACHE.entries(tx).get(task_id) is not None


def get_many(tx: Transaction, task_ids: Collection[str]) -> list[Task]:
    preload(tx, task_ids)
    return [task for task_id in task_ids if (task := get(tx, task_id)) is not None]


def already_read(tx: Transaction, task_ids: Iterable[str]) -> list[Task]:
    """For reading ahead: it makes no query, and leaves out a task that can't be decoded."""
    cached, found = CACHE.entries(tx), []
    for task_id in dict.fromkeys(task_ids):
        try:
            if task_id in cached and (task := get(tx, task_id)):
                found.append(task)
        except msgspec.DecodeError:
            continue
    return found


def preload_statuses(tx: Transaction, task_ids: Iterable[str]) -> None:
    whole, stored = CACHE.entries(tx), _STATUSES.entries(tx)
    wanted = {task_id for task_id in task_ids if task_id not in whole and task_id not in stored}
    stored.update(dict.fromkeys(wanted) | dict(_STATUSES.fetch_among(tx, _STATUSES_BY_IDS, wanted)))


def statuses(tx: Transaction, task_ids: Collection[str]) -> dict[str, Status]:
    """It reads none of the tasks' content. A task that has no row is left out."""
    preload_statuses(tx, task_ids)
    whole, stored, found = CACHE.entries(tx), _STATUSES.entries(tx), {}
    for task_id in task_ids:
        if isinstance(known := whole.get(task_id), Task):
            found[task_id] = known.status
        elif status := stored.get(task_id) or (known and known.status):
            found[task_id] = stored[task_id] = (
                status if isinstance(status, Status) else task_rows.status_from(status)
            )
    return found


def preload_live(tx: Transaction, run_ids: Iterable[str]) -> None:
    cached = _LIVE.entries(tx)
    unread: dict[str, dict[str, None]] = {run_id: {} for run_id in run_ids if run_id not in cached}
    for _, _, run_id, task_id in sorted(map(tuple, tx.query_among(_LIVE_BY_RUNS, unread))):
        unread[run_id][task_id] = None
    cached.update(unread)


def live_ids(tx: Transaction, run_id: str, limit: int | None = None) -> list[str]:
    """The run's live tasks, oldest first."""
    preload_live(tx, [run_id])
    return list(islice(_LIVE.entries(tx)[run_id], limit))


def all_read(tx: Transaction) -> list[Task]:
    """For reading ahead: what a request needs of its task, the others of its group may need of theirs."""
    return already_read(tx, list(CACHE.entries(tx)))


def claimed_by(tx: Transaction, agent: str) -> list[str]:
    """The ids of the tasks that the agent has claimed, and that have not ended."""
    held = tasks.c.state.in_([State.WORKING.value, State.INPUT_REQUIRED.value])
    its_own = sa.select(tasks.c.seq, tasks.c.id).where(held, tasks.c.assignee == agent)
    return [task_id for _, task_id in sorted(tx.query(its_own))]


def delayed(tx: Transaction) -> list[Task]:
    """The live tasks that can't be claimed before some time."""
    return get_many(
        tx, [task_id for (task_id,) in tx.query(sa.select(tasks.c.id).where(tasks.c.not_before > 0))]
    )


def insert(tx: Transaction, task: Task) -> None:
    if tx.acting:
        tx.acting.check_task(None, task)
    if task.envelope.link or task.envelope.depends_on:
        GRANTS.entries(tx).pop(task.status.assignee, None)
    _stage(tx, _INSERT, task_rows.new_row(task), task)


def swap(tx: Transaction, old: Task, new: Task) -> None:
    """Updates the task in one statement, but only if it still has the old version and state."""
    if tx.acting:
        tx.acting.check_task(old, new)
    _stage(tx, _SWAP, task_rows.swap_row(tx, old, new), new)
    if (new.envelope.link or new.envelope.depends_on) and old.status.assignee != new.status.assignee:
        GRANTS.entries(tx).clear()
    if (was_offered_to := index_key(old)) is not None:
        claimable_counts.add(tx, was_offered_to, old.envelope.originator, -1)


def _stage(tx: Transaction, write: RowWrite, row: Row, task: Task) -> None:
    CACHE.put(tx, write, row, row["id"], task)
    if (team := task.envelope.team) and (live := _LIVE.entries(tx).get(team.run_id)) is not None:
        if task.state.live:
            live[task.id] = None
        else:
            live.pop(task.id, None)
    if row["offered_to"] is not None:
        claimable_counts.add(tx, row["offered_to"], task.envelope.originator, 1)
        NEWLY_CLAIMABLE.entries(tx)[row["id"]] = task


def walk_run(tx: Transaction, run_id: str) -> Iterator[Task]:
    """A run's tasks in the order of the intake, a few in memory at a time.

    They are sorted here. Asked for that order in a write, PostgreSQL would walk every task of the store.
    """
    left = sorted(tx.query(sa.select(tasks.c.seq, tasks.c.id, tasks.c.size).where(tasks.c.run_id == run_id)))
    while next_few := fitting(left, _WALK_ROWS):
        rows = tx.query_among(_BY_IDS, [row.id for row in next_few])
        yield from (task_rows.from_row(tx, row) for row in sorted(rows, key=lambda row: row.seq))
        del left[: len(next_few)]


def walk(tx: Transaction) -> Iterator[Task]:
    """Tasks in the order of the intake, a few in memory at a time."""
    after = 0
    while True:
        later = sa.select(tasks.c.seq, tasks.c.size).where(tasks.c.seq > after).order_by(tasks.c.seq)
        if not (next_few := fitting(tx.query(later.limit(_WALK_ROWS)), _WALK_ROWS)):
            return
        rows = tx.query(later.with_only_columns(*task_rows.STORED).limit(len(next_few)))
        yield from (task_rows.from_row(tx, row) for row in rows)
        after = next_few[-1].seq
