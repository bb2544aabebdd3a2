"""A run, its facts, and its coordinator's turns."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Final, Literal, Self

from msgspec import Struct
from msgspec.structs import replace
from pydantic import Field, model_validator

from taskward import wire
from taskward.domain.combinations import ABSENT, combination, other_than
from taskward.domain.fields import (
    Counter,
    Flag,
    Label,
    Name,
    PageRequest,
    Request,
    Wait,
    both_spellings,
)
from taskward.domain.identity.caller import Caller
from taskward.domain.messages import StoredMessage
from taskward.domain.names import AgentName
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.runs.alarms import is_alarm
from taskward.domain.runs.landing import NewRepository
from taskward.domain.runs.teams import AMONG_MEMBERS, Members, RunSettings, Turns
from taskward.domain.spending import money
from taskward.domain.spending.money import Budget, Tally
from taskward.domain.tasks.requests import DEFAULT_LEASE_SECONDS, Attempts, LeaseSeconds, Note
from taskward.domain.tasks.task import FromSchedule, Task, Team
from taskward.domain.traces.trace import Trace
from taskward.wire import Code, CoordinatorStatus, Kind, Outcome, RunState, State, Trigger, TurnState, Wake
from taskward.wire.shapes import Shape
from taskward.wire.text.follow_ups import follow_up_goal
from taskward.wire.text.wording import dollars

_KEPT_FACTS: Final = 100
_FAILURES_TO_ATTENTION: Final = 3
REFUSALS_TO_END: Final = 2
# A model that sleeps in its turn, to look again later, must not hold the run for ever.
LONGEST_TURN: Final = timedelta(hours=1)
TIME_LIMIT: Final = "time_limit"

_LONGEST_PROSE: Final = 100_000
Prose = Annotated[str, Field(max_length=_LONGEST_PROSE)]
Words = Annotated[Prose, Field(pattern=r"\S")]


class Fact(StrEnum):
    GOAL = "goal"
    TASK_ENDED = "task_ended"
    TASK_ASKED = "task_asked"
    TASK_PROGRESS = "task_progress"
    RECEIPT_CLOSED = "receipt_closed"
    MESSAGE = "message"
    OPERATOR_EDIT = "operator_edit"
    RESUMED = "resumed"
    IDLE = "idle"


class Need(StrEnum):
    """Why a run needs a person."""

    TURNS_FAILED = "turns_failed"
    MAX_TURNS = "max_turns"
    NO_PROGRESS = "no_progress"
    OVER_BUDGET = "over_budget"
    STALLED = "coordinator_stalled"


class NewRun(Request):
    """An attempt at one goal, by a `team`, or by a `coordinator` and `members`.

    A setting that is left out is the team's. With no team, it has the default that `TeamSettings` shows.
    """

    server_owned = both_spellings(
        "id", *wire.Run.__struct_fields__[wire.Run.__struct_fields__.index("state") :]
    )
    refuses = [combination(team=ABSENT, coordinator=ABSENT), combination(team=ABSENT, members=ABSENT)]

    goal: Words
    team: Name | None = None
    coordinator: Name | None = None
    members: Members | None = None
    max_attempts: Attempts | None = None
    accept_late_release: Flag | None = None
    require_check: Annotated[Flag | None, Field(description="A task completes only with a passed check.")] = (
        None
    )
    max_turns: Turns | None = None
    wake: Annotated[Wake | None, Field(description="What starts a turn of the coordinator.")] = None
    repository: NewRepository | None = None
    budget_usd: Annotated[Budget | None, Field(description="The report that reaches it stops the run.")] = (
        None
    )
    follows: Annotated[
        Label | None,
        Field(description="A closed run of the same team. `goal` is then feedback, and gets its goal added."),
    ] = None

    @model_validator(mode="after")
    def _coordinator_stands_apart(self) -> Self:
        if self.coordinator in (self.members or ()):
            raise ValueError(AMONG_MEMBERS)
        return self

    def settings(self, team: wire.Team | None) -> RunSettings:
        """The request's settings, over those of its team."""
        names = RunSettings.model_fields
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return RunSettings.parse(({name: getattr(team, name) for name in names} if team else {}) | given)


class RunPageRequest(PageRequest):
    state: Annotated[list[RunState], Field(max_length=3, description="Repeat it for several.")] = []
    team: Name | None = None
    short_id: Annotated[Label | None, Field(description="The start or the end of an id.")] = None
    standing_by: Annotated[
        bool, Field(description="From an operator: it serves the runs of `team`, as the dashboard then says.")
    ] = False


class RunMessage(Request):
    """An operator's words to the coordinator."""

    body: Words


class TurnRequest(Request):
    """Asks for the next turn."""

    wait: Annotated[Wait, Field(strict=True)] = 0
    lease_seconds: LeaseSeconds = DEFAULT_LEASE_SECONDS


class TurnChange(Request):
    """Ends a turn or, with no `state`, renews its lease."""

    state: Literal["ended", "failed"] | None = None
    notes: Annotated[Prose | None, Field(description="The next turn's observation holds them.")] = None
    reason: Annotated[Note | None, Field(description="Why it failed, for the person who is then needed.")] = (
        None
    )
    needs_human: Annotated[Flag, Field(description="With `failed`: start no other turn before a resume.")] = (
        False
    )


class CompletionRequest(Request):
    """A request, which the server judges. `delivered` needs the current `workRevision`."""

    refuses = [combination(outcome=other_than("failed"), work_revision=ABSENT)]

    work_revision: Counter | None = None
    summary: Prose | None = None
    outcome: Literal["delivered", "failed"] = "delivered"

    @model_validator(mode="after")
    def _names_what_it_saw(self) -> Self:
        if self.outcome == "delivered" and self.work_revision is None:
            raise ValueError("needs `workRevision`, as the last observation or the run gave it")
        return self


class RunConfig(Shape, frozen=True):
    """The run as it was started. Only getting its repository changes it."""

    team: Team
    goal: str
    max_attempts: int
    accept_late_release: bool
    max_turns: int
    created_by: AgentName
    created_at: datetime
    team_name: str | None = None
    # Its team has a repository, so nothing may begin until the run has its own.
    needs_repository: bool = False
    follows: str | None = None
    slot: FromSchedule | None = None
    trace: Trace | None = None


class Progress(Shape, frozen=True):
    state: RunState = RunState.ACTIVE
    generation: int = 1
    work_revision: int = 1
    # The revision that the last ended turn began with, and the latest facts since.
    handled_revision: int = 0
    facts: tuple[Trigger, ...] = (Trigger(Fact.GOAL, 1),)
    # The revision of the latest fact that called for a decision. Only `Wake.DECISIONS` goes by it.
    decision_revision: int = 1
    # When a fact last made a turn due. None for the first, which is due from the start.
    news_since: datetime | None = None
    # Counted apart from the task rows, so that a lost row blocks the certificate.
    task_count: int = 0
    open_turn_id: str | None = None
    noted_turn_id: str | None = None
    turn_count: int = 0
    # Both start again when an operator resumes the run or sends it a message.
    turns_used: int = 0
    failures: int = 0
    need: Need | None = None
    need_since: datetime | None = None
    outcome: Outcome | None = None
    certificate_id: str | None = None
    closed_at: datetime | None = None
    repository: wire.Repository | None = None
    budget_usd: float | None = None
    spent: Tally | None = None
    # How many turns in a row were deferred.
    deferrals: int = 0
    stopped_by: AgentName | None = None
    # The runs that follow this one up, oldest first.
    follow_ups: tuple[str, ...] = ()


class Run(Struct, frozen=True):
    seq: int
    charter: RunConfig
    progress: Progress

    @property
    def id(self) -> str:
        return self.charter.team.run_id

    @property
    def team(self) -> Team:
        return self.charter.team

    @property
    def closed(self) -> bool:
        return self.progress.state is RunState.CLOSED

    @property
    def awaiting_repository(self) -> bool:
        return self.charter.needs_repository and self.progress.repository is None and not self.closed

    @property
    def over_budget(self) -> bool:
        return money.left_of(self.progress.budget_usd, money.cost_of(self.progress.spent)) == 0

    @property
    def has_news(self) -> bool:
        """Whether there is a fact that wakes the coordinator, and that no ended turn began with."""
        progress = self.progress
        latest = progress.decision_revision if self.team.wake is Wake.DECISIONS else progress.work_revision
        return latest > progress.handled_revision

    @property
    def turn_is_due(self) -> bool:
        progress = self.progress
        held = progress.state is not RunState.ACTIVE or progress.need is not None or self.awaiting_repository
        return self.has_news and not held

    @property
    def due_since(self) -> datetime:
        return self.progress.news_since or self.charter.created_at

    def changed(self, **progress: Any) -> "Run":
        return replace(self, progress=replace(self.progress, **progress))

    def full_name(self, name: str) -> str:
        """In a run of the team `shop`, `builder` stands for its agent `shop.builder`."""
        team, names = self.charter.team_name, self.team.names
        return full if team and name not in names and (full := f"{team}.{name}") in names else name

    def visible_to(self, caller: Caller) -> bool:
        return caller.reads_everything or caller.name in self.team.names

    def check_open(self) -> None:
        if self.closed:
            raise Refusal(Code.RUN_CLOSED, f"The run has closed as {self.progress.outcome}. Start another.")

    def check_within_budget(self) -> None:
        if self.over_budget:
            spent = dollars(money.cost_of(self.progress.spent) / money.NANO)
            detail = f"The run has spent {spent} of its budget of {dollars(self.progress.budget_usd or 0)}."
            raise Refusal(Code.OVER_BUDGET, f"{detail} Raise that with `taskward run budget {self.id} USD`.")

    def check_taken(self) -> None:
        if self.awaiting_repository:
            detail = (
                "The run takes no task until it has its repository. Start `taskward up` there, to take it."
            )
            raise Refusal(Code.NOT_TAKEN, detail)

    def check_steered_by(self, caller: Caller, what: str) -> None:
        if caller.kind is not Kind.OPERATOR and caller.name != self.team.coordinator:
            raise Refusal(Code.FORBIDDEN, f"Only the run's coordinator or an operator may {what}.")

    def view(self) -> wire.Run:
        charter, progress = self.charter, self.progress
        status = CoordinatorStatus.NEEDS_ATTENTION if progress.need else CoordinatorStatus.WAITING
        return wire.Run(
            id=self.id,
            goal=charter.goal,
            coordinator=self.team.coordinator,
            members=list(self.team.members),
            max_attempts=charter.max_attempts,
            accept_late_release=charter.accept_late_release,
            require_check=self.team.require_check,
            max_turns=charter.max_turns,
            state=progress.state,
            generation=progress.generation,
            work_revision=progress.work_revision,
            coordinator_status=CoordinatorStatus.RUNNING if progress.open_turn_id else status,
            attention_reason=progress.need,
            turn_count=progress.turn_count,
            task_count=progress.task_count,
            outcome=progress.outcome,
            certificate_id=progress.certificate_id,
            created_by=charter.created_by,
            created_at=charter.created_at,
            closed_at=progress.closed_at,
            team=charter.team_name,
            wake=self.team.wake,
            repository=progress.repository,
            awaiting_repository=self.awaiting_repository,
            budget_usd=progress.budget_usd,
            usage=money.shown(progress.spent),
            follows=charter.follows,
            schedule=charter.slot.name if charter.slot else None,
            scheduled_at=charter.slot.scheduled_at if charter.slot else None,
            stopped_by=progress.stopped_by if progress.state is RunState.PAUSED else None,
            traceparent=str(charter.trace.context) if charter.trace else None,
        )


class Turn(Shape, frozen=True):
    """A turn, with what it has been shown."""

    shown: wire.Turn
    lease_seconds: float
    observed_revision: int
    # The version of each task that it has read.
    read: dict[str, int] = {}
    # Digests of the latest answers to its requests that changed nothing.
    fruitless: tuple[str, ...] = ()
    refusals: int = 0
    # This turn got the run's certificate, so its token may still fetch that after the turn has ended.
    certified: bool = False
    # The id of the last event before its latest observation. It was shown the messages up to there.
    observed_event_id: int | None = None
    spent: Tally | None = None

    @property
    def id(self) -> str:
        return self.shown.id

    @property
    def open(self) -> bool:
        return self.shown.state is TurnState.OPEN

    def holds(self, now: datetime) -> bool:
        return self.open and self.shown.expires_at > now

    @property
    def time_limit(self) -> datetime:
        return self.shown.started_at + LONGEST_TURN

    def renewed(self, now: datetime) -> "Turn":
        return self.changed(expires_at=min(now + timedelta(seconds=self.lease_seconds), self.time_limit))

    def has_seen(self, stored: StoredMessage) -> bool:
        if self.observed_event_id is None:  # A turn that an earlier release opened.
            return stored.message.sent_at <= self.shown.started_at
        return stored.seq <= self.observed_event_id

    def changed(self, **shown: Any) -> "Turn":
        return replace(self, shown=replace(self.shown, **shown))


def fact_of(old: Task | None, new: Task, *, by_operator: bool) -> Fact | None:
    """The fact that a task's change is for the coordinator, if any. A claim is not a fact."""
    if by_operator:
        return Fact.OPERATOR_EDIT
    if is_alarm(new) or new.status.reason == wire.DEFERRED:
        return None
    if old is None:
        return Fact.TASK_ENDED if new.state is State.UNKNOWN else None
    if old.state is not new.state:
        asked = Fact.TASK_ASKED if new.state is State.INPUT_REQUIRED else None
        return Fact.TASK_ENDED if new.state.terminal else asked
    return Fact.TASK_PROGRESS if new.work is not old.work else None


def is_routine(fact: Fact, task: Task) -> bool:
    """Whether this fact about a task leaves the coordinator nothing to decide."""
    if fact is Fact.TASK_ENDED:
        return task.state is State.COMPLETED or task.status.replaced_by is not None
    # The coordinator may not answer a question for a person.
    return fact is Fact.TASK_PROGRESS or (fact is Fact.TASK_ASKED and task.status.needs_human)


def with_fact(run: Run, kind: Fact, *, routine: bool = False, **about: str | None) -> Run:
    progress = run.progress
    revision = progress.work_revision + 1
    facts = (*progress.facts, Trigger(kind, revision, **about))[-_KEPT_FACTS:]
    decision_revision = progress.decision_revision if routine else revision
    revised = run.changed(work_revision=revision, decision_revision=decision_revision, facts=facts)
    # A new fact gives the coordinator something to do, so the run is no longer stuck.
    return revised.changed(need=None, need_since=None) if progress.need is Need.NO_PROGRESS else revised


def goal_after(earlier: Run, request: NewRun) -> str:
    """The goal of a follow-up, if the earlier run can have one."""
    if not earlier.closed:
        raise invalid("follows", "names a run that is still open; send the feedback to it as a message")
    if earlier.charter.team_name != request.team:
        raise invalid("follows", "names a run of another team")
    goal = follow_up_goal(request.goal, earlier.view())
    if len(goal) > _LONGEST_PROSE:
        raise invalid("goal", f"is over {_LONGEST_PROSE:,} characters, with the earlier run's goal added")
    return goal


def with_repository(run: Run, repository: wire.Repository, now: datetime) -> Run:
    """The run with its repository. If it has that one already, the same object comes back."""
    if (own := run.progress.repository) is not None:
        if replace(own, head=own.base) == repository:
            return run
        detail = f"The run has its repository already: the branch `{own.branch}`, from {own.base}."
        raise Refusal(Code.OTHER_REPOSITORY, f"{detail} Its branch, base and check never change.")
    run.check_open()
    if run.progress.task_count:
        detail = "The run has tasks already, and goes on without a repository. Start another run."
        raise Refusal(Code.OTHER_REPOSITORY, detail)
    charter = replace(run.charter, team=replace(run.team, has_repository=True))
    return replace(run, charter=charter).changed(repository=repository, news_since=now)


def cleared(run: Run) -> Run:
    """The run after an operator's message or resume. If it had used all its turns, it gets as many again."""
    run = run.changed(failures=0, turns_used=run.progress.turns_used % run.charter.max_turns)
    return run if run.progress.need is Need.OVER_BUDGET else run.changed(need=None, need_since=None)


def begin_turn(
    run: Run, turn_id: str, lease_seconds: float, event_id: int, now: datetime
) -> tuple[Run, Turn]:
    progress = run.progress
    shown = wire.Turn(
        id=turn_id,
        run_id=run.id,
        number=progress.turn_count + 1,
        generation=progress.generation,
        state=TurnState.OPEN,
        reason=None,
        work_revision=progress.work_revision,
        triggers=list(progress.facts),
        started_at=now,
        expires_at=now + timedelta(seconds=lease_seconds),
        ended_at=None,
        notes=None,
    )
    begun = run.changed(open_turn_id=turn_id, turn_count=shown.number, turns_used=progress.turns_used + 1)
    return begun, Turn(shown, lease_seconds, progress.work_revision, observed_event_id=event_id)


def after_turn(run: Run, turn: Turn, now: datetime, *, work_goes_on: bool, stalled: bool = False) -> Run:
    """The run after a turn. The turn's facts count as handled only if its state is `ended`."""
    progress, state, revision = run.progress, turn.shown.state, turn.shown.work_revision
    run = run.changed(open_turn_id=None)
    if run.closed or state is TurnState.VOIDED:
        return run
    if state is TurnState.ENDED:
        unseen = tuple(fact for fact in progress.facts if fact.work_revision > revision)
        run = run.changed(handled_revision=revision, facts=unseen, failures=0, deferrals=0)
    else:
        run = run.changed(failures=progress.failures + 1)
    if stalled:
        need = Need.STALLED
    elif run.progress.failures >= _FAILURES_TO_ATTENTION:
        need = Need.TURNS_FAILED
    elif progress.turns_used >= run.charter.max_turns:
        need = Need.MAX_TURNS
    elif not run.progress.facts and not work_goes_on:
        need = Need.NO_PROGRESS
    else:
        return run
    return run.changed(need=need, need_since=now)


def can_progress(task: Task) -> bool:
    """Whether this task can move without the coordinator. What it depends on is not considered."""
    if task.state is State.INPUT_REQUIRED:
        return task.status.needs_human
    return task.state.live and not task.status.blocked_by
