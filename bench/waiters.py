"""Long polls and streams that nothing concerns."""

import asyncio
import itertools
import random
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from bench.clients import LONGEST_WAIT, Agent
from bench.connection import Crowd, EventStream
from bench.contenders import Contender
from tests.support.metrics import samples
from tests.support.servers import Server

_EACH_AGENT = 20
# Opened all at once, they would be an overload.
_AT_ONCE = 500

_Task = dict[str, Any]


class IdleWaiters:
    """In equal parts claims, polls of a task, polls of the events, and streams."""

    def __init__(self, crowd: Crowd, server: Server, contender: Contender, *, staggered: bool) -> None:
        """Staggered, their minutes run out evenly, as they do when agents have come one by one."""
        self._crowd, self._server, self._contender = crowd, server, contender
        self._staggered = staggered
        self._chance = random.Random(1)
        self.renewals = 0

    async def open(self, count: int) -> None:
        """Returns once they all wait."""
        port = self._contender.port
        self._contender.register("absent")
        kinds = itertools.cycle([self._claim, self._poll_task, self._poll_events, None])
        setup = await self._crowd.connect(port)
        for number, poll in enumerate(itertools.islice(kinds, count)):
            if number % _EACH_AGENT == 0:
                token = self._contender.register(f"idle-{number // _EACH_AGENT}")
                task = msgspec.json.decode(await Agent(setup, token).create("absent"))
            if poll is None:
                self._crowd.spawn((await self._crowd.connect(port, EventStream)).follow(token))
            else:
                self._crowd.spawn(self._keep(poll, Agent(await self._crowd.connect(port), token), task))
            if (number + 1) % _AT_ONCE == 0 or number + 1 == count:
                await self._until_waiting(number + 1)
        await self._until_at_rest()

    async def _until_waiting(self, count: int) -> None:
        async with asyncio.timeout(LONGEST_WAIT):
            # One that is asking again just now does not count.
            while samples(self._server)["taskward_waiters"] < count * (0.99 if self._staggered else 1):
                await asyncio.sleep(0.05)

    async def _until_at_rest(self) -> None:
        """A waiter counts from before its first look at the database, which takes its turn with these."""
        self._server.admin.submit("absent")
        self._server.admin.get("/v1/pulse").raise_for_status()
        await asyncio.sleep(0.5)

    async def _keep(
        self, poll: Callable[[Agent, _Task, float], Awaitable[bool]], agent: Agent, task: _Task
    ) -> None:
        wait = self._chance.uniform(1, LONGEST_WAIT) if self._staggered else LONGEST_WAIT
        while await poll(agent, task, wait):
            self.renewals += 1
            wait = LONGEST_WAIT
        raise RuntimeError("A waiter that should be idle was given something.")

    async def _claim(self, agent: Agent, _: _Task, wait: float) -> bool:
        return not await agent.claim(wait=wait)

    async def _poll_task(self, agent: Agent, task: _Task, wait: float) -> bool:
        path = f"/v1/tasks/{task['id']}?afterVersion={task['version']}&wait={wait}"
        return (await agent.get(path))["version"] == task["version"]

    async def _poll_events(self, agent: Agent, _: _Task, wait: float) -> bool:
        return not (await agent.get(f"/v1/events?cursor=now&wait={wait}"))["items"]
