"""Sign-ins and one-time links. Each stands for a token, and both are stored only as hashes."""

from datetime import datetime

import sqlalchemy as sa

from taskward.domain.identity.people import Person
from taskward.repository.identity.people import from_row
from taskward.repository.identity.tables import people, sessions
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros


def add(tx: Transaction, digest: str, token_digest: str, expires_at: datetime, *, is_link: bool) -> None:
    tx.execute(sessions.delete().where(sessions.c.expires_at <= tx.now_micros))
    row = {"hash": digest, "token_hash": token_digest, "is_link": is_link, "expires_at": micros(expires_at)}
    tx.execute(sessions.insert().values(row))


def find(tx: Transaction, digest: str, *, is_link: bool) -> tuple[str, Person | None] | None:
    """The hash of the token that it stands for, and the person if that token is from single sign-on."""
    found = (
        sa.select(sessions.c.token_hash.label("token_digest"), people)
        .outerjoin_from(sessions, people, sessions.c.token_hash == people.c.token_hash)
        .where(
            sessions.c.hash == digest, sessions.c.is_link == is_link, sessions.c.expires_at > tx.now_micros
        )
    )
    return next(((row.token_digest, from_row(row) if row.name else None) for row in tx.query(found)), None)


def remove(tx: Transaction, digest: str) -> None:
    tx.execute(sessions.delete().filter_by(hash=digest))
