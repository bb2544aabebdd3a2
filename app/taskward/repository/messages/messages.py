"""Messages and read marks. The marks have their own table, so they survive the loss of a message's row."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

import sqlalchemy as sa

from taskward.domain.identity.caller import Caller
from taskward.domain.messages import MessagePageRequest, StoredMessage
from taskward.domain.tasks.task import Team
from taskward.repository.messages.tables import messages, read_marks
from taskward.repository.runs import runs
from taskward.storage.conditions import Condition, equal_where_given, starts_or_ends_with
from taskward.storage.dialects import Row
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros, moment
from taskward.wire import BROADCAST

_MARK = RowWrite(read_marks)
# By a message's `seq` and a reader: when it was read, or None if it is unread.
_READ_AT = RowCache[tuple[int, str], datetime | None](read_marks)


def _columns(stored: StoredMessage) -> Row:
    message = stored.message
    standing, sent_at = message.retracted_at is None, micros(message.sent_at)
    waits = standing and message.to != BROADCAST and not stored.delivered
    return {
        "seq": stored.seq,
        "id": message.id,
        "sender": message.sender,
        "recipient": message.to,
        "run_id": message.run_id,
        "task_id": message.task_id,
        "standing": standing,
        "unread_by": message.to if waits else None,
        "attention_at": sent_at if waits and stored.to_operator and not stored.attended else None,
        "settled_at": None if waits and not (stored.to_operator and stored.attended) else sent_at,
    }


_STORE = Documents(messages, StoredMessage, _columns)


def preload(tx: Transaction, message_ids: Collection[str]) -> list[StoredMessage]:
    """Returns those that it found."""
    _STORE.preload(tx, message_ids)
    return _STORE.already_read(tx, message_ids)


def get(tx: Transaction, message_id: str) -> StoredMessage | None:
    return _STORE.get(tx, message_id)


def insert(tx: Transaction, stored: StoredMessage) -> None:
    if tx.acting:
        tx.acting.check_run(stored.message.run_id)
    _STORE.insert(tx, stored)


def swap(tx: Transaction, old: StoredMessage, new: StoredMessage) -> None:
    if tx.acting:
        tx.acting.check_run(new.message.run_id)
    _STORE.swap(tx, old, new)


def page(
    tx: Transaction, caller: Caller, wanted: MessagePageRequest, before: int | None
) -> tuple[Sequence[StoredMessage], bool]:
    conditions = equal_where_given(
        messages, sender=wanted.sender, recipient=wanted.to, run_id=wanted.run_id, task_id=wanted.task_id
    )
    if before is not None:
        conditions.append(messages.c.seq < before)
    if wanted.short_id:
        conditions.append(starts_or_ends_with(messages.c.id, wanted.short_id))
    if wanted.unread:
        conditions.append(sa.or_(*_unread(tx, caller.name)))
    elif not caller.reads_everything:
        own = messages.c.sender == caller.name, messages.c.recipient == caller.name
        conditions.append(sa.or_(*own, _broadcast_to(tx, caller.name)))
    return _STORE.page(tx, conditions, messages.c.seq.desc(), wanted.limit)


def count_unread(tx: Transaction, name: str) -> tuple[int, int]:
    """Direct messages, and broadcasts."""
    counts = (sa.select(sa.func.count()).select_from(messages).where(each) for each in _unread(tx, name))
    direct, broadcast = tx.query(sa.select(*(count.scalar_subquery() for count in counts)))[0]
    return direct, broadcast


def of_coordinator(tx: Transaction, team: Team, limit: int) -> list[StoredMessage]:
    """The latest messages from or to the run's coordinator, oldest first."""
    its = sa.or_(
        messages.c.sender == team.coordinator, messages.c.recipient.in_([team.coordinator, BROADCAST])
    )
    return list(
        reversed(_STORE.page(tx, [messages.c.run_id == team.run_id, its], messages.c.seq.desc(), limit)[0])
    )


def unread_in_run(tx: Transaction, name: str, run_id: str) -> Sequence[StoredMessage]:
    return _STORE.find(tx, [messages.c.run_id == run_id, sa.or_(*_unread(tx, name))], messages.c.seq)


def mark_read(tx: Transaction, stored: StoredMessage, reader: str) -> None:
    row = {"message_seq": stored.seq, "reader": reader, "read_at": tx.now_micros}
    _READ_AT.put(tx, _MARK, row, (stored.seq, reader), tx.now)


def note_unread(tx: Transaction, new: StoredMessage, reader: str) -> None:
    _READ_AT.entries(tx)[new.seq, reader] = None


def preload_marks(tx: Transaction, wanted: Iterable[tuple[int, str]]) -> None:
    """Takes pairs of a message's `seq` and a reader."""
    known = _READ_AT.entries(tx)
    if unread := {pair for pair in wanted if pair not in known}:
        seqs, names = map(set, zip(*unread, strict=True))
        marks = sa.select(read_marks).where(
            read_marks.c.message_seq.in_(seqs), read_marks.c.reader.in_(names)
        )
        found = {(mark.message_seq, mark.reader): moment(mark.read_at) for mark in tx.query(marks)}
        known.update((pair, found.get(pair)) for pair in unread)


def read_times(tx: Transaction, reader: str, seqs: Collection[int]) -> dict[int, datetime]:
    preload_marks(tx, ((seq, reader) for seq in seqs))
    known = _READ_AT.entries(tx)
    return {seq: at for seq in seqs if (at := known[seq, reader])}


def readers(tx: Transaction, stored: StoredMessage) -> list[str]:
    return [
        name
        for (name,) in tx.query(sa.select(read_marks.c.reader).where(read_marks.c.message_seq == stored.seq))
    ]


def _broadcast_to(tx: Transaction, name: str) -> Condition:
    reaches = sa.or_(messages.c.run_id.is_(None), *runs.in_a_run_of(tx, name, messages.c.run_id))
    return sa.and_(messages.c.recipient == BROADCAST, reaches)


def _unread(tx: Transaction, name: str) -> tuple[Condition, Condition]:
    marked = sa.exists().where(read_marks.c.message_seq == messages.c.seq, read_marks.c.reader == name)
    broadcast = sa.and_(_broadcast_to(tx, name), messages.c.standing, messages.c.sender != name, ~marked)
    return messages.c.unread_by == name, broadcast
