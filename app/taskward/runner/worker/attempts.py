"""One claimed task, from its claim to its report: runs its stages while it holds the lease."""

import asyncio
import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from taskward.client import AsyncClient
from taskward.client.endpoint import OUTAGE
from taskward.client.errors import (
    ApiError,
    NotFound,
    TaskwardError,
)
from taskward.runner import guard, log_folders, logs
from taskward.runner.background import in_background
from taskward.runner.execution.endings import Cause, Ending
from taskward.runner.execution.records import Journal
from taskward.runner.leases import Lease
from taskward.runner.sandbox.rules import Sandbox
from taskward.runner.spending.ledger import Payer
from taskward.runner.spending.metering import Metering
from taskward.runner.traces import Tracer
from taskward.runner.transcripts.recording import Transcript, recording
from taskward.runner.worker import outcomes, prompts, recovery
from taskward.runner.worker.reports import NOT_OURS, Reporter
from taskward.runner.worker.stages import Stage, StageContext, Verdict, run_stages
from taskward.wire import ReceiptState, State, Task
from taskward.wire.traces.spans import Attributes
from taskward.wire.traces.traceparent import Traceparent
from taskward.wire.workspaces.names import workspace_of

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class CommandConfig:
    """What a worker runs for each task. `timeout` applies to each command separately."""

    stages: Sequence[Stage]
    environment: Mapping[str, str] = field(repr=False)
    lease_seconds: float
    timeout: float | None = None
    sandbox: Sandbox = field(default_factory=Sandbox)
    # How many commands may spend a run's budget at once. None if this runner does not know the team.
    shares: int | None = None
    traces: "Exporter | None" = None


class Attempt:
    def __init__(self, client: AsyncClient, journal: Journal, config: CommandConfig, task: Task) -> None:
        self._client = client
        self._config = config
        self._task = task
        self._record = journal.path_of(task.id, task.fence)
        self._shelf = recovery.shelf_of(journal)
        self._metering: Metering | None = None
        self._ending = Ending(Cause.NOT_STARTED)
        self._taken: Task | None = None
        self._context: StageContext | None = None
        self.declared = False
        self.lease = Lease(config.lease_seconds, lambda: client.heartbeat(task.id, task.fence))

    async def run(self, on_reported: Callable[[], None] = lambda: None) -> State | None:
        """Returns the state that it gave the task, or None if the task was taken away.

        `on_reported` is called once the server knows all, and only the work's files are left to see to.
        """
        log.info("Task %s: started. %s", self._task.id, self._task.subject or "")
        state = None
        try:
            async with (
                recording(self._client, self._task) as transcript,
                in_background(self._watch()) as watcher,
            ):
                async with self.lease.kept():
                    state = await self._work_and_report(transcript)
                if state is None:
                    await self._answer_receipt(watcher)
                    if self._metering:
                        await self._metering.report(within=1)
            on_reported()
            if self._ending.confirmed:
                self._record.unlink(missing_ok=True)
        finally:
            if self._context:
                self._context.final_state = state
                await self._context.afterwards.aclose()
        return state

    async def _watch(self) -> None:
        task = self._task
        try:
            while task.state is State.WORKING and task.fence == self._task.fence:
                task = await self._next_version(task)
        except TaskwardError as error:
            return self.lease.stop(str(error))
        self._taken = task
        self.lease.stop(f"The task is {task.state}.")
        if task.handoff_id:
            with suppress(TaskwardError):
                await self._client.report_stop(task.handoff_id, ReceiptState.YIELDING, self._task.fence)
        return None

    async def _next_version(self, task: Task) -> Task:
        try:
            return await self._client.get_task(task.id, after_version=task.version, wait=30)
        except TaskwardError as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            await asyncio.sleep(1)
            return task

    async def _work_and_report(self, transcript: Transcript) -> State | None:
        with ExitStack() as until_reported:
            verdict = await self._work(until_reported, transcript)
            if self._metering:
                await self._metering.report()
                # If the server has stopped the task for its cost, it refuses this, and opens a receipt.
                if (deferral := self._metering.deferral) and verdict.state is State.FAILED:
                    verdict = Verdict(State.CANCELED, f"Deferred. {deferral.text}", deferral=deferral)
            self.declared = verdict.declared
            if verdict.reported:
                return verdict.state
            # Report only after a confirmed stop, because ending the task lets a retry start at once.
            if self._taken or not self._ending.confirmed:
                return None
            return await Reporter(self._client, self._task).report(verdict)

    async def _work(self, stack: ExitStack, transcript: Transcript) -> Verdict:
        try:
            log_folder = stack.enter_context(log_folders.in_use("tasks", self._task.id, self._task.fence))
            # Not in the home: an agent's sandbox often allows only the temporary and working folders.
            with tempfile.TemporaryDirectory(prefix="taskward-", ignore_cleanup_errors=True) as scratch:
                context = self._context = await self._prepare(log_folder, Path(scratch) / "outcome.json")
                context.transcript = transcript
                context.sandbox = self._config.sandbox.for_attempt(Path(scratch), log_folder)
                await self._meter(context)
                try:
                    return await run_stages(self._config.stages, context)
                finally:
                    self._ending = context.ending
        except (OSError, TaskwardError) as error:
            return Verdict(State.FAILED, f"The worker could not run the task: {error}")

    async def _meter(self, context: StageContext) -> None:
        payer, note = Payer(self._task.id, self._task.run_id, self._task.fence), context.transcript.note
        metering = Metering(self._client, self._shelf, payer, self.lease, self._config.shares, note)
        self._metering = context.metering = await context.afterwards.enter_async_context(metering.running())
        context.environment |= metering.environment
        context.holds.append(metering.lock)
        context.sandbox = context.sandbox.opening(metering.folder)

    async def _prepare(self, log_folder: Path, outcome_file: Path) -> StageContext:
        task = self._task
        briefing = await prompts.gather(self._client, task)
        (log_folder / "task.json").write_bytes(prompts.as_json(task, briefing))
        environment = {
            **self._config.environment,
            "TASKWARD_TOKEN": (await self._client.issue_task_token(task.id, task.fence)).token,
            "TASKWARD_TASK_ID": task.id,
            "TASKWARD_CHAIN_ID": task.chain_id,
            "TASKWARD_FENCE": str(task.fence),
            "TASKWARD_TASK_FILE": str(log_folder / "task.json"),
            outcomes.VARIABLE: str(outcome_file),
            OUTAGE: f"{self._config.lease_seconds:g}",
            **({"TASKWARD_RUN_ID": task.run_id} if task.run_id else {}),
        }
        files, timeout = (self._record, log_folder, outcome_file), self._config.timeout
        context = StageContext(self._client, task, briefing, self.lease, *files, timeout, environment)
        environment[guard.DENIALS] = str(context.denials_file)
        about: Attributes = {"taskward.task.id": task.id, "taskward.agent": task.assignee}
        context.tracer = Tracer(
            self._config.traces, Traceparent.parse(task.traceparent), about, workspace_of(self._client.token)
        )
        return context

    async def _answer_receipt(self, watcher: asyncio.Task[None]) -> None:
        """Answers the task's receipt. After an unconfirmed stop, the lapse of the lease will open one."""
        if not self._ending.confirmed:
            said = logs.as_valid_text(self._ending.sentence("The command"))
            log.warning("Task %s: %s", self._task.id, said)
            with suppress(*NOT_OURS):
                await self._client.note(self._task.id, said, fence=self._task.fence)
        # Let the watcher report `yielding` first, but don't wait long if its connection is dead.
        await asyncio.wait([watcher], timeout=1 if self._ending.confirmed else None)
        with suppress(NotFound):
            task = self._taken or await self._client.get_task(self._task.id)
            if task.handoff_id:
                await recovery.report_stop(self._client, task.handoff_id, self._task.fence, self._ending)
            else:
                log.info("Task %s: given up, since it is %s.", task.id, task.state)
