"""Reads ahead for all the claims of one commit, so that each needs no query of its own.

A shortlist is the best few claimable tasks of one audience, in one queue or in all. When the shortlists
can't prove which tasks are a claim's best, the claim asks the database.
"""

import bisect
import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from taskward.domain.limits import LIGHT_BYTES, REPLY_BYTES
from taskward.domain.names import AgentName
from taskward.domain.tasks.claims import index_key, index_keys, would_take
from taskward.domain.tasks.requests import ClaimRequest
from taskward.domain.tasks.task import Task
from taskward.repository.runs import runs
from taskward.repository.tasks import task_rows
from taskward.repository.tasks import tasks as task_store
from taskward.repository.tasks.tables import tasks
from taskward.storage.dialects import Dialect, one_of, pinned
from taskward.storage.row_cache import RowCache
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text, micros

# Rows that one query may read, for all shortlists together.
_MAX_ROWS = 4000

# An audience, and a queue or None for all.
_Name = tuple[str, str | None]


class _Candidate(NamedTuple):
    rank: int
    sent_at: int
    seq: int
    id: str
    size: int


@dataclass(slots=True)
class _Shortlist:
    candidates: list[_Candidate] = field(default_factory=list)
    # The last task that was read, if the database may hold more after it.
    last_read: _Candidate | None = None


_SHORTLISTS = RowCache[_Name, _Shortlist](tasks)


def audiences(tx: Transaction, agent: AgentName) -> list[str]:
    return index_keys(agent, runs.teams_of(tx, agent).member_of_open)


def read_ahead(tx: Transaction, claims: Iterable[tuple[AgentName, ClaimRequest]]) -> None:
    wanted: Counter[_Name] = Counter()
    for agent, request in claims:
        for name in _names(tx, agent, request):
            wanted[name] += request.limit
    # SQLite can't take a limit from an outer query, so shortlists of similar length share one query.
    alike: dict[tuple[bool, int], dict[_Name, int]] = {}
    for name, depth in wanted.items():
        alike.setdefault((name[1] is not None, depth.bit_length() // 3), {})[name] = depth
    for (by_queue, _), depths in alike.items():
        _read(tx, depths, by_queue)


def best(tx: Transaction, agent: AgentName, request: ClaimRequest) -> list[Task] | None:
    known = _SHORTLISTS.entries(tx)
    names = _names(tx, agent, request)
    if not all(name in known for name in names):
        return None
    _take_new_offers(tx, known)
    shortlists = [known[name] for name in names]
    for shortlist in shortlists:
        while shortlist.candidates and _is_taken(tx, shortlist.candidates[0]):
            del shortlist.candidates[0]
    last_read = min((shortlist.last_read for shortlist in shortlists if shortlist.last_read), default=None)
    filled = [shortlist.candidates for shortlist in shortlists if shortlist.candidates]
    found: dict[str, Task] = {}
    weight = 0
    for candidate in filled[0] if len(filled) == 1 else heapq.merge(*filled):
        if last_read is not None and candidate[:3] > last_read[:3]:
            return None
        task = task_store.get(tx, candidate.id)
        if task and (offer := task.offer) and would_take(agent, request, offer) and not task.overdue(tx.now):
            weight += candidate.size
            if not found or weight <= REPLY_BYTES:
                found[candidate.id] = task
            if len(found) == request.limit or weight > REPLY_BYTES:
                return list(found.values())
    return list(found.values()) if last_read is None else None


def _names(tx: Transaction, agent: AgentName, request: ClaimRequest) -> list[_Name]:
    queues: Iterable[str | None] = set(request.queues) or [None]
    return [(audience, queue) for audience in audiences(tx, agent) for queue in queues]


def _is_taken(tx: Transaction, candidate: _Candidate) -> bool:
    task = task_store.CACHE.entries(tx).get(candidate.id)
    return isinstance(task, Task) and not task.offered_to


def _take_new_offers(tx: Transaction, shortlists: dict[_Name, _Shortlist]) -> None:
    fresh = task_store.NEWLY_CLAIMABLE.entries(tx)
    for task in fresh.values():
        envelope, audience = task.envelope, index_key(task) or ""
        candidate = _Candidate(envelope.rank, micros(envelope.sent_at), task.seq, task.id, size=0)
        for shortlist in filter(
            None, (shortlists.get((audience, None)), shortlists.get((audience, envelope.queue)))
        ):
            bisect.insort(shortlist.candidates, candidate)
    fresh.clear()


def _read(tx: Transaction, depths: Mapping[_Name, int], by_queue: bool) -> None:
    depth = max(1, min(max(depths.values()), _MAX_ROWS // len(depths)))
    shortlists = {name: _Shortlist() for name in depths}
    cached = task_store.CACHE.entries(tx)
    asked = json_text([{"offered_to": audience, "queue": queue} for audience, queue in shortlists])
    for row in tx.query(
        _heads(tx.dialect, by_queue), {"shortlists": asked, "depth": depth, "now": tx.now_micros}
    ):
        task_id, seq, _, envelope, _, _, _, rank, sent_at, size, audience, queue = row
        shortlists[audience, queue if by_queue else None].candidates.append(
            _Candidate(rank, sent_at, seq, task_id, size)
        )
        if envelope is not None:
            cached.setdefault(task_id, row)
    for shortlist in shortlists.values():
        shortlist.candidates.sort()
        task_store.expect_large(
            tx, {each.id: each.size for each in shortlist.candidates if each.size > LIGHT_BYTES}
        )
        shortlist.last_read = shortlist.candidates[-1] if len(shortlist.candidates) >= depth else None
    _SHORTLISTS.entries(tx).update(shortlists)


@lru_cache(maxsize=8)
def _heads(dialect: Dialect, by_queue: bool) -> sa.Select[Any]:
    shortlist, offer = (
        dialect.row_columns([tasks.c.offered_to, tasks.c.queue], "shortlists"),
        tasks.alias("offer"),
    )
    shortlists = sa.select(*(column.label(name) for name, column in shortlist.items())).subquery("shortlist")
    head = (
        sa.select(offer.c.seq)
        .where(offer.c.offered_to == shortlists.c.offered_to)
        .where(pinned(offer.c.queue, shortlists.c.queue) if by_queue else sa.true())
        .where(sa.or_(offer.c.deadline.is_(None), offer.c.deadline > sa.bindparam("now")))
        .order_by(*([offer.c.queue] if by_queue else []), offer.c.rank, offer.c.sent_at, offer.c.seq)
        .limit(sa.bindparam("depth", type_=sa.Integer))
        .correlate(shortlists)
    )
    light = tasks.c.size <= sa.literal_column(str(LIGHT_BYTES))
    stored = (
        sa.case((light, each)) if each.name in ("envelope", "work") else each for each in task_rows.STORED
    )
    return sa.select(
        *stored, tasks.c.rank, tasks.c.sent_at, tasks.c.size, tasks.c.offered_to, tasks.c.queue
    ).join_from(shortlists, tasks, one_of(tasks.c.seq, head))
