"""The first reply to each idempotency key.

The large parts of replies are rows of the same table, named by their content, and shared.
"""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
import sqlalchemy as sa

from taskward.repository.idempotency import parts
from taskward.repository.idempotency.packing import packed, unpacked
from taskward.repository.idempotency.tables import replies
from taskward.storage.dialects import among
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text

# Marks a reply that refers to parts, and a part. Neither starts any JSON text.
_OUTLINE, _PART = "o", "p"
# Only the keys of one period share a part. It is dated at the period's end, so it is forgotten after them
# all, with no count of references.
_PERIOD_MICROS = 12 * 3600 * 10**6
_READ_AHEAD_CHARACTERS = 4096
_INSERT = RowWrite(replies)
_USED = sa.select(replies.c.key).where(among(replies.c.key))
_SHORT = _USED.add_columns(
    replies.c.fingerprint,
    sa.case((sa.func.length(replies.c.reply) <= _READ_AHEAD_CHARACTERS, replies.c.reply)),
)
_PARTS = sa.select(replies.c.key, replies.c.reply).where(among(replies.c.key))
_BY_KEY = sa.select(replies.c.fingerprint, replies.c.reply).where(replies.c.key == sa.bindparam("key"))


class Reply(NamedTuple):
    fingerprint: str
    text: bytes


class _Outline(msgspec.Struct, array_like=True):
    period: int
    # Text and digests by turns.
    pieces: list[str]


# None stands for a key that is known to be unused.
_CACHE = RowCache[str, Reply | None](replies)
# Replies that were read ahead. They stay packed, since one may unpack to far more.
_STORED = RowCache[str, tuple[str, str]](replies)
# Parts wait for the commit, so that one query tells for a whole group which of them are stored already.
_WAITING = WeakKeyDictionary[Transaction, dict[str, memoryview]]()


def preload(tx: Transaction, keys: Iterable[str]) -> None:
    """Finds which keys are unused, as nearly all are, and reads the short replies of the others."""
    cached, stored = _CACHE.entries(tx), _STORED.entries(tx)
    wanted = {key for key in keys if key not in cached and key not in stored}
    for key, fingerprint, text in _CACHE.fetch_among(tx, _SHORT, wanted):
        wanted.remove(key)
        if text is not None:
            stored[key] = fingerprint, text
    cached.update(dict.fromkeys(wanted))


def get(tx: Transaction, key: str) -> Reply | None:
    if key in (cached := _CACHE.entries(tx)):
        return cached[key]
    ahead = _STORED.entries(tx).get(key)
    rows = [ahead] if ahead else _CACHE.fetch(tx, _BY_KEY, {"key": key})
    return next((Reply(fingerprint, _joined(tx, unpacked(text))) for fingerprint, text in rows), None)


def add(tx: Transaction, key: str, reply: Reply, value: object = None) -> None:
    """`value` is what the reply's text encodes. Given that, its large parts are shared with other replies."""
    outline, bulk = parts.split(reply.text, value)
    text = outline[0]
    if bulk:
        period = _period(tx)
        text = _OUTLINE + json_text(_Outline(period, outline))
        _WAITING.setdefault(tx, {}).update({_part_key(period, digest): part for digest, part in bulk.items()})
        tx.before_commit(_store_parts, "")
    row = {
        "key": key,
        "created_at": tx.now_micros,
        "fingerprint": reply.fingerprint,
        "reply": packed(text),
    }
    _CACHE.put(tx, _INSERT, row, key, reply)


def amend(tx: Transaction, key: str, reply: Reply) -> None:
    tx.execute(replies.update().where(replies.c.key == key).values(reply=packed(reply.text.decode())))


def remove(tx: Transaction, key: str) -> None:
    tx.execute(replies.delete().where(replies.c.key == key))


def _period(tx: Transaction) -> int:
    return tx.now_micros // _PERIOD_MICROS


def _part_key(period: int, digest: str) -> str:
    # A caller's key starts with its name, so never with a tab.
    return f"\t{period} {digest}"


def _store_parts(tx: Transaction, _: str) -> None:
    waiting, end = _WAITING.pop(tx, {}), (_period(tx) + 1) * _PERIOD_MICROS
    for key in waiting.keys() - {key for (key,) in _CACHE.fetch_among(tx, _USED, waiting)}:
        part = bytes(waiting[key])
        row = {"key": key, "created_at": end, "fingerprint": "", "reply": packed(_PART + part.decode())}
        _CACHE.put(tx, _INSERT, row, key, Reply("", part))


def _joined(tx: Transaction, text: str) -> bytes:
    if not text.startswith(_OUTLINE):
        return text.encode()
    period, outline = msgspec.structs.astuple(msgspec.json.decode(text[1:], type=_Outline))
    wanted, waiting = [_part_key(period, digest) for digest in outline[1::2]], _WAITING.get(tx, {})
    rows = _CACHE.fetch_among(tx, _PARTS, {key for key in wanted if key not in waiting})
    stored = {key: unpacked(part)[1:].encode() for key, part in rows}
    pieces: list[bytes | memoryview] = [each.encode() for each in outline]
    pieces[1::2] = [waiting.get(key) or stored[key] for key in wanted]
    return b"".join(pieces)
