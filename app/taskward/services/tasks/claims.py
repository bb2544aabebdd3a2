"""Claims, heartbeats and the pulse."""

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain.identity.authority import Action, coordinator_forbidden
from taskward.domain.identity.caller import Caller, TaskGrant
from taskward.domain.identity.presence import EMPTY_CLAIM
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal
from taskward.domain.spending import deferrals
from taskward.domain.tasks import transitions
from taskward.domain.tasks.requests import ClaimRequest, Heartbeat, TokenRequest
from taskward.domain.tasks.task import OPERATORS
from taskward.domain.tasks.visibility import conflict, view
from taskward.repository.identity import directory
from taskward.repository.messages import messages
from taskward.repository.tasks import claim_prefetch, claimable, tasks
from taskward.services import access
from taskward.services.identity import secrets
from taskward.services.tasks import changes, overlaps
from taskward.storage.transaction import Transaction
from taskward.wire import Code, Kind, State


def check_still_held(tx: Transaction, caller: Caller, claimed: wire.Task) -> None:
    """A repeated claim must not tell a worker that it holds what it has lost."""
    task = access.load_expiring_if_overdue(tx, caller, claimed.id)
    if task.state is not State.WORKING or task.status.awaiting_pickup or task.status.fence != claimed.fence:
        raise conflict(
            Code.FENCED, "The claim that this key made no longer holds. Do not work on it.", caller, task
        )


def _replay_claim(tx: Transaction, caller: Caller, first: wire.Claims, *_: object) -> wire.Claims:
    tasks.preload(tx, (task.id for task in first.tasks))
    for task in first.tasks:
        check_still_held(tx, caller, task)
    return first


@writes(
    Action.CLAIM,
    prefetch={
        tasks.preload_light: lambda caller, request: [request.task_id] if request.task_id else [],
        claim_prefetch.read_ahead: lambda caller, request: (
            [] if request.task_id else [(caller.name, request)]
        ),
    },
    remember=lambda claims: claims if claims.tasks else None,
    replay=_replay_claim,
)
def claim(tx: Transaction, caller: Caller, request: ClaimRequest) -> wire.Claims:
    if request.run_id is not None:
        run = access.load_run(tx, caller, request.run_id)
        if run.team.coordinator == caller.name:
            raise coordinator_forbidden("claim a task of its run")
        run.check_open()
    deferrals.check_free(directory.get_agent(tx, caller.name), tx.now)
    if request.task_id is not None:
        found = [access.load_expiring_if_overdue(tx, caller, request.task_id)]
    elif caller.kind is Kind.AGENT:
        found = claimable.next_claimable(tx, caller.name, request)
    else:
        detail = f"An {caller.kind} is never an assignee. Claim with an agent's token."
        raise Refusal(Code.NOT_ASSIGNEE, detail)
    if len(found) > 1:
        overlaps.preload(tx, found)
    won = []
    for task in found:
        held = transitions.claim(caller, task, request, tx.now)
        # A retry of this request may be waiting too. The key wakes it, to be given the same reply.
        claim_key = tx.reply_key if request.wait and task is found[-1] else None
        changes.store(tx, task, held, caller.name, claim_key=claim_key)
        won.append(view(caller, held))
    if not won:
        tx.presence.note(caller.name, EMPTY_CLAIM, tx.now)
    return wire.Claims(won)


@writes(Action.CLAIM)
def give_back(tx: Transaction, caller: Caller, unheard: wire.Claims) -> None:
    """Offers tasks to their claimer again, when the claim's reply was never sent."""
    for claimed in unheard.tasks:
        task = tasks.get(tx, claimed.id)
        # The lease tells this claim from a later one, should this one's commit have failed.
        if task is not None and (task.status.fence, view(caller, task).lease) == (
            claimed.fence,
            claimed.lease,
        ):
            changes.store(tx, task, transitions.give_back(task), caller.name)


@writes(Action.HEARTBEAT, prefetch=access.PREFETCH_TASK, remember=lambda task: None)
def heartbeat(tx: Transaction, caller: Caller, task_id: str, request: Heartbeat) -> wire.Task:
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    overlaps.note_sign_of_life(tx, task_id, caller)
    renewed = transitions.renew(caller, task, request, tx.now)
    if renewed is not task:
        tasks.swap(tx, task, renewed)
    return view(caller, renewed)


def _replay_token(
    tx: Transaction, caller: Caller, first: wire.TaskToken, task_id: str, request: TokenRequest
) -> wire.TaskToken:
    transitions.check_holds(caller, access.load_expiring_if_overdue(tx, caller, task_id), first.fence)
    token_id = new_id(tx.now)
    return replace(first, id=token_id, token=secrets.issue_again(tx, first.id, token_id))


@writes(
    Action.ISSUE_TASK_TOKEN,
    prefetch=access.PREFETCH_TASK,
    remember=secrets.without_secret,
    replay=_replay_token,
)
def issue_task_token(tx: Transaction, caller: Caller, task_id: str, request: TokenRequest) -> wire.TaskToken:
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    transitions.check_holds(caller, task, request.fence)
    token_id, grant = new_id(tx.now), TaskGrant(task.id, task.status.fence)
    return wire.TaskToken(token_id, task.id, grant.fence, secrets.issue_narrow(tx, caller, token_id, grant))


@reads(Action.LIST_TASKS)
def pulse(tx: Transaction, caller: Caller) -> wire.Pulse:
    may_claim = caller.kind is Kind.AGENT and not deferrals.wait_of(
        directory.get_agent(tx, caller.name), tx.now
    )
    on_offer = claimable.count_claimable(tx, caller.name) if may_claim else 0
    waiting = claimable.count_waiting_on(
        tx, [caller.name, OPERATORS] if caller.kind is Kind.OPERATOR else [caller.name]
    )
    # A task under a lease has a worker, or will soon lapse, so it is no reason to start another agent.
    unattended = waiting.working - waiting.working_under_lease
    direct, broadcast = (0, 0) if caller.kind is Kind.OBSERVER else messages.count_unread(tx, caller.name)
    return wire.Pulse(
        actionable=bool(on_offer or waiting.questions or unattended or direct),
        claimable=on_offer,
        working=waiting.working,
        input_required=waiting.questions,
        unread=direct + broadcast,
    )
