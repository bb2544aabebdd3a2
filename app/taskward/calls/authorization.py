"""Whether a token is in force, and may ask for an action. Every service starts here."""

from collections.abc import Sequence

from taskward.domain.identity import authority
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller, TaskGrant, TurnGrant
from taskward.domain.refusals import Refusal
from taskward.repository.identity import directory
from taskward.repository.runs import runs
from taskward.repository.tasks import tasks
from taskward.storage.transaction import Transaction
from taskward.wire import Code, State


def identify(tx: Transaction, digest: str, action: Action | None) -> Caller:
    caller = directory.find_caller(tx, digest)
    if caller is None:
        raise revoked()
    _check_grant(tx, caller, action)
    if caller.turn:
        authority.require(caller, action)
    return caller


def authorize(tx: Transaction, caller: Caller, action: Action) -> None:
    """A process caches who a token belongs to, but asks the database whether it has been revoked."""
    stale = caller.checked_at_version != tx.ledger.directory_version
    if stale and caller.token_id is not None and not directory.token_in_force(tx, caller.token_id):
        raise revoked()
    _check_grant(tx, caller, action)
    tx.presence.served(caller, tx.now)
    authority.require(caller, action)


def preload(tx: Transaction, callers: Sequence[Caller]) -> None:
    """Reads at once what `authorize` would read for each of these."""
    directory.preload_tokens(tx, callers)
    if grants := [caller.grant for caller in callers if caller.grant is not None]:
        tasks.preload_light(tx, (each.task_id for each in grants if isinstance(each, TaskGrant)))
        runs.preload_turns(tx, {each.turn_id for each in grants if isinstance(each, TurnGrant)})


def grant_holds(tx: Transaction, caller: Caller, action: Action | None) -> bool:
    """A task's token lives as long as its claim, and a turn's as long as its turn."""
    grant = caller.grant
    if grant is None:
        return True
    if isinstance(grant, TaskGrant):
        task = tasks.get(tx, grant.task_id)
        if task is None or task.state is not State.WORKING or task.status.awaiting_pickup:
            return False
        in_time = not task.overdue(tx.now) and (task.lease is None or task.lease.expires_at > tx.now)
        return in_time and task.status.fence == grant.fence
    turn = runs.get_turn(tx, grant.turn_id)
    # If the reply with the certificate was lost, the turn's token can still ask for it again.
    return turn is not None and (
        turn.holds(tx.now) or (turn.certified and action is Action.REQUEST_COMPLETION)
    )


def revoked() -> Refusal:
    return Refusal(Code.UNAUTHORIZED, "This token is unknown or was revoked. Ask an operator for a new one.")


def _check_grant(tx: Transaction, caller: Caller, action: Action | None) -> None:
    if not grant_holds(tx, caller, action):
        over = "turn is over" if caller.turn else "claim no longer holds"
        raise Refusal(Code.UNAUTHORIZED, f"This token's {over}. Stop, and do nothing more.")
