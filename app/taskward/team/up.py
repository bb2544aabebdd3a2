"""`taskward up` for one run: a new one, a follow-up, or one that was stopped."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field

import msgspec

from taskward.client import AsyncClient
from taskward.client.errors import OverBudget
from taskward.home import Home
from taskward.reports import costs
from taskward.runner import file_locks
from taskward.runner.landing import branches
from taskward.runner.landing.run_folder import Rules, RunFolder
from taskward.runner.shutdown import Shutdown
from taskward.team import budgets, enrolment, preflight, starting_points
from taskward.team.display import Display, Result
from taskward.team.errors import TeamError
from taskward.team.file.schema import FILE_NAME
from taskward.team.project import Project
from taskward.team.reporting import gathering
from taskward.team.run_files import Notes, RunFiles
from taskward.team.serving import Serving
from taskward.team.starting_points import StartingPoint
from taskward.traces.settings import TraceSettings
from taskward.wire import CoordinatorStatus, Run, RunState, State
from taskward.wire.text.follow_ups import follow_up_goal
from taskward.wire.text.readable import ends
from taskward.wire.text.wording import short_id
from taskward.wire.workspaces.names import in_workspace

_EARLIER_REPORT = "The report of the run that this one follows up"
_LONGEST_EARLIER_REPORT = 30_000
_UNTRACED = (
    "This run has no trace, since its server had traces off when it began. For the next run, restart the "
    "server with the same OTEL_ variables. `taskward down` stops one that `up` started."
)
_STUCK = ("turns_failed", "max_turns", "no_progress", "coordinator_stalled")


@dataclass(frozen=True)
class Options:
    start: str | None = None
    branch: str | None = None
    wait: bool = True
    budget: float | None = None
    # It has no goal, and serves each run that is started for the team.
    standing: bool = False


@dataclass(frozen=True)
class _Ready:
    """The preflight has passed."""

    point: StartingPoint | None
    guidance: dict[str, str]


@dataclass(frozen=True)
class Up:
    """Each form returns None if a signal came before it had a run in hand."""

    project: Project
    # The server may still be starting.
    connect: Callable[[], Awaitable[AsyncClient]]
    display: Display
    shutdown: Shutdown
    options: Options
    last_trial: preflight.LastTrial = field(default_factory=preflight.LastTrial)

    @property
    def budget(self) -> float | None:
        """For a new run."""
        return self.options.budget or self.project.team.budget

    async def start(self, goal: str) -> Result | None:
        starting_points.check_goal(goal)
        point = starting_points.fresh(self.project, self.options.start, self.options.branch)
        return await self._begin(goal, point, Notes(self.project.team.name))

    async def follow_up(self, earlier: Run, feedback: str) -> Result | None:
        starting_points.check_goal(feedback)
        starting_points.check_goal(follow_up_goal(feedback, earlier))
        client, short = await self.connect(), short_id(earlier.id)
        self._check_team_of(earlier)
        if earlier.state is not RunState.CLOSED:
            raise TeamError(
                f'Run {short} is still open. Send your feedback with `taskward run message {short} "..."`, '
                f"and if no `up` serves it, go on with `taskward up --run {short}`."
            )
        options = self.options
        point = await starting_points.after(client, self.project, earlier, options.start, options.branch)
        return await self._begin(feedback, point, await self._notes_after(earlier), follows=earlier.id)

    async def go_on(self, run: Run) -> Result | None:
        """Takes a run that exists: one that was started elsewhere, or stopped, or left by a crash."""
        self._check_team_of(run)
        client, files, standing = await self.connect(), RunFiles.of(run.id), self.options.standing
        if run.state is RunState.CLOSED and files.notes() is None:
            return Result(run, await gathering.report(client, run, self.project.repository))
        async with AsyncExitStack() as stack:
            async with self._taking_turns():
                await stack.enter_async_context(files.served())
            # The watchdog of an `up` that was killed may be about to stop the run.
            watchdog_lock = await stack.enter_async_context(file_locks.holding(files.watchdog_lock))
            run = await client.get_run(run.id)
            if run.state is RunState.CLOSED:
                await enrolment.check_same_repository(client, self.project)
                return await Serving(client, self.project, run, files, self.display, self.shutdown).finish()
            self._check_agents_of(run)
            await enrolment.check_same_repository(client, self.project)
            run = await self._stop_what_was_left(client, run, files)
            if not standing:
                await self._check_budget_of(client, run)
            elif files.notes() is None:
                run = await self._with_todays_budget(client, run)
            point, notes = await self._start_of(run, files)
            if (ready := await self.shutdown.unless_requested(self.prepare(point, run))) is None:
                return None
            notes = msgspec.structs.replace(notes, standing=standing)
            return await self._serve(run, ready, notes, watchdog_lock, resumes=not standing)

    async def prepare(self, point: StartingPoint | None, run: Run | None = None) -> _Ready:
        """The preflight, while the server starts and hears of the team. The first to fail ends the other."""

        async def enrol() -> None:
            # The option of an `up` with a goal is for its own run alone.
            budget = self.options.budget if self.options.standing else None
            await enrolment.enrol(await self.connect(), self.project, budget)

        for remark in point.remarks if point else []:
            self.display.say(remark)
        commit = point.commit if point else None
        try:
            async with asyncio.TaskGroup() as group:
                checked = group.create_task(
                    preflight.check(self.project, self._rules(run), commit, self.display.say, self.last_trial)
                )
                group.create_task(enrol())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        return _Ready(point, checked.result())

    async def _begin(
        self, goal: str, point: StartingPoint | None, notes: Notes, follows: str | None = None
    ) -> Result | None:
        if (ready := await self.shutdown.unless_requested(self.prepare(point))) is None:
            return None
        client, team = await self.connect(), self.project.team
        # With the branch known, the server can refuse it before there is a run.
        named = point and point.branch and {"branch": point.branch, "base": point.commit, "check": team.check}
        async with AsyncExitStack() as stack:
            async with self._taking_turns():
                run = await client.start_run(
                    goal, team=team.name, repository=named or None, follows=follows, budget_usd=self.budget
                )
                await stack.enter_async_context((files := RunFiles.of(run.id)).served())
            watchdog_lock = await stack.enter_async_context(file_locks.holding(files.watchdog_lock))
            return await self._serve(run, ready, notes, watchdog_lock, resumes=False)

    async def _serve(
        self, run: Run, ready: _Ready, notes: Notes, watchdog_lock: int, *, resumes: bool
    ) -> Result:
        client, project, files, point = await self.connect(), self.project, RunFiles.of(run.id), ready.point
        RunFolder.create(files.path, project.root, project.repository, self._rules(run))
        # A standing `up` also goes on with runs unasked, which says nothing of a login.
        if not notes.standing or files.notes() is None:
            await enrolment.retry_refused_accounts(client, project, self.display.say)
        files.save(notes)
        if run.traceparent is None and TraceSettings.load():
            self.display.say(_UNTRACED)
        if point and run.repository is None:
            branch = point.branch or f"taskward/{short_id(run.id)}"
            run = await client.set_repository(
                run.id, branch=branch, base=point.commit, check=project.team.check
            )
        if resumes and self.options.budget:
            run = await client.set_budget(run.id, self.options.budget)
        stuck = run.attention_reason in _STUCK
        if (run.state is RunState.PAUSED and (resumes or files.stopped_mark.exists())) or (stuck and resumes):
            # A late report may have reached the budget. The run is then served as one that it has stopped.
            with suppress(OverBudget):
                run = await client.resume_run(run.id)
        files.stopped_mark.unlink(missing_ok=True)
        where = f", on {run.repository.branch}, from {point.source}" if run.repository and point else ""
        scheduled = f", of the schedule {run.schedule}," if run.schedule else ""
        self.display.say(
            f"Run {short_id(run.id)}{scheduled} is under way{in_workspace(client.workspace)}{where}."
        )
        self.display.say(budgets.at_start(run, None if self.options.budget else project.team.budget))
        for remark in [] if notes.standing else budgets.unknown_costs(project):
            self.display.say(remark)
        guidance = ready.guidance | ({_EARLIER_REPORT: notes.earlier_report} if notes.earlier_report else {})
        serving = Serving(client, project, run, files, self.display, self.shutdown)
        return await serving.serve(
            guidance, watchdog_lock, wait=self.options.wait, standing=self.options.standing
        )

    @asynccontextmanager
    async def _taking_turns(self) -> AsyncIterator[None]:
        """Keeps a standing `up` from taking a run between its start and its starter's lock on it."""
        async with file_locks.holding(Home.locate().records() / "teams" / f"{self.project.team.name}.lock"):
            yield

    async def _stop_what_was_left(self, client: AsyncClient, run: Run, files: RunFiles) -> Run:
        """After a crash, a stop replaces the attempts that were cut short, before they count as failed."""
        if files.notes() is None:
            return run
        working = [task async for task in client.list_tasks(run_id=run.id, state=State.WORKING) if task.lease]
        if not working and run.coordinator_status is not CoordinatorStatus.RUNNING:
            return run
        if run.state is RunState.ACTIVE:
            files.stopped_mark.touch()
        return await client.stop_run(run.id)

    async def _check_budget_of(self, client: AsyncClient, run: Run) -> None:
        budget = self.options.budget or run.budget_usd
        if budget is not None and budget <= costs.spent(run):
            tasks = [task async for task in client.list_tasks(run_id=run.id)]
            raise TeamError(budgets.refusal_to_go_on(run, self.options.budget, tasks))

    async def _with_todays_budget(self, client: AsyncClient, run: Run) -> Run:
        """A run that was started elsewhere got the budget of the last enrolment, which may be outdated."""
        if self.budget in (None, run.budget_usd) or run.turn_count:
            return run
        if run.budget_usd not in (None, (await client.get_team(self.project.team.name)).budget_usd):
            return run
        assert self.budget
        return await client.set_budget(run.id, self.budget)

    async def _start_of(self, run: Run, files: RunFiles) -> tuple[StartingPoint | None, Notes]:
        """A follow-up that was started elsewhere begins as it would under `--continue`."""
        client, notes = await self.connect(), files.notes()
        if run.follows is None or run.turn_count:
            return self._point_of(run, files), notes or Notes(self.project.team.name)
        earlier = await client.get_run(run.follows)
        if run.repository:
            point = self._point_of(run, files)
        else:
            # The `--from` of a standing `up` is for new goals. Here it would drop the earlier run's work.
            start = None if self.options.standing else self.options.start
            point = await starting_points.after(client, self.project, earlier, start, None)
        return point, notes or await self._notes_after(earlier)

    async def _notes_after(self, earlier: Run) -> Notes:
        report = await gathering.report(await self.connect(), earlier, self.project.repository)
        return Notes(self.project.team.name, earlier_report=ends(report, _LONGEST_EARLIER_REPORT))

    def _point_of(self, run: Run, files: RunFiles) -> StartingPoint | None:
        repository = self.project.repository
        if run.repository is None or repository is None:
            return starting_points.fresh(self.project, self.options.start, None)
        if files.notes() is None and not repository.commit_at(branches.run_ref(run.id)):
            # Whoever started the run chose this name, and it must not be one of the user's branches.
            repository.check_new_branch(run.repository.branch)
        head = repository.resolve(run.repository.head)
        point = StartingPoint(head, head[:10], run.repository.branch)
        if run.repository.check not in (None, self.project.team.check):
            point.remarks.append(
                f"The run keeps the check that it began with, `{run.repository.check}`. "
                f"The one in {FILE_NAME} is for new runs."
            )
        return point

    def _rules(self, run: Run | None) -> Rules:
        """The server takes a landing only with the check that its run began with."""
        check = run.repository.check if run and run.repository else None
        return msgspec.structs.replace(self.project.rules, check=check or self.project.team.check)

    def _check_team_of(self, run: Run) -> None:
        if run.team != self.project.team.name:
            whose = (
                f"team {run.team}. Run `up` in that team's folder"
                if run.team
                else "no team. See `taskward coordinate`"
            )
            raise TeamError(
                f"This is team {self.project.team.name}, and run {short_id(run.id)} belongs to {whose}."
            )

    def _check_agents_of(self, run: Run) -> None:
        team = self.project.team
        missing = set(run.members) - set(map(team.identity, team.members))
        missing |= {run.coordinator} - {team.identity(team.coordinator.name)}
        if missing:
            names = ", ".join(sorted(name.removeprefix(f"{team.name}.") for name in missing))
            raise TeamError(
                f"Run {short_id(run.id)} needs {names}, which {FILE_NAME} no longer has. Put that back."
            )
