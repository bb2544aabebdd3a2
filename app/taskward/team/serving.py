"""Serves one run, from the start of its runners to its close or its stop."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import msgspec

from taskward.client import AsyncClient
from taskward.client.errors import RunClosed, TaskwardError
from taskward.git.repository import GitError
from taskward.runner.background import in_background
from taskward.runner.execution.processes import now
from taskward.runner.landing import branches, tidying
from taskward.runner.landing.run_folder import RunFolder
from taskward.runner.shutdown import Shutdown
from taskward.team import budgets, delivery, notices, watching
from taskward.team.display import Display, Result
from taskward.team.processes.crew import Crew
from taskward.team.project import Project
from taskward.team.reporting import gathering
from taskward.team.run_files import RunFiles
from taskward.team.status import Patience
from taskward.wire import Outcome, Run, RunState
from taskward.wire.text.wording import count, short_id

_STOP_SECONDS = 10
# How long a run must stand still before it counts as waiting, if something may yet move it.
_SETTLE_SECONDS = 5


@dataclass
class Serving:
    client: AsyncClient
    project: Project
    run: Run
    files: RunFiles
    display: Display
    shutdown: Shutdown
    _said: set[str] = field(default_factory=set)
    _work_is_done: bool = False
    _waits_for_person: bool = False

    async def serve(
        self, guidance: dict[str, str], watchdog_lock: int, *, wait: bool, standing: bool
    ) -> Result:
        """Without `wait`, it stops the run as soon as only a person can move it."""
        crew = Crew(self.client, self.files, self.display.say)
        async with crew.on_watch(watchdog_lock):
            try:
                await self.shutdown.unless_requested(self._work(crew, guidance, wait))
            finally:
                self.display.hide(self.run.id)
            needs_person = not self.shutdown.requested.is_set()
            # The next standing `up` would resume a stopped run, and so decide in the person's place.
            left_waiting = standing and self._waits_for_person and self.run.state is RunState.ACTIVE
            told = self.run.state is RunState.CLOSED or left_waiting or await self._stop()
            await crew.send_home()
        if self.run.state is RunState.CLOSED:
            return await self.finish()
        remarks = await self._after_stop(told)
        if left_waiting:
            return Result(self.run, remarks=remarks, left_waiting=True)
        return Result(self.run, needs_person=needs_person, remarks=remarks, work_is_done=self._work_is_done)

    async def finish(self) -> Result:
        """All that follows a run's close. It is safe to repeat after a crash."""
        await self._withdraw_notices()
        remarks = await self._follow() + await self._tidy()
        if self.project.repository is None:
            remarks.append(f"The tasks' files are in {self.files.path / 'chains'}")
        report = await gathering.report(self.client, self.run, self.project.repository)
        self.files.report.write_text(report, encoding="utf-8")
        if self.run.outcome is Outcome.DELIVERED and (
            said := await delivery.deliver(self.project, self.run, self.files)
        ):
            remarks.append(said)
        self.files.finished_mark.touch()
        git, landed = self.project.repository, self.run.repository
        on_branch = bool(git and landed and git.branch_head(landed.branch) == landed.head)
        return Result(self.run, report, remarks=remarks, branch_is_at_head=on_branch)

    async def _withdraw_notices(self) -> None:
        with suppress(TaskwardError):
            await notices.withdraw(self.client, self.run)

    async def _work(self, crew: Crew, guidance: dict[str, str], wait: bool) -> None:
        await self._withdraw_notices()
        self._tell(await self._follow())
        team = self.project.team
        members = [name for name in team.members if team.identity(name) in self.run.members]
        await crew.start_runners(self.project, members, guidance)
        endings = asyncio.Event()
        async with in_background(self._keep_tidy(endings)):
            await self._watch(endings, wait)

    async def _watch(self, endings: asyncio.Event, wait: bool) -> None:
        ended, still_since, patience = None, None, Patience()
        async with aclosing(watching.statuses(self.client, self.run.id)) as statuses:
            async for seen in statuses:
                status = patience.applied_to(seen, now())
                before, self.run = self.run, status.run
                self._work_is_done = budgets.work_is_done(status.tasks)
                if self.run.repository != before.repository:
                    self._tell(await self._follow())
                # A folder is free once its task has ended and its stop is confirmed.
                counts = sum(not task.state.live for task in status.tasks), len(status.open_receipts)
                if counts != ended:
                    ended = counts
                    endings.set()
                still_since = (still_since or now()) if status.only_a_person_can_move else None
                settle = _SETTLE_SECONDS if status.may_move_by_itself_soon else _SETTLE_SECONDS / 10
                waiting = still_since is not None and now() - still_since >= settle
                self._waits_for_person = waiting
                await self.display.show(status, waiting=waiting)
                if self.run.state is RunState.CLOSED or (waiting and not wait):
                    return

    async def _keep_tidy(self, endings: asyncio.Event) -> None:
        while await endings.wait():
            endings.clear()
            self._tell(await self._tidy())

    async def _stop(self) -> bool:
        """Says whether the server was told."""
        self.display.say(f"Stopping run {short_id(self.run.id)}, and waiting until its agents have stopped.")
        if self.run.state is RunState.ACTIVE:
            self.files.stopped_mark.touch()
        with suppress(TimeoutError, TaskwardError):
            async with asyncio.timeout(_STOP_SECONDS):
                try:
                    self.run = await self.client.stop_run(self.run.id)
                except RunClosed:
                    self.run = await self.client.get_run(self.run.id)
            return True
        return False

    async def _after_stop(self, told: bool) -> list[str]:
        if not told:
            return [
                "The server could not be told of the stop. The agents were stopped, and their files are kept."
            ]
        remarks = await self._follow()
        with suppress(TimeoutError, TaskwardError):
            async with asyncio.timeout(_STOP_SECONDS):
                # The agents' last calls were reported as they stopped.
                self.run = msgspec.structs.replace(
                    self.run, usage=(await self.client.get_run(self.run.id)).usage
                )
                unconfirmed = [
                    each async for each in self.client.list_receipts(run_id=self.run.id, open=True)
                ]
            if unconfirmed:
                remarks.append(f"Not confirmed: {count(len(unconfirmed), 'stop')}. See `taskward inbox`.")
            remarks += await self._tidy()
        return remarks

    async def _follow(self) -> list[str]:
        if self.project.repository is None:
            return []
        try:
            left_alone = await asyncio.to_thread(branches.follow, self.project.repository, self.run)
        except GitError as error:
            left_alone = f"The branch could not be brought to the run's head. {error}"
        return [left_alone] if left_alone else []

    async def _tidy(self) -> list[str]:
        try:
            leftovers = await tidying.tidy(RunFolder.open(self.files.path), self.client, self.run)
        except (GitError, OSError, TaskwardError) as error:
            return [f"The run's folders could not be tidied, and stay in {self.files.path}. {error}"]
        return [
            tidying.unsaved_work(short_id(each.task_id or ""), each.folder, each.kept_because or "")
            for each in leftovers
            if each.unsaved
        ]

    def _tell(self, remarks: list[str]) -> None:
        for remark in remarks:
            if remark not in self._said:
                self._said.add(remark)
                self.display.say(remark)
