"""What the simulated planners and workers ask of a server."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from bench.connection import Connection, Crowd, Refused
from bench.contenders import Contender
from bench.content import BATCH, INPUT, OUTPUT, SUBJECT

LONGEST_WAIT = 60


class Identified(msgspec.Struct):
    id: str


class Held(Identified):
    fence: int


class _Won(msgspec.Struct):
    tasks: list[Held]


class _Result(msgspec.Struct):
    status: int


class _Results(msgspec.Struct):
    results: list[_Result]


class _A2aStatus(msgspec.Struct):
    state: str


class _A2aTask(Identified):
    status: _A2aStatus


class _A2aReply(msgspec.Struct):
    task: _A2aTask


def new_task(to: str, **fields: object) -> dict[str, object]:
    return {"to": to, "subject": SUBJECT, "input": INPUT, **fields}


@dataclass(frozen=True)
class Agent:
    """One identity on one connection."""

    connection: Connection
    token: str

    async def get(self, path: str) -> Any:
        return msgspec.json.decode(await self.connection.read(path, self.token))

    async def create(self, to: str, **fields: object) -> bytes:
        return await self.connection.write("POST", "/v1/tasks", self.token, new_task(to, **fields))

    async def claim(self, **fields: object) -> list[Held]:
        asked = {"workerId": "bench", "leaseSeconds": 60, **fields}
        won = await self.connection.write("POST", "/v1/claims", self.token, asked)
        return msgspec.json.decode(won, type=_Won).tasks

    async def complete(self, task: Held) -> None:
        await self.connection.write("PATCH", f"/v1/tasks/{task.id}", self.token, _completion(task))

    async def create_many(self, tasks: Sequence[object]) -> None:
        await self._batch("POST", "tasks", tasks)

    async def complete_many(self, tasks: Sequence[Held]) -> None:
        await self._batch("PATCH", "updates", [_completion(task) | {"id": task.id} for task in tasks])

    async def work(self) -> None:
        """Waits for tasks and completes them, until it is cancelled."""
        while True:
            for task in await self.claim(wait=LONGEST_WAIT):
                await self.complete(task)

    async def send_by_a2a(self, to: str) -> list[str]:
        """A blocking send, as A2A 1.0 writes it over HTTP+JSON."""
        parts = [{"text": SUBJECT}, {"data": INPUT}]
        send = {"message": {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts}}
        path = f"/agents/{to}/a2a/rest/message:send"
        reply = await self.connection.write("POST", path, self.token, send, "A2A-Version: 1.0\r\n")
        task = msgspec.json.decode(reply, type=_A2aReply).task
        if task.status.state != "TASK_STATE_COMPLETED":
            raise Refused(f"A blocking send ended as {task.status.state}.")
        return [task.id]

    async def _batch(self, method: str, field: str, items: Sequence[object]) -> None:
        reply = await self.connection.write(method, "/v1/tasks/batch", self.token, {field: items})
        results = msgspec.json.decode(reply, type=_Results).results
        if sum(result.status < 300 for result in results) != len(items):
            raise Refused(f"{method} /v1/tasks/batch refused some items: {reply[:2000].decode()}")


def _completion(task: Held) -> dict[str, object]:
    return {"state": "Completed", "fence": task.fence, "output": OUTPUT}


@dataclass(frozen=True)
class Pair:
    """A planner and a worker. Where all pairs broadcast, a worker often wins another pair's task."""

    planner: Agent
    worker: Agent
    to: str

    async def lifecycle(self) -> list[str]:
        await self.planner.create(self.to)
        # Every claim follows a create of its own, so one that comes back empty is the server's fault.
        [task] = await self.worker.claim()
        await self.worker.complete(task)
        return [task.id]

    async def batch(self) -> list[str]:
        await self.planner.create_many([new_task(self.to)] * BATCH)
        tasks = await self.worker.claim(limit=BATCH)
        await self.worker.complete_many(tasks)
        return [task.id for task in tasks]


async def pairs(crowd: Crowd, replicas: Sequence[Contender], count: int, *, broadcast: bool) -> list[Pair]:
    """New pairs, each on one connection, spread evenly over the replicas."""
    made = []
    for number in range(count):
        replica = replicas[number % len(replicas)]
        connection, name = await crowd.connect(replica.port), f"worker-{number}"
        planner, worker = (Agent(connection, replica.register(each)) for each in (f"planner-{number}", name))
        made.append(Pair(planner, worker, "*" if broadcast else name))
    return made
