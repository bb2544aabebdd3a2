"""Closes runs. A certificate is judged and stored in one transaction, and is the only proof of delivery."""

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.refusals import Refusal
from taskward.domain.runs import closure
from taskward.domain.runs.closure import Findings
from taskward.domain.runs.run import CompletionRequest, Run
from taskward.domain.spending import money
from taskward.domain.tasks.handoffs import aged
from taskward.repository.runs import runs
from taskward.repository.tasks import handoffs, tasks
from taskward.services import access, messages, traces
from taskward.services.runs import run_log, turns
from taskward.services.tasks import endings
from taskward.storage.transaction import Transaction
from taskward.wire import Code, EventType, Intent, Outcome, RunState, TurnState
from taskward.wire.shapes import Shape

_NAMED_BLOCKERS = 5


class Completion(Shape, frozen=True):
    certificate: wire.Certificate
    # False if the run had it already.
    issued_now: bool


@writes(Action.REQUEST_COMPLETION)
def request_completion(
    tx: Transaction, caller: Caller, run_id: str, request: CompletionRequest
) -> Completion:
    run = access.load_run(tx, caller, run_id)
    run.check_steered_by(caller, "ask for its completion")
    if run.closed:
        return Completion(_certificate(tx, run), issued_now=False)
    found, outcome = _examine(tx, run), Outcome(request.outcome)
    delivering = outcome is Outcome.DELIVERED
    blockers = _against_delivery(tx, caller, run, found, request) if delivering else found.unstopped
    if blockers:
        tx.effects.measure("certificates", "refused")
        tx.keep_even_if_refused()
        turns.note_unchanged_answer(tx, caller, outcome, run.progress.work_revision, blockers)
        reasons = ", ".join(
            f"{each.code} {each.task_id or ''}".strip() for each in blockers[:_NAMED_BLOCKERS]
        )
        detail = f"The run can't close as {outcome}: {reasons}. Deal with `blockers`, and ask again."
        if [each.code for each in blockers] == ["nothing_landed"]:
            detail += (
                " If the goal needs no change, tell the operator so in a message: they can close the run."
            )
        raise Refusal(Code.NOT_DELIVERABLE, detail, blockers=blockers)
    if caller.turn and (turn := runs.get_turn(tx, caller.turn.turn_id)):
        runs.swap_turn(tx, turn, replace(turn, certified=True))
    return Completion(_close(tx, caller, run, found, outcome, request.summary), issued_now=True)


@writes(Action.MANAGE_RUNS)
def archive_run(tx: Transaction, caller: Caller, run_id: str) -> wire.Run:
    run = access.load_run(tx, caller, run_id)
    if run.progress.outcome is not Outcome.CANCELLED:
        run.check_open()
        _close(tx, caller, run, _examine(tx, run), Outcome.CANCELLED, summary=None)
    return run_log.stored(tx, run_id).view()


@reads(Action.READ_RUNS)
def get_certificate(tx: Transaction, caller: Caller, run_id: str) -> wire.Certificate:
    return _certificate(tx, access.load_run(tx, caller, run_id))


def _against_delivery(
    tx: Transaction, caller: Caller, run: Run, found: Findings, request: CompletionRequest
) -> list[wire.Blocker]:
    revision, unread = request.work_revision, []
    if by_coordinator := caller.name == run.team.coordinator:
        turn = runs.get_turn(tx, run.progress.open_turn_id) if run.progress.open_turn_id else None
        unread = [
            each for each in messages.unread_instructions(tx, run) if not (turn and turn.has_seen(each))
        ]
        # A turn could otherwise try revisions until one fits.
        if caller.turn and turn and revision != turn.observed_revision:
            revision = None
    return closure.against_delivery(
        run, found, revision, unread_message=bool(unread), by_coordinator=by_coordinator
    )


def _certificate(tx: Transaction, run: Run) -> wire.Certificate:
    certificate_id = run.progress.certificate_id
    certificate = runs.get_certificate(tx, certificate_id) if certificate_id else None
    if certificate is None:
        raise Refusal(Code.NOT_FOUND, "This run has no certificate. It gets one when it closes.")
    return certificate


def needed_no_change(tx: Transaction, run: Run) -> bool:
    """Whether its work is done and nothing has landed, which only a person may deliver."""
    repository = run.progress.repository
    return bool(repository and repository.head == repository.base and not _examine(tx, run).undelivered)


def _examine(tx: Transaction, run: Run) -> Findings:
    receipts = [aged(handoff, tx.now) for handoff in handoffs.of_run(tx, run.id)]
    return closure.examine(run, runs.all_tasks(tx, run.id), receipts)


def _close(
    tx: Transaction, caller: Caller, run: Run, found: Findings, outcome: Outcome, summary: str | None
) -> wire.Certificate:
    certificate = wire.Certificate(
        id=new_id(tx.now),
        run_id=run.id,
        outcome=outcome,
        generation=run.progress.generation,
        work_revision=run.progress.work_revision,
        evidence=found.evidence,
        resolutions=found.citations,
        summary=summary,
        requested_by=caller.name,
        validator_version=closure.VALIDATOR_VERSION,
        issued_at=tx.now,
        repository=run.progress.repository,
        usage=money.shown(run.progress.spent),
    )
    ending = {"outcome": outcome, "certificate_id": certificate.id, "closed_at": tx.now}
    before, run = run, run.changed(state=RunState.CLOSED, need=None, need_since=None, facts=(), **ending)
    runs.swap(tx, before, run)
    runs.add_certificate(tx, certificate)
    intent = Intent.ARCHIVE if outcome is Outcome.CANCELLED else Intent.CANCEL
    endings.preload(tx, tasks.get_many(tx, found.live_task_ids))
    for task_id in found.live_task_ids:
        # Read each task afresh, since cancelling an earlier one may have changed its `blockedBy`.
        if (task := tasks.get(tx, task_id)) is not None:
            endings.cancel(tx, task, caller.name, intent, "run_closed")

    messages.mark_read_by_coordinator(tx, run, seen=lambda message: True)
    for kind in (EventType.RUN_CERTIFIED, EventType.RUN_SUMMARY):
        run_log.announce(tx, run, kind, caller.name, certificate_id=certificate.id)
    turns.end_open_turn(tx, run, TurnState.ENDED, caller.name, "run_closed", certificate_id=certificate.id)
    run_log.announce(tx, run, EventType.RUN_CLOSED, caller.name, certificate_id=certificate.id)
    traces.note_closed_run(tx, run)
    tx.effects.measure("certificates", outcome.value)
    for executions in found.executions.values():
        tx.effects.measure("executions_per_chain", executions)
    return certificate
