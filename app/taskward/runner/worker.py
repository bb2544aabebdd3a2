"""`taskward worker`: claims tasks, and gives each to an attempt."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from taskward.client import AsyncClient
from taskward.client.errors import Fenced, InternalError, RunClosed, TaskwardError, UnexpectedReply
from taskward.runner import log_folders, recovery
from taskward.runner.attempts import Attempt, Recipe
from taskward.runner.leases import beside, cancel
from taskward.runner.processes import now
from taskward.runner.records import Journal
from taskward.runner.shutdown import Shutdown, pause_after
from taskward.wire import Agent, State, Task

_POLL_SECONDS = 60.0
_SIBLING_SECONDS = 1.0
_LAST_LOOK_SECONDS = 2.0

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class Appetite:
    queues: Sequence[str] | None = None
    run_id: str | None = None
    concurrency: int = 1
    once: bool = False


class Worker:
    def __init__(
        self, client: AsyncClient, agent: Agent, recipe: Recipe, appetite: Appetite, shutdown: Shutdown
    ) -> None:
        self._client = client
        self._name = agent.name
        self._recipe = recipe
        self._appetite = appetite
        self._shutdown = shutdown
        self._journal = Journal.open(agent)
        self._in_hand: dict[tuple[str, int], asyncio.Task[None]] = {}
        self._failures = 0
        self._resume_at = 0.0
        self._owes_reports = asyncio.Event()

    async def run(self) -> None:
        log.info("%s is waiting for tasks, as worker %s.", self._name, self._journal.worker_id)
        try:
            await self._shutdown.unless_asked(self._recover())
            async with (
                beside(self._keep_recovering()),
                beside(self._keep_answering()),
                beside(log_folders.keep_pruned()),
            ):
                try:
                    await self._take_tasks()
                except RunClosed:
                    log.info("The run has closed.")
                except TaskwardError:
                    await self._finish()
                    raise
                await self._finish()
                await self._leave()
        finally:
            await cancel(*self._in_hand.values())

    async def _take_tasks(self) -> None:
        while not self._shutdown.asked.is_set():
            if task := await self._shutdown.unless_asked(self._claim()):
                self._begin(task)
                if self._appetite.once:
                    return

    async def _claim(self) -> Task | None:
        # While tasks fail, one at a time is enough to learn when that is over.
        while len(self._in_hand) >= (1 if pause_after(self._failures) else self._appetite.concurrency):
            await asyncio.wait(self._in_hand.values(), return_when=asyncio.FIRST_COMPLETED)
        await asyncio.sleep(max(0, self._resume_at - now()))
        try:
            won = await self._client.claim_tasks(
                queues=self._appetite.queues,
                run_id=self._appetite.run_id,
                worker_id=self._journal.worker_id,
                lease_seconds=self._recipe.lease_seconds,
                wait=_POLL_SECONDS,
                on_lost=self._owes_reports.set,
            )
        except Fenced:
            self._owes_reports.set()
            return None
        except (InternalError, UnexpectedReply) as error:
            log.warning("%s Trying again.", error)
            await asyncio.sleep(5)
            return None
        return won[0] if won else None

    def _begin(self, task: Task) -> None:
        self._in_hand[task.id, task.fence] = asyncio.create_task(self._attend(task))

    async def _attend(self, task: Task) -> None:
        attempt = Attempt(self._client, self._journal, self._recipe, task)
        self._shutdown.cover(attempt.lease)
        try:
            self._count(await attempt.run())
        except (TaskwardError, OSError) as error:
            log.warning("Task %s: could not be reported. %s", task.id, error)
            self._owes_reports.set()
            self._count(State.FAILED)
        finally:
            self._shutdown.uncover(attempt.lease)
            del self._in_hand[task.id, task.fence]

    def _count(self, state: State | None) -> None:
        if state is None:
            return
        self._failures = self._failures + 1 if state is State.FAILED else 0
        self._resume_at = now() + (pause := pause_after(self._failures))
        if pause and not self._shutdown.asked.is_set():
            log.warning("%d tasks in a row have failed. Taking no task for %g s.", self._failures, pause)

    async def _finish(self) -> None:
        while self._in_hand:
            await asyncio.wait(self._in_hand.values())

    async def _leave(self) -> None:
        """A claim that was abandoned may just have won. If the server is away, the next worker looks."""
        with suppress(TimeoutError, TaskwardError):
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                unheard = await recovery.claimed_by(self._client, self._name, self._journal)
            for task in unheard:
                if not self._journal.path_of(task.id, task.fence).exists():
                    self._begin(task)
            await self._finish()
            async with asyncio.timeout(_LAST_LOOK_SECONDS):
                await self._answer_receipts()
            if not self._journal.records():
                self._journal.discard()

    async def _answer_receipts(self) -> None:
        def in_hand(task_id: str) -> bool:
            return any(held == task_id for held, _ in self._in_hand)

        await recovery.answer_receipts(self._client, self._name, self._journal, in_hand)

    async def _keep_answering(self) -> None:
        """For a task whose report failed, or that ended before the reply to its claim could arrive."""
        while True:
            await self._owes_reports.wait()
            self._owes_reports.clear()
            try:
                await self._answer_receipts()
            except (TaskwardError, OSError) as error:
                log.warning("Could not answer its receipts: %s", error)
                await asyncio.sleep(_POLL_SECONDS)
                self._owes_reports.set()

    async def _recover(self) -> bool:
        try:
            await recovery.recover_dead_siblings(self._client, self._name, self._journal)
        except (TaskwardError, OSError) as error:
            log.warning("Could not report for a worker that died: %s", error)
            return False
        return True

    async def _keep_recovering(self) -> None:
        """It looks only at the home, and makes no request unless a sibling has died."""
        while True:
            await asyncio.sleep(_SIBLING_SECONDS)
            if not await self._recover():
                await asyncio.sleep(_POLL_SECONDS)
