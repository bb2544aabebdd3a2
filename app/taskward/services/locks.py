"""Locks."""

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.events import new_event
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.locks import Grant, LockRequest
from taskward.domain.names import SWEEPER, AgentName
from taskward.domain.refusals import Refusal
from taskward.repository import events
from taskward.repository.locks import locks
from taskward.services import access
from taskward.storage.transaction import Transaction
from taskward.wire import Code, EventType, Kind

_PREFETCH_GRANT = access.by_first_argument(locks.preload)


def _replay_acquire(tx: Transaction, caller: Caller, first: wire.Lock, *_: object) -> wire.Lock:
    return _held(tx, caller, first.id).lock


@writes(
    Action.HOLD_LOCKS,
    prefetch={locks.preload_named: lambda caller, request: [request.name]},
    replay=_replay_acquire,
)
def acquire_lock(tx: Transaction, caller: Caller, request: LockRequest) -> wire.Lock:
    if (before := locks.named(tx, request.name)) and not expire(tx, before):
        holder = before.lock.holder
        detail = f"`{holder}` holds this lock. Try again later, or ask with `wait`."
        raise Refusal(Code.LOCK_HELD, detail, holder=holder, lock=before.lock)
    # The fence is an event id, because those only rise, even across restarts and retention.
    lock = wire.Lock(new_id(tx.now), request.name, caller.name, tx.next_event_id, tx.now, tx.now)
    grant = Grant(lock, request.lease_seconds).renewed(tx.now)
    locks.insert(tx, grant)
    _announce(tx, grant, EventType.LOCK_ACQUIRED, caller.name)
    return grant.lock


@writes(Action.HOLD_LOCKS, prefetch=_PREFETCH_GRANT, remember=lambda lock: None)
def renew_lock(tx: Transaction, caller: Caller, grant_id: str) -> wire.Lock:
    grant = _held(tx, caller, grant_id)
    renewed = grant.renewed(tx.now)
    locks.swap(tx, grant, renewed)
    return renewed.lock


@writes(Action.HOLD_LOCKS, prefetch=_PREFETCH_GRANT)
def release_lock(tx: Transaction, caller: Caller, grant_id: str) -> None:
    grant = locks.get(tx, grant_id)
    if grant is None or not grant.holds(tx.now):
        raise Refusal(Code.FENCED, "This grant has ended already, so nothing was released.")
    if caller.name != grant.lock.holder and caller.kind is not Kind.OPERATOR:
        raise Refusal(
            Code.FORBIDDEN, f"Only its holder, `{grant.lock.holder}`, or an operator may release it."
        )
    _free(tx, grant, caller.name)


@reads(Action.READ_LOCKS)
def list_locks(tx: Transaction, caller: Caller, request: PageRequest) -> wire.Page[wire.Lock]:
    found = [grant.lock for grant in locks.held(tx, cursors.name(request.cursor), request.limit + 1)]
    return cursors.page_by_name(found, request.limit, lambda lock: lock.name)


def expire(tx: Transaction, grant: Grant | None) -> bool:
    if grant is None or grant.holds(tx.now):
        return False
    _free(tx, grant, SWEEPER)
    return True


def _held(tx: Transaction, caller: Caller, grant_id: str) -> Grant:
    grant = locks.get(tx, grant_id)
    if grant is None or not grant.held_by(caller, tx.now):
        raise Refusal(Code.FENCED, "You do not hold this lock. Stop what it was protecting.")
    return grant


def _free(tx: Transaction, grant: Grant, actor: AgentName) -> None:
    locks.remove(tx, grant)
    _announce(tx, grant, EventType.LOCK_RELEASED, actor)


def _announce(tx: Transaction, grant: Grant, kind: EventType, actor: AgentName) -> None:
    events.append(
        tx, new_event(tx.next_event_id, kind, actor, tx.now, [grant.lock.holder], lock_name=grant.lock.name)
    )
