"""A worker's main loop: claims tasks, and starts an attempt for each."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from taskward.client import AsyncClient
from taskward.client.errors import (
    AccountWaiting,
    Fenced,
    InternalError,
    NotFound,
    RunClosed,
    TaskwardError,
    UnexpectedReply,
)
from taskward.runner import accounts, log_folders, logs
from taskward.runner.background import cancel, in_background
from taskward.runner.execution.processes import now
from taskward.runner.execution.records import Journal
from taskward.runner.shutdown import Shutdown
from taskward.runner.worker import recovery
from taskward.runner.worker.attempts import Attempt, CommandConfig
from taskward.runner.worker.backoff import Backoff
from taskward.runner.worker.fitness import Fitness
from taskward.runner.worker.reports import Reporter
from taskward.runner.worker.stages import Verdict
from taskward.wire import Agent, State, Task
from taskward.wire.workspaces.names import in_workspace

_POLL_SECONDS = 60.0
_RECOVERY_SECONDS = 1.0
_EXIT_CHECK_SECONDS = 2.0
_FITNESS_SECONDS = 0.5

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class ClaimOptions:
    queues: Sequence[str] | None = None
    run_id: str | None = None
    concurrency: int = 1
    once: bool = False
    fitness: Fitness | None = None


class Worker:
    def __init__(
        self,
        client: AsyncClient,
        agent: Agent,
        config: CommandConfig,
        options: ClaimOptions,
        shutdown: Shutdown,
    ) -> None:
        self._client = client
        self._name = agent.name
        self._config = config
        self._options = options
        self._shutdown = shutdown
        self._journal = Journal.open(agent)
        self._active: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._backoff = Backoff()
        self._resume_at = 0.0
        self._last_failed: str | None = None
        self._reports_due = asyncio.Event()
        self._gave_up_a_claim = False

    async def run(self) -> None:
        where = in_workspace(self._client.workspace)
        log.info("%s is waiting for tasks%s, as worker %s.", self._name, where, self._journal.worker_id)
        try:
            await self._shutdown.unless_requested(self._recover())
            async with (
                in_background(self._keep_recovering()),
                in_background(self._keep_answering()),
                in_background(log_folders.keep_pruned()),
            ):
                try:
                    await self._take_tasks()
                except RunClosed:
                    log.info("The run has closed.")
                except TaskwardError:
                    await self._finish()
                    raise
                await self._finish()
                await self._report_before_exit()
        finally:
            await cancel(*self._active.values())

    async def _take_tasks(self) -> None:
        while not self._shutdown.requested.is_set():
            if task := await self._shutdown.unless_requested(self._claim()):
                self._begin(task)
                if self._options.once:
                    return

    async def _claim(self) -> Task | None:
        while len(self._active) >= (1 if self._backoff.cautious else self._options.concurrency):
            await asyncio.wait(self._active.values(), return_when=asyncio.FIRST_COMPLETED)
        await self._pause()
        await self._until_fit()
        async with in_background(self._ask_for_task()) as claim:
            while not claim.done() and self._resume_at <= now() and not self._fault():
                await asyncio.wait([claim], timeout=_FITNESS_SECONDS)
        if not claim.cancelled():
            return claim.result()
        # The claim may have won a task just before it was cancelled.
        with suppress(InternalError, UnexpectedReply):
            return next(iter(await self._unstarted()), None)
        return None

    async def _pause(self) -> None:
        """Waits out the back-off, or until the last failure is retried. The poll shows that it is alive."""
        if self._last_failed is not None and self._resume_at > now():
            with suppress(TimeoutError, NotFound, InternalError, UnexpectedReply):
                async with asyncio.timeout(self._resume_at - now()):
                    task = await self._client.get_task(self._last_failed)
                    # An automatic retry says nothing about the cause.
                    while task.replaced_by is None or task.retries_left:
                        task = await self._client.get_task(
                            task.id, after_version=task.version, wait=_POLL_SECONDS
                        )
                self._resume_at = 0
        await asyncio.sleep(max(0, self._resume_at - now()))

    def _fault(self) -> str | None:
        fitness = self._options.fitness
        return (
            logs.as_valid_text(fault) if fitness and (fault := fitness.fault(self._journal.folder)) else None
        )

    async def _until_fit(self) -> None:
        """Makes no request meanwhile, so that the server sees that nobody is there, and tells a person."""
        logged = None
        while fault := self._fault():
            if fault != logged:
                log.warning("%s Taking no task until that is mended.", logged := fault)
            await asyncio.sleep(_FITNESS_SECONDS)
        if logged:
            log.info("Taking tasks again.")

    async def _ask_for_task(self) -> Task | None:
        try:
            won = await self._client.claim_tasks(
                queues=self._options.queues,
                run_id=self._options.run_id,
                worker_id=self._journal.worker_id,
                lease_seconds=self._config.lease_seconds,
                wait=_POLL_SECONDS,
                on_lost=self._reports_due.set,
            )
        except asyncio.CancelledError:
            self._gave_up_a_claim = True
            raise
        except AccountWaiting:
            await accounts.until_free(self._client, self._options.run_id)
            return None
        except Fenced:
            self._reports_due.set()
            return None
        except (InternalError, UnexpectedReply) as error:
            log.warning("%s Trying again.", error)
            await asyncio.sleep(5)
            return None
        return won[0] if won else None

    def _begin(self, task: Task) -> None:
        self._active[task.id, task.fence] = asyncio.create_task(self._run_attempt(task))

    async def _run_attempt(self, task: Task) -> None:
        attempt = Attempt(self._client, self._journal, self._config, task)
        self._shutdown.add_lease(attempt.lease)
        failures = self._backoff.failures
        try:
            if fault := self._fault():
                await self._ask_for_repair(task, fault)
            elif await self._lacks_check_for(task):
                await self._ask_for_repair(task, "The run requires a passed check, and it has no --check.")
                # The next task may be of the same run, so it backs off as from a failure.
                self._count(task, State.FAILED, failures, declared=False)
            else:
                state = await attempt.run(lambda: self._shutdown.remove_lease(attempt.lease))
                self._count(task, state, failures, declared=attempt.declared)
        except (TaskwardError, OSError) as error:
            log.warning("Task %s: could not be reported. %s", task.id, error)
            self._reports_due.set()
            self._count(task, State.FAILED, failures, declared=False)
        finally:
            self._shutdown.remove_lease(attempt.lease)
            del self._active[task.id, task.fence]

    async def _lacks_check_for(self, task: Task) -> bool:
        fitness = self._options.fitness
        if task.run_id is None or self._options.run_id or fitness is None or fitness.has_check:
            return False
        with suppress(InternalError, UnexpectedReply):
            return (await self._client.get_run(task.run_id)).require_check
        return False

    async def _ask_for_repair(self, task: Task, fault: str) -> None:
        """For a fault that shows only once a task is won. A claim can't be undone, so it asks a person."""
        question = f"The worker {self._journal.worker_id} can't start. {fault} Answer once that is mended."
        verdict = Verdict(State.INPUT_REQUIRED, question, needs_human=True)
        if await Reporter(self._client, task).report(verdict) is None:
            self._reports_due.set()

    def _count(self, task: Task, state: State | None, failures_at_start: int, *, declared: bool) -> None:
        if state is None:
            return
        if state is not State.FAILED:
            self._backoff, self._resume_at = Backoff(), 0
            return
        pause = self._backoff.after_failure(failures_at_start, declared=declared)
        self._resume_at, self._last_failed = now() + pause, task.id
        if pause and not self._shutdown.requested.is_set():
            log.warning(
                "%d tasks in a row have failed. Taking no task for %g s, unless this one is retried.",
                self._backoff.failures,
                pause,
            )

    async def _finish(self) -> None:
        while self._active:
            await asyncio.wait(self._active.values())

    async def _report_before_exit(self) -> None:
        """Handles a task that a cancelled claim won. If the server is down, the next worker will."""
        with suppress(TimeoutError, TaskwardError):
            async with asyncio.timeout(_EXIT_CHECK_SECONDS):
                unstarted = await self._unstarted()
            for task in unstarted:
                self._begin(task)
            await self._finish()
            async with asyncio.timeout(_EXIT_CHECK_SECONDS):
                await self._answer_receipts()
            # A claim that it gave up may still arrive, and win. The next worker then answers by this journal.
            if not (self._journal.records() or self._gave_up_a_claim):
                self._journal.discard()

    async def _unstarted(self) -> list[Task]:
        # Noted first, because an attempt may end while the list is on its way.
        begun = set(self._active)
        return [
            task
            for task in await recovery.claimed_by(self._client, self._name, self._journal)
            if (task.id, task.fence) not in begun and not self._journal.path_of(task.id, task.fence).exists()
        ]

    async def _answer_receipts(self) -> None:
        def is_active(task_id: str) -> bool:
            return any(held == task_id for held, _ in self._active)

        await recovery.answer_receipts(self._client, self._name, self._journal, is_active)

    async def _keep_answering(self) -> None:
        """Answers receipts of tasks whose report failed, or that ended before their claim's reply came."""
        while True:
            await self._reports_due.wait()
            self._reports_due.clear()
            try:
                await self._answer_receipts()
            except (TaskwardError, OSError) as error:
                log.warning("Could not answer its receipts: %s", error)
                await asyncio.sleep(_POLL_SECONDS)
                self._reports_due.set()

    async def _recover(self) -> bool:
        try:
            await recovery.recover_dead_workers(self._client, self._name, self._journal, self._options.run_id)
        except (TaskwardError, OSError) as error:
            log.warning("Could not report for a worker that died: %s", error)
            return False
        return True

    async def _keep_recovering(self) -> None:
        """Checks the home for dead workers, and makes no request unless it finds one."""
        while True:
            await asyncio.sleep(_RECOVERY_SECONDS)
            if not await self._recover():
                await asyncio.sleep(_POLL_SECONDS)
