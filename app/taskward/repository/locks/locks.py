"""The locks that are held. A fence is an event's id, so a name needs no row while it is free."""

from collections.abc import Iterable, Sequence

from taskward.domain.locks import Grant
from taskward.repository.locks.tables import locks
from taskward.storage.dialects import Row
from taskward.storage.documents import Documents
from taskward.storage.row_cache import RowCache
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros


def _columns(grant: Grant) -> Row:
    return {"id": grant.lock.id, "name": grant.lock.name, "expires_at": micros(grant.lock.expires_at)}


_STORE = Documents(locks, Grant, _columns, key="name")
# By name, the id of its grant. It is a list, which is empty for a name that is free.
_BY_NAME = RowCache[str, list[str]](locks)


def preload(tx: Transaction, grant_ids: Iterable[str]) -> None:
    _STORE.preload(tx, grant_ids)


def preload_named(tx: Transaction, names: Iterable[str]) -> None:
    known = _BY_NAME.entries(tx)
    known.update(_STORE.preload_by(tx, locks.c.name, (name for name in names if name not in known)))


def get(tx: Transaction, grant_id: str) -> Grant | None:
    return _STORE.get(tx, grant_id)


def named(tx: Transaction, name: str) -> Grant | None:
    preload_named(tx, [name])
    return next((get(tx, grant_id) for grant_id in _BY_NAME.entries(tx).get(name, ())), None)


def insert(tx: Transaction, grant: Grant) -> None:
    _STORE.insert(tx, grant)
    _BY_NAME.entries(tx)[grant.lock.name] = [grant.lock.id]


def swap(tx: Transaction, old: Grant, new: Grant) -> None:
    _STORE.swap(tx, old, new)


def remove(tx: Transaction, grant: Grant) -> None:
    _STORE.delete(tx, grant)
    _BY_NAME.entries(tx)[grant.lock.name] = []


def held(tx: Transaction, after: str | None = None, limit: int | None = None) -> Sequence[Grant]:
    return _STORE.find(
        tx, [locks.c.name > (after or ""), locks.c.expires_at > tx.now_micros], locks.c.name, limit
    )
