"""Starting, steering and reading runs."""

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.identity.presence import STANDING_BY
from taskward.domain.ids import new_id
from taskward.domain.names import AgentName
from taskward.domain.refusals import Refusal
from taskward.domain.runs.landing import NewRepository
from taskward.domain.runs.run import (
    Fact,
    NewRun,
    Progress,
    Run,
    RunConfig,
    RunPageRequest,
    cleared,
    goal_after,
    with_repository,
)
from taskward.domain.runs.teams import RunSettings
from taskward.domain.tasks.handoffs import HandoffRequest
from taskward.domain.tasks.task import FromSchedule, Team
from taskward.repository.runs import runs, team_settings
from taskward.repository.tasks import tasks
from taskward.services import access, traces
from taskward.services.identity import presence
from taskward.services.runs import run_log, teams, turns
from taskward.services.tasks import changes, endings
from taskward.storage.transaction import Transaction
from taskward.wire import Code, EventType, Intent, Kind, RunState, State, TurnState

_SAME_AGAIN = HandoffRequest(action="reassign")


@writes(Action.MANAGE_RUNS)
def start_run(tx: Transaction, caller: Caller, request: NewRun, slot: FromSchedule | None = None) -> wire.Run:
    named, settings = checked_settings(tx, request)
    members = tuple(dict.fromkeys(settings.members))
    team = Team(new_id(tx.now), settings.coordinator, members, settings.require_check, settings.wake)
    limits = settings.max_attempts, settings.accept_late_release, settings.max_turns
    earlier = access.load_run(tx, caller, request.follows) if request.follows else None
    config = RunConfig(
        team,
        goal_after(earlier, request) if earlier else request.goal,
        *limits,
        caller.name,
        tx.now,
        team_name=request.team,
        needs_repository=named is not None and named.repository is not None,
        follows=earlier.id if earlier else None,
        slot=slot,
        trace=traces.for_run(tx, caller, team.run_id),
    )
    run = Run(tx.next_event_id, config, Progress(budget_usd=settings.budget_usd))
    if request.repository is not None:
        run = with_repository(run, request.repository.stored(), tx.now)
        _check_branch_free(tx, run, request.repository.branch)
    runs.insert(tx, run)
    if earlier:
        runs.swap(tx, earlier, earlier.changed(follow_ups=(*earlier.progress.follow_ups, run.id)))
    run_log.announce(tx, run, EventType.RUN_CREATED, caller.name)
    return run.view()


def checked_settings(tx: Transaction, request: NewRun) -> tuple[wire.Team | None, RunSettings]:
    """The team that the request names, and the settings that the run would have."""
    named = team_settings.get(tx, request.team) if request.team else None
    if request.team and named is None:
        detail = f"`team` names `{request.team}`, which is no team. `taskward up` sets one up in its folder."
        raise Refusal(Code.UNKNOWN_RECIPIENT, detail)
    settings = request.settings(named)
    teams.check_agents(tx, settings)
    return named, settings


@writes(Action.MANAGE_RUNS)
def set_repository(tx: Transaction, caller: Caller, run_id: str, request: NewRepository) -> wire.Run:
    run = access.load_run(tx, caller, run_id)
    taken = with_repository(run, request.stored(), tx.now)
    if taken is not run:
        _check_branch_free(tx, run, request.branch)
        runs.swap(tx, run, taken)
        run_log.announce(tx, taken, EventType.RUN_REPOSITORY_SET, caller.name)
    return taken.view()


@writes(Action.MANAGE_RUNS)
def pause_run(tx: Transaction, caller: Caller, run_id: str) -> wire.Run:
    """No new claim or turn. What is running goes on."""
    run = _load_open(tx, caller, run_id)
    if run.progress.state is RunState.ACTIVE:
        _set_state(tx, caller.name, run, RunState.PAUSED, EventType.RUN_PAUSED)
    return _view(tx, run_id)


@writes(Action.MANAGE_RUNS)
def stop_run(tx: Transaction, caller: Caller, run_id: str) -> wire.Run:
    stop(tx, _load_open(tx, caller, run_id), caller.name)
    return _view(tx, run_id)


def stop(tx: Transaction, run: Run, actor: AgentName) -> None:
    """Pauses, and hands each Working task off to a replacement that waits for the resume."""
    runs.swap(tx, run, run.changed(state=RunState.PAUSED, stopped_by=actor))
    run_log.announce(tx, run, EventType.RUN_STOPPED, actor)
    live = tasks.get_many(tx, tasks.live_ids(tx, run.id))
    working = [task for task in live if task.state is State.WORKING]
    endings.preload(tx, working)
    for task in working:
        if endings.expire_if_overdue(tx, task) is None:
            endings.hand_off(tx, task, _SAME_AGAIN, actor, Intent.STOP)
    _copy_pause(tx, actor, run.id, paused=True)


@writes(Action.MANAGE_RUNS)
def resume_run(tx: Transaction, caller: Caller, run_id: str) -> wire.Run:
    (run := _load_open(tx, caller, run_id)).check_within_budget()
    turns.end_open_turn(tx, run, TurnState.VOIDED, caller.name)
    run = run_log.stored(tx, run_id)
    resumed = cleared(run).changed(generation=run.progress.generation + 1)
    runs.swap(tx, run, resumed)
    _set_state(tx, caller.name, resumed, RunState.ACTIVE, EventType.RUN_RESUMED)
    run_log.add_fact(tx, run_id, Fact.RESUMED, caller.name)
    return _view(tx, run_id)


@reads(Action.READ_RUNS)
def get_run(tx: Transaction, caller: Caller, run_id: str) -> wire.Run:
    return presence.with_absences(tx, [access.load_run(tx, caller, run_id).view()])[0]


@reads(Action.READ_RUNS)
def list_runs(tx: Transaction, caller: Caller, request: RunPageRequest) -> wire.Page[wire.Run]:
    if request.standing_by and caller.kind is Kind.OPERATOR and team_settings.get(tx, request.team or ""):
        tx.presence.note(str(request.team), STANDING_BY, tx.now)
    (before,) = cursors.numbers(request.cursor, 1) or (None,)
    found, more = runs.page(tx, caller, request, before, request.limit)
    shown = presence.with_absences(tx, [run.view() for run in found])
    return cursors.page_by_numbers(shown, [found[-1].seq] if more else None)


def _check_branch_free(tx: Transaction, run: Run, branch: str) -> None:
    team = run.charter.team_name
    if team and (holder := runs.holder_of_branch(tx, team, branch)):
        detail = f"The branch `{branch}` belongs to the run {holder}, which is still open."
        raise Refusal(Code.BRANCH_TAKEN, f"{detail} Choose another branch, or finish or archive that run.")


def _load_open(tx: Transaction, caller: Caller, run_id: str) -> Run:
    run = access.load_run(tx, caller, run_id)
    run.check_open()
    return run


def _set_state(tx: Transaction, actor: AgentName, run: Run, state: RunState, kind: EventType) -> None:
    runs.swap(tx, run, run.changed(state=state, stopped_by=None))
    run_log.announce(tx, run, kind, actor)
    _copy_pause(tx, actor, run.id, paused=state is RunState.PAUSED)


def _copy_pause(tx: Transaction, actor: AgentName, run_id: str, *, paused: bool) -> None:
    """Each live task has it, so that a claim doesn't have to read the run."""
    for task in tasks.get_many(tx, tasks.live_ids(tx, run_id)):
        if task.status.paused != paused:
            changes.mark(tx, task, actor, paused=paused)


def _view(tx: Transaction, run_id: str) -> wire.Run:
    return run_log.stored(tx, run_id).view()
