"""Declares services. Each names its action, and every call checks that the caller may take that action."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar, get_type_hints

import msgspec

from taskward.calls.authorization import authorize
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal
from taskward.domain.runs.confinement import Acting
from taskward.repository.idempotency import keys
from taskward.storage.transaction import Transaction
from taskward.wire import Code

P = ParamSpec("P")
R = TypeVar("R")


# Reads at once what many calls would each read for themselves. It takes all of their keys.
Loader = Callable[[Transaction, list[Any]], None]


class Service(Generic[P, R]):
    """A use case. Declare one with `@reads` or `@writes`, which take these options:

    prefetch: for each loader, a function from the caller and the arguments to the keys that it should read.
    offers: from the caller and the arguments, what the call will offer to a waiter, which can then share
        its commit.
    remember: from a reply, what an idempotency key keeps of it. None keeps nothing.
    replay: from the transaction, the caller, the kept reply and the arguments, the answer to a repeat.
    """

    def __init__(
        self,
        body: Callable[Concatenate[Transaction, Caller, P], R],
        action: Action,
        *,
        writes: bool,
        prefetch: Mapping[Loader, Callable[..., Iterable[Any]]] | None = None,
        offers: Callable[..., Any] | None = None,
        remember: Callable[[Any], Any] | None = None,
        replay: Callable[..., Any] | None = None,
    ) -> None:
        self._body = body
        self.action = action
        self.writes = writes
        self.prefetch = prefetch or {}
        self.offers = offers
        self.remember = remember
        self.replay = replay

    def __call__(self, tx: Transaction, caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> R:
        authorize(tx, caller, self.action)
        before, tx.acting = tx.acting, Acting(caller, self.action)
        try:
            return self._body(tx, caller, *args, **kwargs)
        finally:
            tx.acting = before

    def bind(self, caller: Caller, /, *args: P.args, **kwargs: P.kwargs) -> "Call[R]":
        return Call(self, caller, args, kwargs)

    @cached_property
    def reply_type(self) -> Any:
        return get_type_hints(self._body)["return"]


class _Declare:
    def __init__(self, action: Action, **options: Any) -> None:
        self._action, self._options = action, options

    def __call__(self, body: Callable[Concatenate[Transaction, Caller, P], R]) -> Service[P, R]:
        return Service(body, self._action, **self._options)


def reads(action: Action, **options: Any) -> _Declare:
    return _Declare(action, writes=False, **options)


def writes(action: Action, **options: Any) -> _Declare:
    return _Declare(action, writes=True, **options)


class Idempotency(NamedTuple):
    key: str
    # The same for two requests exactly when they ask the same thing.
    fingerprint: str


@dataclass(slots=True)
class Call(Generic[R]):
    """A service with its arguments, ready to run in whichever transaction takes it."""

    service: Service[..., R]
    caller: Caller
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    idempotency: Idempotency | None = None
    # The bytes that its request took.
    size: int = 0
    # How many records it may write, which limits the size of its group.
    count: int = 1
    replayed: bool = False

    @property
    def reply_key(self) -> str | None:
        if self.idempotency is None:
            return None
        # A turn's keys are scoped to its run, or it could replay a reply that its coordinator got elsewhere.
        run = f"/{self.caller.turn.run_id}" if self.caller.turn else ""
        return f"{self.caller.name}{run} {self.idempotency.key}"

    @property
    def writes(self) -> bool:
        """The server records what a turn has read, so every call with a turn's token writes."""
        return self.service.writes or self.caller.turn is not None

    @property
    def offer(self) -> Any:
        offers = self.service.offers
        return offers(self.caller, *self.args, **self.kwargs) if offers else None

    def __call__(self, tx: Transaction) -> R:
        key = tx.reply_key = self.reply_key
        if key is None or self.idempotency is None:
            return self.service(tx, self.caller, *self.args, **self.kwargs)
        first = keys.get(tx, key)
        self.replayed = first is not None
        if first is not None:
            return self._replay(tx, first, self.idempotency)
        reply = self.service(tx, self.caller, *self.args, **self.kwargs)
        kept = self.service.remember(reply) if self.service.remember else reply
        if kept is not None or self.service.remember is None:
            keys.add(tx, key, keys.Reply(self.idempotency.fingerprint, msgspec.json.encode(kept)), kept)
        return reply

    def repeat(self, tx: Transaction, first: R) -> R:
        """The answer to this call when it has been answered before."""
        replay = self.service.replay
        return replay(tx, self.caller, first, *self.args, **self.kwargs) if replay else first

    def _replay(self, tx: Transaction, first: keys.Reply, idempotency: Idempotency) -> R:
        service = self.service
        authorize(tx, self.caller, service.action)
        if first.fingerprint != idempotency.fingerprint:
            detail = "This `Idempotency-Key` was used for another request. Give each request its own key."
            raise Refusal(Code.IDEMPOTENCY_KEY_REUSED, detail)
        reply = self.repeat(tx, msgspec.json.decode(first.text, type=service.reply_type))
        if (
            service.replay
            and service.remember
            and (kept := msgspec.json.encode(service.remember(reply))) != first.text
        ):
            keys.amend(tx, str(self.reply_key), first._replace(text=kept))
        return reply
