"""Handing a task off, and reporting on or deciding its receipt."""

from collections.abc import Collection

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal, not_found
from taskward.domain.runs.run import Fact
from taskward.domain.tasks import handoffs as rules
from taskward.domain.tasks import transitions
from taskward.domain.tasks.handoffs import (
    DecisionRequest,
    Handoff,
    HandoffRequest,
    ReceiptPageRequest,
    StopReport,
)
from taskward.domain.tasks.task import Task
from taskward.repository.identity import directory
from taskward.repository.tasks import chains, handoffs, tasks
from taskward.services import access
from taskward.services.runs import run_log, turns
from taskward.services.tasks import endings, overlaps, receipts
from taskward.storage.transaction import Transaction
from taskward.wire import Decision, Intent, State

_PREFETCH_RECEIPT = access.by_first_argument(receipts.preload_closing)


@writes(Action.HAND_OFF, prefetch=access.PREFETCH_ENDING)
def hand_off(
    tx: Transaction,
    caller: Caller,
    task_id: str,
    request: HandoffRequest,
    versions: Collection[int] | None = None,
) -> wire.Receipt:
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    try:
        transitions.check_expectations(caller, task, None, versions)
        rules.check_may_hand_off(caller, task, request)
    except Refusal as refusal:
        turns.note_conflict(tx, caller, refusal)
        raise
    if task.envelope.run_id is not None:
        run = run_log.stored(tx, task.envelope.run_id)
        run.check_open()
        request = access.with_full_name(request, run)
    if request.to is not None:
        access.check_recipient(tx, request.to, task.envelope.team)
    elif request.action == "reassign" and directory.get_agent(tx, task.envelope.recipient):
        # An imported task's recipient may not be registered yet, so only a registered one is checked.
        access.check_recipient(tx, task.envelope.recipient, task.envelope.team)
    receipt = endings.hand_off(tx, task, request, caller.name, Intent(request.action)).receipt
    if request.action == "cancel" and task.status.handoff_id == receipt.id:
        turns.note_unchanged_answer(tx, caller, receipt)
    return receipt


@writes(Action.REPORT_STOP, prefetch=_PREFETCH_RECEIPT)
def report_stop(tx: Transaction, caller: Caller, handoff_id: str, request: StopReport) -> wire.Receipt:
    handoff = receipts.apply_timeouts(tx, _load(tx, caller, handoff_id))
    replaced = _waiting_replacement(tx, handoff) is not None
    reported = rules.report(caller, handoff, request, tx.next_event_id, tx.now, replaced=replaced)
    if not handoff.receipt.open and handoff.receipt.released_at is None and reported is not handoff:
        overlaps.note_sign_of_life(tx, handoff.receipt.task_id, caller)
    receipts.store(tx, handoff, reported, caller.name)
    return reported.receipt


@writes(Action.RESOLVE_RECEIPT, prefetch=_PREFETCH_RECEIPT)
def resolve(tx: Transaction, caller: Caller, handoff_id: str, request: DecisionRequest) -> wire.Receipt:
    handoff = receipts.apply_timeouts(tx, _load(tx, caller, handoff_id))
    waiting = _waiting_replacement(tx, handoff)
    decided = rules.decide(caller, handoff, request, tx.next_event_id, tx.now, replaced=waiting is not None)
    receipts.store(tx, handoff, decided, caller.name)
    if request.decision is Decision.KEEP_STOPPED and waiting is not None:
        endings.cancel(tx, waiting, caller.name, Intent.CANCEL, Decision.KEEP_STOPPED.value)
    if handoff.team is not None and decided is not handoff:
        run_log.add_fact(tx, handoff.team.run_id, Fact.OPERATOR_EDIT, caller.name, handoff_id=handoff.id)
    return decided.receipt


@reads(Action.READ_RECEIPTS)
def get_receipt(tx: Transaction, caller: Caller, handoff_id: str) -> wire.Receipt:
    return rules.aged(_load(tx, caller, handoff_id), tx.now).receipt


@reads(Action.READ_RECEIPTS)
def list_receipts(tx: Transaction, caller: Caller, request: ReceiptPageRequest) -> wire.Page[wire.Receipt]:
    (before,) = cursors.numbers(request.cursor, 1) or (None,)
    found, more = handoffs.page(tx, caller, request, before, request.limit)
    shown = [rules.aged(each, tx.now).receipt for each in found]
    return cursors.page_by_numbers(shown, [found[-1].seq] if more else None)


def _load(tx: Transaction, caller: Caller, handoff_id: str) -> Handoff:
    handoff = handoffs.get(tx, handoff_id)
    if handoff is None or not (handoff.visible_to(caller) or _waits_for(tx, caller, handoff)):
        raise not_found("receipt", handoff_id)
    return handoff


def _waiting_replacement(tx: Transaction, handoff: Handoff) -> Task | None:
    last = chains.last_of(tx, [handoff.chain_id]).get(handoff.chain_id)
    return tasks.get(tx, last.id) if last and last.status.state is State.SUBMITTED else None


def _waits_for(tx: Transaction, caller: Caller, handoff: Handoff) -> bool:
    """Whether the caller is the assignee of the replacement that this receipt blocks."""
    last = chains.last_of(tx, [handoff.chain_id]).get(handoff.chain_id)
    return last is not None and last.status.assignee == caller.name
