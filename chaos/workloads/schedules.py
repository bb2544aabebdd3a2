"""Schedules that send a task each second, and catch up on all that they miss.

Each lasts only a few seconds, since a step of the clock back and forth leaves one waiting for its next time.
"""

import asyncio
from collections.abc import Coroutine, Iterator
from datetime import datetime, timedelta
from random import Random
from typing import Any

from chaos.history import Shown, Timetable
from chaos.stage import ADMIN, CLIENTS, Stage

_SECONDS = 1


class Schedule(Shown):
    next_at: datetime
    backlog: int

    def until(self, seconds: int) -> datetime:
        """It has dealt with all slots before this."""
        return self.next_at - timedelta(seconds=self.backlog * seconds)


def work(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    yield from (_keep_schedules(stage, stage.plan.random(f"schedules {number}")) for number in range(3))


async def _keep_schedules(stage: Stage, random: Random) -> None:
    while not stage.calm.is_set():
        name = stage.unique("schedule")
        path, task = (
            f"/v1/schedules/{name}",
            {"to": random.choice(CLIENTS), "queue": "batched", "subject": name},
        )
        settings = {"everySeconds": _SECONDS, "overlap": "allow", "catchUp": "all", "task": task}
        reply, *_ = await stage.api.write(ADMIN, "PUT", path, settings)
        first = reply.expect(Schedule).next_at
        await stage.rest(random.uniform(4, 12))
        # An outage may end its life. The timers then get a moment to catch up, so that this is judged too.
        await stage.api.get(ADMIN, path)
        await asyncio.sleep(1.5)
        last = (await stage.api.get(ADMIN, path)).expect(Schedule)
        stage.history.timetables.append(Timetable(name, _SECONDS, first, last.until(_SECONDS)))
        reply, *_ = await stage.api.write(ADMIN, "POST", f"{path}/pause")
        reply.expect()
