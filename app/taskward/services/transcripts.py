"""Adding to a transcript, and reading it. Neither makes an event, a fact or a new version of a task."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from taskward import wire
from taskward.calls.service import Loader, reads, writes
from taskward.domain import cursors
from taskward.domain import transcripts as rules
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal, not_found
from taskward.domain.runs.run import Run, Turn
from taskward.domain.transcripts import Subject, TaskBatch, Transcript, TranscriptRequest, TurnBatch
from taskward.repository.runs import runs
from taskward.repository.transcripts import transcripts
from taskward.services import access
from taskward.storage.transaction import Transaction
from taskward.wire import Code

_TURN_FENCE = 0
_PREFETCH: dict[Loader, Callable[..., Iterable[str]]] = {
    **access.PREFETCH_TASK,
    transcripts.preload: lambda caller, task_id, _: [rules.id_for_task(task_id)],
}
_PREFETCH_TURN = {
    runs.preload_turns: lambda caller, run_id, turn_id, _: [turn_id],
    transcripts.preload: lambda caller, run_id, turn_id, _: [rules.id_for_turn(turn_id)],
}


class Reading(NamedTuple):
    """A page, and what a request needs to wait for the next."""

    page: wire.TranscriptPage
    revision: int
    # Set if the transcript will be complete in this many seconds, unless more is added.
    complete_in: float | None


# A batch's number makes a repeat harmless, so its idempotency key needs to keep nothing.
@writes(Action.WRITE_TRANSCRIPT, prefetch=_PREFETCH, remember=lambda reply: None)
def add_to_task(tx: Transaction, caller: Caller, task_id: str, batch: TaskBatch) -> None:
    task, _ = access.load_to_read(tx, caller, task_id)
    rules.check_held(caller, task, batch.fence)
    _add(tx, rules.id_for_task(task.id), batch.fence, batch)


@writes(Action.WRITE_TRANSCRIPT, prefetch=_PREFETCH_TURN, remember=lambda reply: None)
def add_to_turn(tx: Transaction, caller: Caller, run_id: str, turn_id: str, batch: TurnBatch) -> None:
    run, turn = _load_turn(tx, caller, run_id, turn_id)
    if caller.name != run.team.coordinator:
        detail = f"Only the run's coordinator, `{run.team.coordinator}`, adds to a turn's transcript."
        raise Refusal(Code.FORBIDDEN, detail)
    _add(tx, rules.id_for_turn(turn.id), _TURN_FENCE, batch)


@reads(Action.READ_TRANSCRIPT)
def read_of_task(tx: Transaction, caller: Caller, task_id: str, request: TranscriptRequest) -> Reading:
    task, inside = access.load_to_read(tx, caller, task_id)
    if not inside:
        detail = "Another agent claimed this task. Only those who may read its result read its transcript."
        raise Refusal(Code.FORBIDDEN, detail)
    return _read(tx, rules.subject_of(task), request)


@reads(Action.READ_TRANSCRIPT)
def read_of_turn(
    tx: Transaction, caller: Caller, run_id: str, turn_id: str, request: TranscriptRequest
) -> Reading:
    _, turn = _load_turn(tx, caller, run_id, turn_id)
    return _read(tx, Subject(rules.id_for_turn(turn.id), turn.shown.ended_at, _TURN_FENCE), request)


def _load_turn(tx: Transaction, caller: Caller, run_id: str, turn_id: str) -> tuple[Run, Turn]:
    run = access.load_run(tx, caller, run_id)
    turn = runs.get_turn(tx, turn_id)
    if turn is None or turn.shown.run_id != run.id:
        raise not_found("turn", turn_id)
    return run, turn


def _add(tx: Transaction, transcript_id: str, fence: int, batch: TurnBatch) -> None:
    stored = transcripts.get(tx, transcript_id)
    before = stored or Transcript(transcript_id, tx.now)
    if before.has(fence, batch.batch):
        return
    added = (each.numbered(n, tx.now) for n, each in enumerate(batch.entries, before.last_number + 1))
    after = before.extended(fence, batch, transcripts.add_entries(tx, transcript_id, added), tx.now)
    if after.bytes_to_cut:
        after = after.shortened(by=transcripts.cut(tx, after, after.bytes_to_cut))
    transcripts.store(tx, stored, after)


def _read(tx: Transaction, subject: Subject, request: TranscriptRequest) -> Reading:
    transcript = transcripts.get(tx, subject.transcript_id)
    end = transcript.last_number if transcript else 0
    (place,) = cursors.numbers(request.cursor, 1) or (end if request.tail else 0,)
    if request.tail:
        items = transcripts.page_through(tx, subject.transcript_id, place, request.limit)
    else:
        items = transcripts.page_after(tx, subject.transcript_id, place, request.limit) if place < end else []
    before, through = (items[0].number - 1, items[-1].number) if items else (place, place)
    complete_at = rules.complete_at(subject, transcript)
    seconds_left = None if complete_at is None else (complete_at - tx.now).total_seconds()
    complete = seconds_left is not None and seconds_left <= 0
    page = wire.TranscriptPage(
        items,
        next_cursor=cursors.of_numbers([through]),
        has_more=through < end,
        previous_cursor=cursors.of_numbers([before]) if before > 0 else None,
        complete=complete,
    )
    return Reading(page, transcript.revision if transcript else 0, None if complete else seconds_left)
