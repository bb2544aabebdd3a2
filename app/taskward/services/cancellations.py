"""Cancelled requests. A cancel may reach any replica, so it is left in the database as a mark."""

from collections.abc import Callable, Collection
from typing import Any, Generic, TypeVar

from taskward.calls.service import Call
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.repository.idempotency import keys
from taskward.storage.transaction import Transaction

R = TypeVar("R")

GiveBack = Callable[[Transaction, Caller, R], object]


class Cancelled(Exception):
    """The request was cancelled before it took anything."""


class Cancellable:
    """One request that its caller may cancel.

    Its mark is stored among the idempotency keys, and forgotten with them. `key` must hold a tab, so that it
    is no caller's key.
    """

    def __init__(self, key: str) -> None:
        self.key = key
        self.cancelled = False
        # A mark that was there before this request came, and so was meant for an earlier one.
        self.old_mark: str | None = None
        self._calls: list[_TakingCall[Any]] = []

    def is_cancelled_by(self, mark: str | None) -> bool:
        return mark not in (None, self.old_mark)

    def taking(self, call: Call[R], give_back: GiveBack[R]) -> Call[R]:
        """The same call, except that it takes nothing once this request is cancelled."""
        self._calls.append(taking := _TakingCall(call, self, give_back))
        return taking

    def give_back(self, tx: Transaction) -> None:
        """Undoes what was being committed as the cancel came. The caller must never get that reply."""
        for call in self._calls:
            call.give_back(tx)


class _TakingCall(Call[R], Generic[R]):
    def __init__(self, call: Call[R], request: Cancellable, give_back: GiveBack[R]) -> None:
        super().__init__(call.service, call.caller, call.args, call.kwargs, call.idempotency, call.size)
        self._request, self._give_back = request, give_back
        self._taken: R | None = None

    def __call__(self, tx: Transaction) -> R:
        request = self._request
        if request.cancelled or request.is_cancelled_by(read_mark(tx, request.key)):
            raise Cancelled
        reply = super().__call__(tx)
        # An earlier try may have delivered a replayed reply, and its caller may be at work.
        self._taken = None if self.replayed else reply
        return reply

    def give_back(self, tx: Transaction) -> None:
        if self._taken is not None:
            self._give_back(tx, self.caller, self._taken)


def leave_mark(tx: Transaction, key: str) -> None:
    remove_mark(tx, key)
    keys.add(tx, key, keys.Reply("", f'"{new_id(tx.now)}"'.encode()))


def remove_mark(tx: Transaction, key: str) -> None:
    if read_mark(tx, key) is not None:
        keys.remove(tx, key)


def read_mark(tx: Transaction, key: str) -> str | None:
    found = keys.get(tx, key)
    return None if found is None else found.text.decode()


def read_marks(tx: Transaction, wanted: Collection[str]) -> dict[str, str | None]:
    keys.preload(tx, wanted)
    return {key: read_mark(tx, key) for key in wanted}
