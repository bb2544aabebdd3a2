"""One workspace's heartbeats and leases, while another in the same process is overloaded.

The overload is four times the usual clients of `lifecycle`, with no rate limit. A heartbeat is sent every
50 ms. Idle and overloaded rounds alternate, and the figure compares their medians. A lease of one second is
left to lapse in each round, and is late by the time from its end to its task's. On PostgreSQL, a second
replica is then frozen inside a commit of the overloaded workspace, with that workspace's lock.
"""

import asyncio
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import msgspec
import uvloop

from bench.clients import Agent, Held, pairs
from bench.connection import Crowd, gathering
from bench.contenders import Contender, contenders_of, deployment
from bench.load import Plan, Work
from bench.report import Outcome, Target, percentile, table
from harness.servers import Server

MOST_TIMES = 3
# The timers look twice a second.
MOST_LATE_SECONDS = 1
_GAP_SECONDS = 0.05
_GRACE_SECONDS = 11
_CALM_SECONDS = 1.2
_LOCKS_HELD = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"


@dataclass
class _Seen:
    heartbeats: list[float] = field(default_factory=list)
    late: list[float] = field(default_factory=list)
    neighbours_tasks: int = 0
    seconds: float = 0


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    rows, targets = [], []
    for database in databases:
        seen = _watch(database, plan)
        idle = statistics.median(seen["idle"].heartbeats)
        for name, each in seen.items():
            waits = [f"{percentile(each.heartbeats, part) * 1000:.1f}" for part in (0.5, 0.9, 0.99)]
            rate = f"{each.neighbours_tasks / each.seconds:,.0f}"
            rows.append([f"{database}, {name}", *waits, f"{max(each.late):.2f}", rate])
            if name != "idle":
                times, late = statistics.median(each.heartbeats) / idle, max(each.late)
                subject = f"{database}, neighbour {name}"
                targets += [
                    Target(
                        f"A heartbeat, {subject} / idle",
                        f"{times:.2f}×",
                        f"{MOST_TIMES}× or less",
                        times <= MOST_TIMES,
                    ),
                    Target(
                        f"The latest lease, {subject}",
                        f"{late:.2f} s",
                        f"{MOST_LATE_SECONDS} s or less",
                        late <= MOST_LATE_SECONDS,
                    ),
                ]
    heading = ["The neighbour is", "p50 ms", "p90 ms", "p99 ms", "Lease late, s", "Its lifecycles a second"]
    return Outcome([table(heading, rows)], targets)


def _watch(database: str, plan: Plan) -> dict[str, _Seen]:
    seen = {"idle": _Seen(), "overloaded": _Seen()}
    with deployment(database, 2 if database == "postgresql" else 1, rate_limit=0) as servers:
        quiet, busy = servers[0].workspace("quiet"), servers[0].workspace("busy")
        [ours], [theirs] = contenders_of([quiet]), contenders_of([busy])
        quiet.advance(_GRACE_SECONDS)
        for _ in range(plan.rounds):
            uvloop.run(_round(ours, theirs, 0, plan, seen["idle"]))
            uvloop.run(_round(ours, theirs, 4 * plan.clients, plan, seen["overloaded"]))
            time.sleep(_CALM_SECONDS)
        if len(servers) > 1:
            seen["frozen"] = uvloop.run(
                _frozen(ours, servers[1].workspace("busy", busy.admin_token), theirs, plan)
            )
    return seen


async def _round(ours: Contender, theirs: Contender, clients: int, plan: Plan, seen: _Seen) -> None:
    async with gathering() as crowd:
        agent, task = await _holding(crowd, ours)
        done = await _load(crowd, theirs, clients)
        await asyncio.sleep(plan.warm_up_seconds)
        done.clear()
        await _beat(agent, task, plan.seconds, seen)
        seen.neighbours_tasks += len(done)


async def _frozen(ours: Contender, replica: Server, theirs: Contender, plan: Plan) -> _Seen:
    seen = _Seen()
    async with gathering() as crowd:
        agent, task = await _holding(crowd, ours)
        await _load(crowd, replace(theirs, port=replica.port), plan.clients)
        while True:
            await asyncio.sleep(0.1)
            with replica.frozen():
                time.sleep(0.1)
                if replica.sql(_LOCKS_HELD) == [(1,)]:
                    # These wait for the frozen lock, in the process that also serves the heartbeats.
                    await _load(crowd, theirs, plan.clients)
                    # PostgreSQL ends the frozen transaction after four seconds.
                    await _beat(agent, task, 2.5, seen)
                    return seen


async def _holding(crowd: Crowd, contender: Contender) -> tuple[Agent, Held]:
    connection = await crowd.connect(contender.port)
    planner, worker = (Agent(connection, contender.register(name)) for name in ("planner", "worker-1"))
    for _ in range(2):
        await planner.create("worker-1")
    [task] = await worker.claim(leaseSeconds=3600)
    return worker, task


async def _load(crowd: Crowd, contender: Contender, clients: int) -> list[str]:
    done: list[str] = []

    async def repeat(work: Work) -> None:
        while True:
            done.extend(await work())

    for pair in await pairs(crowd, [contender], clients, broadcast=True):
        crowd.spawn(repeat(pair.lifecycle))
    return done


async def _beat(agent: Agent, task: Held, seconds: float, seen: _Seen) -> None:
    write = partial(agent.connection.write, "POST")
    [left] = msgspec.json.decode(await write("/v1/claims", agent.token, {"leaseSeconds": 1}))["tasks"]
    began = time.perf_counter()
    while time.perf_counter() - began < max(seconds, 2.5):
        await asyncio.sleep(_GAP_SECONDS)
        sent = time.perf_counter()
        await write(f"/v1/tasks/{task.id}/heartbeat", agent.token, {"fence": task.fence})
        seen.heartbeats.append(time.perf_counter() - sent)
    seen.seconds += time.perf_counter() - began
    ended = await agent.get(f"/v1/tasks/{left['id']}")
    if ended["state"] == "Working":
        raise RuntimeError("A lease had not lapsed long after its end.")
    late = datetime.fromisoformat(ended["lastModifiedAt"]) - datetime.fromisoformat(
        left["lease"]["expiresAt"]
    )
    seen.late.append(late.total_seconds())
