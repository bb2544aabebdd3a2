"""The work in the two other workspaces: a steady light load, and one that leaves its workspace to rest.

They use the same names of agents and queues as the main workspace, and the same idempotency keys.
"""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterator
from typing import Any

from chaos.history import Task, Timetable
from chaos.stage import ADMIN, CLIENTS, LEASE_SECONDS, PLANNER, Stage
from chaos.workloads import leases, readers, schedules, tasks

Work = Iterator[Coroutine[Any, Any, None]]

# Long enough for a workspace to rest between two slots.
_SLOT_SECONDS = 5


def serve(steady: Stage, idle: Stage) -> Work:
    yield from _serve(steady)
    yield _serve_once_calm(idle)


def work_steadily(stage: Stage) -> Work:
    yield tasks.send_singly(stage, stage.plan.random("neighbour"))
    yield from leases.work(stage)


async def visit_seldom(stage: Stage, counts: Counter[str]) -> None:
    """Leaves a lease and a schedule behind, stays away, and counts what the servers did unasked."""
    api, random, agent = stage.api, stage.plan.random("visits"), CLIENTS[0]
    while not stage.calm.is_set():
        name = stage.unique("schedule")
        path, task = f"/v1/schedules/{name}", {"to": agent, "queue": "single", "subject": name}
        settings = {"everySeconds": _SLOT_SECONDS, "overlap": "allow", "catchUp": "all", "task": task}
        first = (await api.write(ADMIN, "PUT", path, settings))[0].expect(schedules.Schedule).next_at
        left = await tasks.send(stage, {"to": agent, "queue": "left", "subject": stage.unique("left")})
        claim = {"taskId": left.id, "leaseSeconds": LEASE_SECONDS}
        (await api.write(agent, "POST", "/v1/claims", claim))[0].expect()

        await stage.rest(random.uniform(12, 20))

        stage.history.tasks.append(left := (await api.get(PLANNER, f"/v1/tasks/{left.id}")).expect(Task))
        counts["leases lapsed in an idle workspace"] += left.reason == "lease_lapsed"
        last = (await api.get(ADMIN, path)).expect(schedules.Schedule)
        stage.history.timetables.append(Timetable(name, _SLOT_SECONDS, first, last.until(_SLOT_SECONDS)))
        (await api.write(ADMIN, "POST", f"{path}/pause"))[0].expect()
        # Had only this visit woken it, the slots before the last would be late.
        made = [each for each in await api.walk(ADMIN, "/v1/tasks", Task) if each.schedule == name]
        counts["slots fired on time in an idle workspace"] += sum(
            (each.sent_at - each.scheduled_at).total_seconds() < 2
            for each in sorted(made, key=lambda each: each.scheduled_at)[1:-1]
        )


def _serve(stage: Stage) -> Work:
    yield from readers.serve(stage)
    yield from (tasks.take(stage, agent, "single", 2) for agent in CLIENTS)


async def _serve_once_calm(stage: Stage) -> None:
    await stage.calm.wait()
    async with asyncio.TaskGroup() as group:
        for each in _serve(stage):
            group.create_task(each)
