"""`taskward up` with no goal: serves each run that is started for the team."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from taskward.client import AsyncClient
from taskward.client.errors import CursorExpired, InternalError, NotFound, TaskwardError, UnexpectedReply
from taskward.git.repository import GitError
from taskward.home import own_workspace
from taskward.runner import file_locks, logs
from taskward.runner.background import cancel
from taskward.team import budgets, enrolment, notices, starting_points
from taskward.team.errors import Served, TeamError
from taskward.team.project import Project
from taskward.team.run_files import RunFiles
from taskward.team.up import Up
from taskward.wire import Run, RunState
from taskward.wire.text.wording import short_id
from taskward.wire.workspaces.names import in_workspace

# An `up` that dies leaves its run with no event, so the runs are also read this often.
_QUIET_SECONDS = 5
_SHORTEST_SECONDS = 0.2


@dataclass
class Standing:
    up: Up
    # Each run gets the team file as it then is, so that mending it needs no restart.
    read_project: Callable[[], Project]
    _serving: dict[str, asyncio.Task[None]] = field(default_factory=dict)

    async def run(self) -> None:
        """Returns after a signal, once its runs are stopped."""
        up = self.up
        point = starting_points.fresh(up.project, up.options.start, None)
        if await up.shutdown.unless_requested(up.prepare(point)) is None:
            return
        name = up.project.team.name
        up.display.say(
            f"Standing by for runs of team {name}{in_workspace(own_workspace())}. "
            f'Start one with `taskward run start --team {name} "GOAL"`.'
        )
        for remark in (budgets.of_standing_team(up.budget), *budgets.unknown_costs(up.project)):
            up.display.say(remark)
        try:
            await up.shutdown.unless_requested(self._keep_taking(await up.connect()))
            await asyncio.gather(*self._serving.values())
        finally:
            await cancel(*self._serving.values())

    async def _keep_taking(self, client: AsyncClient) -> None:
        name = self.up.project.team.name
        await enrolment.retry_refused_accounts(client, self.up.project, self.up.display.say)
        # A run may have closed just as the last `up` died, so at first any run of this home may have.
        were_open = {files.run_id for files in RunFiles.all()}
        while True:
            with suppress(CursorExpired, InternalError, UnexpectedReply):
                cursor = await client.event_cursor()
                # Before the runs are read, so that none is judged by how it stood while it was served.
                for run_id in [run_id for run_id, serving in self._serving.items() if serving.done()]:
                    self._serving.pop(run_id).result()
                open_runs = client.list_runs(
                    team=name, state=[RunState.ACTIVE, RunState.PAUSED], standing_by=True
                )
                are_open = {run.id: run async for run in open_runs}
                for run in reversed(are_open.values()):
                    self._consider(client, run)
                for run_id in were_open - are_open.keys():
                    await self._finish(client, RunFiles.of(run_id))
                were_open = set(are_open)
                async for _ in client.list_events(cursor, wait=_QUIET_SECONDS):
                    pass
            await asyncio.sleep(_SHORTEST_SECONDS)

    async def _finish(self, client: AsyncClient, files: RunFiles) -> None:
        """A run that closed while no `up` served it still lacks its report and its on_delivery."""
        notes, name = files.notes(), self.up.project.team.name
        if notes and notes.team == name and notes.standing and not files.finished_mark.exists():
            with suppress(NotFound):
                self._consider(client, await client.get_run(files.run_id))

    def _consider(self, client: AsyncClient, run: Run) -> None:
        if run.id in self._serving:
            return
        files = RunFiles.of(run.id)
        notes = files.notes()
        ours_to_resume = notes is not None and notes.standing and files.stopped_mark.exists()
        taken_elsewhere = notes is None and run.turn_count > 0 and not files.path.exists()
        if (run.state is RunState.PAUSED and not ours_to_resume) or taken_elsewhere:
            return
        if not (files.is_served or file_locks.is_held(files.watchdog_lock)):
            self._serving[run.id] = asyncio.create_task(self._serve(client, run))

    async def _serve(self, client: AsyncClient, run: Run) -> None:
        try:
            up = replace(self.up, project=self.read_project())
            if result := await up.go_on(run):
                up.display.conclude(result)
        except Served:
            pass
        except (TeamError, GitError, TaskwardError, OSError) as error:
            await self._set_aside(client, run, error)

    async def _set_aside(self, client: AsyncClient, run: Run, error: Exception) -> None:
        """Pauses the run, and writes to whoever started it, who may be far from this terminal."""
        short = short_id(run.id)
        log = error.log if isinstance(error, TeamError) else ""
        advice = f"The run is paused. Once that is mended, go on with `taskward run resume {short}`."
        self.up.display.say("\n".join(filter(None, [f"Run {short} cannot start. {error} {advice}", log])))
        with suppress(OSError):
            RunFiles.of(run.id).stopped_mark.unlink()
        with suppress(TaskwardError):
            await client.pause_run(run.id)
            body = logs.as_valid_text(f"{error} {advice}\n\n{log}".strip())
            await notices.withdraw(client, run)
            await notices.post(client, run, notices.CANNOT_START, body)
