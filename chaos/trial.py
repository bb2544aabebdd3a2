"""One trial from start to verdict: one seed, on one database."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from chaos import faults, settling
from chaos.api import Unexpected
from chaos.checker import Verdict, check, lacking
from chaos.history import History
from chaos.plan import Plan, TaskPlan
from chaos.stage import Stage
from chaos.workloads import (
    dependencies,
    handoffs,
    large,
    leases,
    locks,
    neighbours,
    readers,
    runs,
    schedules,
    spending,
    tasks,
)

# On a busy machine a strict trial goes on, up to this many times its seconds, until it has done enough.
_MOST_OVERTIME = 5
_SERVING = (readers, tasks, dependencies, handoffs, runs)
_WORKING = (tasks, large, dependencies, handoffs, locks, leases, spending, schedules)


@dataclass(frozen=True)
class Trial:
    plan: Plan
    verdict: Verdict
    seconds: float
    folder: Path

    @property
    def passed(self) -> bool:
        """A trial that removes a guard passes if the checker finds that guard's rule broken."""
        guard = self.plan.without
        return guard.rule in self.verdict.broken if guard else self.verdict.passed

    def filed(self, history: object) -> "Trial":
        """Removes the trial's folder, or if it is to be kept, adds the history."""
        if self.passed and not self.plan.keep:
            shutil.rmtree(self.folder, ignore_errors=True)
        else:
            (self.folder / "history.json").write_bytes(msgspec.json.encode(history, enc_hook=dict))
        return self


async def run(plan: TaskPlan, on_calm: Callable[[], object]) -> Trial:
    """Runs a trial. If it fails, its folder is kept, with the logs, the commands' files and the history."""
    began = time.monotonic()
    stage = Stage(plan, Path(tempfile.mkdtemp(prefix="taskward-chaos-")))
    try:
        async with stage.set_up():
            history = await _play(stage, on_calm)
    except Exception as error:
        error.add_note(f"That was {plan}. The evidence is in {stage.folder}")
        raise
    # In a thread, since another trial's proxies may share this loop.
    verdict = await asyncio.to_thread(check, history, strict=plan.strict, database=plan.database)
    stage.note("the history is judged")
    return Trial(plan, verdict, time.monotonic() - began, stage.folder).filed(history)


async def _play(stage: Stage, on_calm: Callable[[], object]) -> History:
    plan = stage.plan
    async with asyncio.TaskGroup() as group:

        def start(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
            return group.create_task(_noting_refusals(stage, work), name=work.__qualname__)

        serving = [start(each) for load in _SERVING for each in load.serve(stage)]
        working = [start(each) for load in _WORKING for each in load.work(stage)]
        steady, idle = stage.neighbours.values()
        serving += map(start, neighbours.serve(steady, idle))
        beside = {
            steady: [*map(start, neighbours.work_steadily(steady))],
            idle: [start(neighbours.visit_seldom(idle, stage.history.counts))],
        }
        inflicting = start(faults.inflict(stage))
        await asyncio.sleep(plan.seconds)
        for _ in range(round(plan.seconds * _MOST_OVERTIME)):
            if plan.strict and not _has_done_enough(stage):
                await asyncio.sleep(1)
        stage.calm.set()
        # So that a server which never answers again, or never stops, ends the trial too.
        async with asyncio.timeout(10 * plan.patience):
            await inflicting
            await stage.revive()
            stage.note("the faults have stopped")
            on_calm()
            history, *others = await asyncio.gather(
                settling.settle(stage, working),
                *(settling.settle(each, its_work, notifies=False) for each, its_work in beside.items()),
            )
            history.neighbours = dict(zip(stage.neighbours, others, strict=True))
            stage.note("the final state is read")
        if plan.strict and stage.sent < plan.tasks:
            history.surprises.append(f"only {stage.sent} of {plan.tasks} tasks could be sent")
        if plan.strict and history.faults.total() < plan.faults:
            history.surprises.append(f"only {history.faults.total()} of {plan.faults} faults hit anything")
        for task in serving:
            task.cancel()
    return history


def _has_done_enough(stage: Stage) -> bool:
    plan, history = stage.plan, stage.history
    is_large_enough = stage.sent >= plan.tasks and history.faults.total() >= plan.faults
    return is_large_enough and bool(history.said_delivered) and not lacking(history, plan.database)


async def _noting_refusals(stage: Stage, work: Coroutine[Any, Any, None]) -> None:
    """Stops a workload that meets an unexpected refusal, and records it, so that the checker still runs."""
    try:
        await work
    except* Unexpected as refusals:
        stage.history.surprises += [f"{work.__qualname__}: {each}" for each in refusals.exceptions]
