"""The people who sign in through a provider. Each also has a row among the identities."""

from collections.abc import Collection
from typing import Any

import msgspec
import sqlalchemy as sa

from taskward.domain.identity.people import Person, PersonClaims
from taskward.repository.identity.tables import people
from taskward.storage.dialects import among
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text

_NAMES_AMONG = sa.select(people.c.name).where(among(people.c.name))


def find(tx: Transaction, issuer: str, subject: str) -> Person | None:
    rows = tx.query(sa.select(people).filter_by(issuer=issuer, subject=subject))
    return next(map(from_row, rows), None)


def names_among(tx: Transaction, names: Collection[str]) -> set[str]:
    """Those of the identities that are people's."""
    return {row.name for row in tx.query_among(_NAMES_AMONG, names)}


def put(tx: Transaction, person: Person) -> None:
    changing = {"token_hash": person.token_digest, "claims": json_text(person.claims)}
    if not tx.execute(people.update().filter_by(name=person.name).values(changing)):
        fixed = {"name": person.name, "issuer": person.issuer, "subject": person.subject}
        tx.execute(people.insert().values(fixed | changing))


def from_row(row: sa.Row[Any]) -> Person:
    claims = msgspec.json.decode(row.claims, type=PersonClaims)
    return Person(row.name, row.issuer, row.subject, row.token_hash, claims)
