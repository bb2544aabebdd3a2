"""The first reply to each idempotency key."""

from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from taskward.repository.dialects import among
from taskward.repository.row_writes import RowWrite
from taskward.repository.schema import replies
from taskward.repository.transaction import Transaction

_INSERT = RowWrite(replies)
_BY_KEYS = sa.select(replies.c.key, replies.c.fingerprint, replies.c.reply).where(among(replies.c.key))


class Reply(NamedTuple):
    fingerprint: str
    text: str


def preload(tx: Transaction, keys: Iterable[str]) -> None:
    memory = tx.memory(replies)
    wanted = {key for key in keys if key not in memory}
    rows = tx.peek_among(_BY_KEYS, wanted)
    memory.update(dict.fromkeys(wanted))
    memory.update((key, Reply(fingerprint, text)) for key, fingerprint, text in rows)


def get(tx: Transaction, key: str) -> Reply | None:
    if key not in tx.memory(replies):
        preload(tx, [key])
    reply: Reply | None = tx.memory(replies)[key]
    return reply


def add(tx: Transaction, key: str, reply: Reply) -> None:
    row = {"key": key, "created_at": tx.now_micros, "fingerprint": reply.fingerprint, "reply": reply.text}
    tx.stage(_INSERT, row)
    tx.memory(replies)[key] = reply


def amend(tx: Transaction, key: str, reply: Reply) -> None:
    tx.execute(replies.update().where(replies.c.key == key).values(reply=reply.text))
    tx.memory(replies)[key] = reply
