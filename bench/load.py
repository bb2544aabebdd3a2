"""Closed-loop load: each client starts its next piece of work as soon as the last one has ended."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import psutil

Work = Callable[[], Awaitable[str]]
"""Does one piece of work, and returns the id by which the database can confirm it."""

SAMPLE_SECONDS = 0.1
STALL_SECONDS = 60


@dataclass(frozen=True)
class Plan:
    """How hard and how long to push."""

    clients: int
    rounds: int
    seconds: float
    warm_up_seconds: float


@dataclass(frozen=True)
class Round:
    """One measured window."""

    seconds: float
    latencies: dict[str, float]
    """Seconds that each piece of work took, by its id."""
    peak_memory: int
    generator_cores: float

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


async def drive(clients: Sequence[Work], server: psutil.Process, plan: Plan) -> Round:
    """Runs the clients, and measures the work that ended inside the window after the warm-up."""
    opens = time.perf_counter() + plan.warm_up_seconds
    closes = opens + plan.seconds
    latencies: dict[str, float] = {}
    processes = [server, *server.children(recursive=True)]
    peak_memory = 0

    async def repeat(work: Work) -> None:
        while (began := time.perf_counter()) < closes:
            work_id = await work()
            if opens <= (ended := time.perf_counter()) < closes:
                latencies[work_id] = ended - began

    own_time = time.process_time()
    duration = plan.warm_up_seconds + plan.seconds
    async with asyncio.timeout(duration + STALL_SECONDS), asyncio.TaskGroup() as group:
        running = [group.create_task(repeat(work)) for work in clients]
        while not all(client.done() for client in running):
            peak_memory = max(peak_memory, sum(process.memory_info().rss for process in processes))
            await asyncio.sleep(SAMPLE_SECONDS)
    return Round(plan.seconds, latencies, peak_memory, (time.process_time() - own_time) / duration)
