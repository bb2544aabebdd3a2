"""The outbox: its targets, and a row for each event that a target has not yet acknowledged."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from msgspec.structs import replace

from taskward.domain.outbox import OutboxTarget
from taskward.repository.outbox.tables import outbox, push_targets
from taskward.storage.dialects import Row, among
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros

T = TypeVar("T", bound=OutboxTarget)

_ENQUEUE = RowWrite(outbox)
_IDS = sa.select(*push_targets.c["id", "task_id", "channel"]).where(among(push_targets.c.task_id))
_FIRST = sa.select(sa.func.min(outbox.c.event_id)).where(outbox.c.target_id == push_targets.c.id)
_OLDEST = sa.select(push_targets.c.id, _FIRST.scalar_subquery()).where(among(push_targets.c.id))
_CHANNELS_BY_IDS = sa.select(push_targets.c.id, push_targets.c.channel).where(among(push_targets.c.id))
_CHANNEL_OF = RowCache[str, str](push_targets)
# By subject, the id and the channel of each target.
_FOLLOWING = RowCache[str, dict[str, str]](push_targets)
_CHANNELS: dict[str, "Targets[Any]"] = {}


class Targets(Generic[T]):
    """The targets of one channel. All channels share the two tables."""

    def __init__(
        self, channel: str, shape: type[T], likely: Callable[[Transaction], Iterable[str]] = lambda tx: ()
    ) -> None:
        """`likely` names subjects whose targets a transaction may soon ask for. They are read at once."""
        self._channel, self._likely = channel, likely
        self._store = Documents(push_targets, shape, self._columns)
        _CHANNELS[channel] = self

    def get(self, tx: Transaction, target_id: str) -> T | None:
        return self._store.get(tx, target_id)

    def insert(self, tx: Transaction, target: T) -> None:
        self._store.insert(tx, target)
        if (known := _FOLLOWING.entries(tx).get(target.follows)) is not None:
            known[target.id] = self._channel

    def swap(self, tx: Transaction, old: T, new: T) -> None:
        self._store.swap(tx, old, new)

    def preload(self, tx: Transaction, target_ids: Iterable[str]) -> None:
        self._store.preload(tx, target_ids)

    def remove(self, tx: Transaction, *removed: T) -> None:
        if ids := [target.id for target in removed]:
            tx.execute(push_targets.delete().where(push_targets.c.id.in_(ids)))
            tx.execute(outbox.delete().where(outbox.c.target_id.in_(ids)))

    def note_new_subject(self, tx: Transaction, subject_id: str) -> None:
        """Nothing follows it yet, so `following` need not ask."""
        _FOLLOWING.entries(tx)[subject_id] = {}

    def preload_following(self, tx: Transaction, subject_ids: Iterable[str]) -> None:
        cached = _FOLLOWING.entries(tx)
        unread: dict[str, dict[str, str]] = {each: {} for each in subject_ids if each not in cached}
        rows = tx.query_among(_IDS, unread)
        for target_id, subject_id, channel in rows:
            unread[subject_id][target_id] = channel
        cached.update(unread)
        self.preload(tx, (row.id for row in rows if row.channel == self._channel))

    def following(self, tx: Transaction, subject_id: str, owner: str | None = None) -> Sequence[T]:
        if subject_id not in _FOLLOWING.entries(tx):
            self.preload_following(tx, [subject_id, *(self._likely(tx) if tx.writable else ())])
        known = _FOLLOWING.entries(tx)[subject_id]
        found = (self.get(tx, each) for each in sorted(known) if known[each] == self._channel)
        return [target for target in found if target and owner in (None, target.owner)]

    def enqueue(self, tx: Transaction, target: T, event_id: int) -> None:
        """Give the event `pushed=True`, and the senders are woken as soon as it commits."""
        tx.stage(_ENQUEUE, {"target_id": target.id, "event_id": event_id})
        if target.due_at is None:
            self.swap(tx, target, replace(target, due_at=tx.now))

    def soonest(self, tx: Transaction, busy_hosts: Collection[str], limit: int) -> Sequence[T]:
        columns = push_targets.c
        due = [columns.channel == self._channel, columns.due_at.is_not(None), columns.host.not_in(busy_hosts)]
        return self._store.find(tx, due, columns.due_at, limit)

    def oldest_unsent(self, tx: Transaction, target_ids: Collection[str]) -> dict[str, int | None]:
        return dict(tx.query_among(_OLDEST, target_ids))

    def acknowledge(self, tx: Transaction, through: Mapping[str, int]) -> None:
        """Takes the last event that each target has received, by the target's id."""
        if through:
            last = sa.case(dict(through), value=outbox.c.target_id)
            tx.execute(
                outbox.delete().where(outbox.c.target_id.in_(list(through)), outbox.c.event_id <= last)
            )

    def _columns(self, target: T) -> Row:
        names = {"id": target.id, "task_id": target.follows, "owner": target.owner, "host": target.host}
        return names | {"channel": self._channel, "due_at": micros(target.due_at)}


def preload_any(tx: Transaction, target_ids: Collection[str]) -> None:
    """Reads targets of any channel, for `channel_of`."""
    known = _CHANNEL_OF.entries(tx)
    known.update(rows := dict(tx.query_among(_CHANNELS_BY_IDS, target_ids)))
    for channel in _CHANNELS.keys() & rows.values():
        _CHANNELS[channel].preload(tx, (each for each in rows if rows[each] == channel))


def channel_of(tx: Transaction, target_id: str) -> Targets[OutboxTarget] | None:
    """The targets that this one is among. None if this process does not know its channel."""
    if target_id not in _CHANNEL_OF.entries(tx):
        preload_any(tx, [target_id])
    return _CHANNELS.get(_CHANNEL_OF.entries(tx).get(target_id, ""))
