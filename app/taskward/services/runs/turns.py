"""A coordinator's turns: one for each burst of facts, with one observation for each revision."""

import hashlib
from collections.abc import Callable
from typing import Any, NoReturn

from msgspec.structs import asdict, replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller, TurnGrant
from taskward.domain.ids import new_id
from taskward.domain.names import SWEEPER, AgentName
from taskward.domain.refusals import Refusal, not_found
from taskward.domain.runs import observation
from taskward.domain.runs import run as rules
from taskward.domain.runs.run import Run, Turn, TurnChange, TurnRequest
from taskward.domain.spending import deferrals, money
from taskward.domain.tasks.handoffs import aged
from taskward.domain.tasks.task import Task
from taskward.repository.identity import directory
from taskward.repository.messages import messages
from taskward.repository.runs import runs
from taskward.repository.tasks import handoffs, progress
from taskward.services import access, traces
from taskward.services.identity import presence, secrets
from taskward.services.messages import mark_read_by_coordinator, shown, unread_instructions
from taskward.services.runs import idleness, run_log
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text
from taskward.wire import Code, CoordinatorStatus, EventType, Kind, TurnState
from taskward.wire.text.readable import readable_json

_OBSERVED_MESSAGES = 50
_OBSERVED_CLOSED_RECEIPTS = 20
_KEPT_ANSWERS = 200
_KEPT_TASKS = 100
_GO_ON = "Act on what you know, then end your turn. The next starts when there is news."
_ENDED = "The turn has been ended. Stop; the next starts when there is news."


def _preload_endings(tx: Transaction, turn_ids: list[str]) -> None:
    found = runs.preload_turns(tx, turn_ids)
    if len(found) > 1:
        progress.preload(tx, {turn.shown.run_id for turn in found})


def _preload_opening(tx: Transaction, run_ids: list[str]) -> None:
    runs.preload_turns(
        tx, [run.progress.open_turn_id for run in runs.preload(tx, run_ids) if run.progress.open_turn_id]
    )


PREFETCH_TURN: dict[Callable[..., object], Callable[..., list[str]]] = {
    runs.preload_turns: lambda caller, run_id, turn_id, *_: [turn_id]
}
_PREFETCH_CHANGE = PREFETCH_TURN | {
    _preload_endings: lambda caller, run_id, turn_id, request: [turn_id] if request.state else []
}


def _replay_turn(tx: Transaction, caller: Caller, first: wire.OpenedTurn, *_: object) -> wire.OpenedTurn:
    turn = runs.get_turn(tx, first.id)
    if turn is None or not turn.holds(tx.now):
        raise Refusal(Code.FENCED, "The turn that this key opened is over. Ask for the next with a new key.")
    run = run_log.stored(tx, first.run_id)
    observed = replace(first.observation, messages=_messages(tx, run))
    if not observed.tasks and run.progress.task_count > _KEPT_TASKS:
        observed = replace(observed, tasks=_tasks(tx, run))
    return replace(first, token=secrets.issue_again(tx, first.id, first.id), observation=observed)


def _kept_of(turn: wire.OpenedTurn | None) -> wire.OpenedTurn | None:
    """What an idempotency key keeps: no token, and no messages, since those may be retracted later.

    A large run's tasks are left out too, or each of its turns would store them all again.
    """
    if turn is None:
        return None
    tasks = turn.observation.tasks
    kept = replace(turn.observation, messages=[], tasks=tasks if len(tasks) <= _KEPT_TASKS else [])
    return replace(turn, token="", observation=kept)


@writes(
    Action.TAKE_TURNS,
    prefetch=access.by_first_argument(_preload_opening),
    remember=_kept_of,
    replay=_replay_turn,
)
def open_turn(tx: Transaction, caller: Caller, run_id: str, request: TurnRequest) -> wire.OpenedTurn | None:
    run = _load_as_coordinator(tx, caller, run_id)
    run.check_open()
    if (current := _open_turn_of(tx, run)) and lapse_if_due(tx, current).open:
        until = current.shown.expires_at.isoformat(timespec="seconds")
        raise Refusal(Code.TURN_OPEN, f"Turn {current.id} is open. End it, or let it lapse at {until}.")
    run = run_log.stored(tx, run_id)
    if not run.turn_is_due:
        return None
    deferrals.check_free(directory.get_agent(tx, caller.name), tx.now)
    tx.effects.measure("facts_per_wake", run.progress.work_revision - run.progress.handled_revision)
    begun, turn = rules.begin_turn(run, new_id(tx.now), request.lease_seconds, tx.next_event_id, tx.now)
    runs.swap(tx, run, begun)
    runs.insert_turn(tx, turn)
    run_log.announce(tx, run, EventType.TURN_STARTED, caller.name, turn_id=turn.id)
    token = secrets.issue_narrow(tx, caller, turn.id, TurnGrant(run.id, turn.id))
    traceparent = str(trace.part(turn.id)) if (trace := run.charter.trace) else None
    return wire.OpenedTurn(
        **asdict(turn.shown), token=token, observation=_observation(tx, begun), traceparent=traceparent
    )


@writes(
    Action.TAKE_TURNS,
    prefetch=_PREFETCH_CHANGE,
    remember=lambda turn: None if turn.state is TurnState.OPEN else turn,
)
def change_turn(tx: Transaction, caller: Caller, run_id: str, turn_id: str, request: TurnChange) -> wire.Turn:
    turn = lapse_if_due(tx, load_own(tx, caller, run_id, turn_id))
    tx.keep_even_if_refused()
    if request.state is None and not turn.open:
        raise Refusal(
            Code.FENCED, f"The turn is over: {turn.shown.reason or turn.shown.state}. Stop its work."
        )
    # A turn that the server has ended may still save its notes. The run uses them unless a later turn began.
    run = run_log.stored(tx, run_id)
    if request.notes is not None and (turn.open or turn.shown.notes is None):
        before, turn = turn, turn.changed(notes=request.notes)
        runs.swap_turn(tx, before, turn)
        if turn.shown.number == run.progress.turn_count and request.notes.strip():
            runs.swap(tx, run, run.changed(noted_turn_id=turn.id))
    if turn.open and request.state is not None:
        reason, stalled = (
            (request.reason, request.needs_human) if request.state == "failed" else (None, False)
        )
        return end(tx, turn, TurnState(request.state), caller.name, reason, stalled=stalled).shown
    if turn.open:
        before, turn = turn, turn.renewed(tx.now)
        runs.swap_turn(tx, before, turn)
    return turn.shown


@writes(Action.OBSERVE, remember=lambda observation: None)
def observe(tx: Transaction, caller: Caller, run_id: str) -> wire.Observation:
    run = access.load_run(tx, caller, run_id)
    turn = _turn_of(tx, caller)
    if turn.observed_revision == run.progress.work_revision:
        _refuse_polling(tx, caller, turn, "Nothing has happened since this turn's last observation.")
    seen = replace(turn, observed_revision=run.progress.work_revision, observed_event_id=tx.next_event_id - 1)
    runs.swap_turn(tx, turn, seen)
    return _observation(tx, run)


@reads(Action.READ_RUNS)
def list_turns(tx: Transaction, caller: Caller, run_id: str, request: PageRequest) -> wire.Page[wire.Turn]:
    (after,) = cursors.numbers(request.cursor, 1) or (0,)
    found, more = runs.turn_page(tx, access.load_run(tx, caller, run_id).id, after, request.limit)
    return cursors.page_by_numbers([turn.shown for turn in found], [found[-1].shown.number] if more else None)


def note_reading(tx: Transaction, caller: Caller, task: Task) -> None:
    """Records that a turn read a task, and refuses a second read of the same version, which is polling."""
    turn = _turn_of(tx, caller)
    if turn.read.get(task.id) == task.version:
        _refuse_polling(tx, caller, turn, "This task has not changed since this turn read it.")
    runs.swap_turn(tx, turn, replace(turn, read=turn.read | {task.id: task.version}))


def note_conflict(tx: Transaction, caller: Caller, refusal: Refusal) -> None:
    if refusal.task is not None:
        note_unchanged_answer(tx, caller, refusal.code, refusal.task.id, refusal.task.version)


def note_unchanged_answer(tx: Transaction, caller: Caller, *answer: object) -> None:
    """Records the answer to a request that changed nothing, since a turn could poll by repeating it.

    A repeat counts as a look that found nothing new. Unless that ends the turn it gets its own answer,
    because it may be the retry of a lost reply.
    """
    if caller.turn is None:
        return
    turn, digest = _turn_of(tx, caller), hashlib.sha256(json_text(answer).encode()).hexdigest()[:16]
    # This write is the server's own, so the turn's allowlist does not apply.
    with tx.acting_as_server():
        if digest not in turn.fruitless:
            runs.swap_turn(tx, turn, replace(turn, fruitless=(*turn.fruitless, digest)[-_KEPT_ANSWERS:]))
        elif _count_polling(tx, caller, turn):
            raise Refusal(Code.COORDINATOR_NO_NEW_WORK_FACTS, f"This turn has had that answer. {_ENDED}")
    tx.keep_even_if_refused()


def lapse_if_due(tx: Transaction, turn: Turn) -> Turn:
    if not turn.open or turn.holds(tx.now):
        return turn
    reason = rules.TIME_LIMIT if turn.shown.expires_at >= turn.time_limit else None
    return end(tx, turn, TurnState.LAPSED, SWEEPER, reason)


def load_own(tx: Transaction, caller: Caller, run_id: str, turn_id: str) -> Turn:
    """A turn of the run that the caller coordinates."""
    _load_as_coordinator(tx, caller, run_id)
    turn = runs.get_turn(tx, turn_id)
    if turn is None or turn.shown.run_id != run_id:
        raise not_found("turn", turn_id)
    return turn


def end_open_turn(
    tx: Transaction, run: Run, state: TurnState, actor: AgentName, reason: str | None = None, **about: Any
) -> Turn | None:
    turn = _open_turn_of(tx, run)
    return turn and end(tx, turn, state, actor, reason, **about)


def end(
    tx: Transaction,
    turn: Turn,
    state: TurnState,
    actor: AgentName,
    reason: str | None = None,
    *,
    stalled: bool = False,
    **about: Any,
) -> Turn:
    ended = turn.changed(state=state, reason=reason, ended_at=tx.now)
    runs.swap_turn(tx, turn, ended)
    run = run_log.stored(tx, turn.shown.run_id)
    goes_on = state is not TurnState.ENDED or run.closed or progress.work_goes_on(tx, run.id)
    if state is TurnState.ENDED:
        mark_read_by_coordinator(tx, run, turn.has_seen)
    before, run = run, rules.after_turn(run, ended, tx.now, work_goes_on=goes_on, stalled=stalled)
    runs.swap(tx, before, run)
    traces.note_ended_turn(tx, run, ended)
    idleness.judge_at_commit(tx, run.team)
    run_log.announce(tx, run, EventType.TURN_ENDED, actor, turn_id=turn.id, **about)
    if run.progress.need is not None:
        run_log.announce(tx, run, EventType.RUN_NEEDS_ATTENTION, actor)
    polled = state is TurnState.ENDED and reason == CoordinatorStatus.WAITING
    tx.effects.measure("turns", "no_progress" if polled else state.value)
    return ended


def _refuse_polling(tx: Transaction, caller: Caller, turn: Turn, why: str) -> NoReturn:
    advice = _ENDED if _count_polling(tx, caller, turn) else _GO_ON
    raise Refusal(Code.COORDINATOR_NO_NEW_WORK_FACTS, f"{why} {advice}")


def _count_polling(tx: Transaction, caller: Caller, turn: Turn) -> bool:
    """Counts an attempt to poll, even if the request is then refused. Returns whether that ended the turn."""
    before, turn = turn, replace(turn, refusals=turn.refusals + 1)
    runs.swap_turn(tx, before, turn)
    tx.effects.measure("observations", "refused")
    if ends := turn.refusals >= rules.REFUSALS_TO_END:
        end(tx, turn, TurnState.ENDED, caller.name, CoordinatorStatus.WAITING.value)
    tx.keep_even_if_refused()
    return ends


def _observation(tx: Transaction, run: Run) -> wire.Observation:
    tx.effects.measure("observations", "given")
    receipts = [aged(handoff, tx.now).receipt for handoff in handoffs.of_run(tx, run.id)]
    recent = len(receipts) - _OBSERVED_CLOSED_RECEIPTS
    members = filter(None, (directory.get_agent(tx, name) for name in run.team.members))
    noted = runs.get_turn(tx, run.progress.noted_turn_id) if run.progress.noted_turn_id else None
    return wire.Observation(
        run_id=run.id,
        goal=run.charter.goal,
        state=run.progress.state,
        work_revision=run.progress.work_revision,
        require_check=run.team.require_check,
        operator=run.charter.created_by,
        members=[wire.Member(each.name, each.description, each.skills) for each in members if each.active],
        tasks=_tasks(tx, run),
        receipts=[
            observation.brief(each) for number, each in enumerate(receipts) if each.open or number >= recent
        ],
        messages=_messages(tx, run),
        notes=readable_json(noted.shown.notes) if noted else None,
        repository=run.progress.repository,
        budget_usd=run.progress.budget_usd,
        usage=money.shown(run.progress.spent),
        waits=presence.waits_among(tx, run.team.members),
    )


def _tasks(tx: Transaction, run: Run) -> list[wire.ObservedTask]:
    room = observation.room_for_each(run.progress.task_count)
    return [observation.observed(task, room) for task in runs.all_tasks(tx, run.id)]


def _messages(tx: Transaction, run: Run) -> list[wire.Message]:
    # However much the members have written since, an operator's instruction is shown until it has been read.
    latest = [*unread_instructions(tx, run), *messages.of_coordinator(tx, run.team, _OBSERVED_MESSAGES)]
    stored_messages = sorted({each.seq: each for each in latest}.values(), key=lambda each: each.seq)
    return observation.brief_messages(shown(tx, Caller(run.team.coordinator, Kind.AGENT), stored_messages))


def _load_as_coordinator(tx: Transaction, caller: Caller, run_id: str) -> Run:
    run = access.load_run(tx, caller, run_id)
    if caller.name != run.team.coordinator:
        raise Refusal(Code.FORBIDDEN, f"Only the run's coordinator, `{run.team.coordinator}`, takes turns.")
    return run


def _open_turn_of(tx: Transaction, run: Run) -> Turn | None:
    return runs.get_turn(tx, run.progress.open_turn_id) if run.progress.open_turn_id else None


def _turn_of(tx: Transaction, caller: Caller) -> Turn:
    turn = runs.get_turn(tx, caller.turn.turn_id) if caller.turn else None
    if turn is None:
        raise Refusal(
            Code.FORBIDDEN, "Only a turn's token observes. Read the run and list its tasks instead."
        )
    return turn
