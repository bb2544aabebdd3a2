"""Claims, heartbeats and the pulse."""

from taskward import wire
from taskward.domain import transitions
from taskward.domain.authority import Action
from taskward.domain.identity import Caller
from taskward.domain.refusals import Refusal
from taskward.domain.task_requests import ClaimRequest, Heartbeat
from taskward.domain.tasks import OPERATORS
from taskward.domain.visibility import conflict, view
from taskward.repository import events, offers, tasks
from taskward.repository.transaction import Transaction
from taskward.services import changes
from taskward.services.service import reads, writes
from taskward.wire import Code, Kind, State


def check_still_held(tx: Transaction, caller: Caller, claimed: wire.Task) -> None:
    """A repeated claim must not tell a worker that it holds what it has lost."""
    task = changes.load_to_change(tx, caller, claimed.id)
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
    reads_tasks=lambda request: [request.task_id] if request.task_id else [],
    remember=lambda claims: claims if claims.tasks else None,
    replay=_replay_claim,
)
def claim(tx: Transaction, caller: Caller, request: ClaimRequest) -> wire.Claims:
    if request.task_id is not None:
        found = [changes.load_to_change(tx, caller, request.task_id)]
    elif caller.kind is Kind.AGENT:
        found = offers.next_claimable(tx, caller.name, request)
    else:
        detail = f"An {caller.kind} is never an assignee. Claim with an agent's token."
        raise Refusal(Code.NOT_ASSIGNEE, detail)
    won = []
    for task in found:
        held = transitions.claim(caller, task, request, tx.now)
        changes.store(tx, task, held, caller.name)
        won.append(view(caller, held))
    if won and request.wait and tx.reply_key is not None:
        events.mark_last(tx, claim_key=tx.reply_key)
    return wire.Claims(won)


@writes(Action.HEARTBEAT, reads_tasks=lambda task_id, request: [task_id], remember=lambda task: None)
def heartbeat(tx: Transaction, caller: Caller, task_id: str, request: Heartbeat) -> wire.Task:
    task = changes.load_to_change(tx, caller, task_id)
    renewed = transitions.renew(caller, task, request, tx.now)
    if renewed is not task:
        tasks.swap(tx, task, renewed)
    return view(caller, renewed)


@reads(Action.LIST_TASKS)
def pulse(tx: Transaction, caller: Caller) -> wire.Pulse:
    claimable = offers.count_claimable(tx, caller.name) if caller.kind is Kind.AGENT else 0
    waiting = offers.count_waiting_on(
        tx, [caller.name, OPERATORS] if caller.kind is Kind.OPERATOR else [caller.name]
    )
    # A leased task has a live worker, or soon lapses. Starting another agent for it would be waste.
    unattended = waiting.working - waiting.working_under_lease
    return wire.Pulse(
        actionable=bool(claimable or waiting.questions or unattended),
        claimable=claimable,
        working=waiting.working,
        input_required=waiting.questions,
        unread=0,
    )
