"""One round of pgqueuer, written to a file. It has no server: this process is its clients and its worker.

`worker` is the use that its docs describe. `queries` leaves the worker out, and calls the three statements
that it is built on, with no handler and no heartbeat.
"""

import asyncio
import dataclasses
import json
import sys
import uuid
from collections.abc import Awaitable, Callable
from datetime import timedelta
from pathlib import Path

import asyncpg
import psutil
import uvloop
from pgqueuer import Queries, QueueManager
from pgqueuer.models import Job
from pgqueuer.ports.repository import EntrypointExecutionParameter

from bench import collector
from bench.content import BATCH, INPUT, SUBJECT
from bench.load import Plan, Round, Work, drive

ENTRYPOINT = "work"
PAYLOAD = json.dumps({"subject": SUBJECT, "input": INPUT}).encode()
POOL_SIZE = 8


async def pooled(url: str) -> Queries:
    async def keep_session(_: asyncpg.Connection) -> None:
        """By default the pool spends a round trip on resetting each connection that comes back."""

    pool = await asyncpg.create_pool(url, min_size=POOL_SIZE, max_size=POOL_SIZE, reset=keep_session)
    return Queries.from_asyncpg_pool(pool)


async def enqueue(queries: Queries) -> list[int]:
    return await queries.enqueue([ENTRYPOINT] * BATCH, [PAYLOAD] * BATCH, [0] * BATCH)


async def with_worker(url: str, queries: Queries, measure: Callable[[Work], Awaitable[Round]]) -> Round:
    # A producer hears from the handler directly. `CompletionWatcher` would cost it queries.
    handled: asyncio.Queue[list[str]] = asyncio.Queue()
    gathered: list[str] = []
    worker = QueueManager(await pooled(url))

    @worker.entrypoint(ENTRYPOINT)
    async def handle(job: Job) -> None:
        gathered.append(str(job.id))
        if len(gathered) == BATCH:
            handled.put_nowait(gathered.copy())
            gathered.clear()

    async def batch() -> list[str]:
        await enqueue(queries)
        return await handled.get()

    async with asyncio.TaskGroup() as group:
        group.create_task(worker.run(batch_size=BATCH))
        result = await measure(batch)
        # It stores completions from a buffer, and the last of them as it stops.
        worker.shutdown.set()
    return result


async def with_queries(url: str, queries: Queries, measure: Callable[[Work], Awaitable[Round]]) -> Round:
    unlimited, holder = {ENTRYPOINT: EntrypointExecutionParameter(concurrency_limit=0)}, uuid.uuid4()

    async def batch() -> list[str]:
        await enqueue(queries)
        jobs = await queries.dequeue(BATCH, unlimited, holder, None, timedelta(seconds=60))
        await queries.log_jobs([(job, "successful", None) for job in jobs])
        return [str(job.id) for job in jobs]

    return await measure(batch)


async def play(way: str, url: str, plan: Plan) -> Round:
    queries = await pooled(url)
    await queries.install()
    await queries.optimize_autovacuum()
    collector.tune()
    load = {"worker": with_worker, "queries": with_queries}[way]
    result = await load(url, queries, lambda work: drive([work] * plan.clients, [psutil.Process()], plan))
    return dataclasses.replace(result, generator_cores=0)


if __name__ == "__main__":
    _, way, url, plan, report = sys.argv
    Path(report).write_text(json.dumps(vars(uvloop.run(play(way, url, Plan(**json.loads(plan)))))))
