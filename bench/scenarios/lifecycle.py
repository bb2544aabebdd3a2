"""Create, claim and complete over REST, beside the same requests on FastAPI with no database."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

import msgspec
import uvloop

from bench.connection import Connection
from bench.contenders import FLOOR, Contender, floor, taskward
from bench.load import Plan, Round, drive
from bench.report import Outcome, memory_under, share_of

SHARE_OF_FLOOR = {"sqlite": 0.20, "postgresql": 0.12}
MEGABYTES = 150

NEW_TASK = {
    "to": "*",
    "subject": "Fix the failing test",
    "input": {"repository": "shop", "test": "test_cart"},
}
OUTPUT = {"summary": "The cart now rounds once, at the end.", "filesChanged": 2}


class Held(msgspec.Struct):
    id: str
    fence: int


class Won(msgspec.Struct):
    tasks: list[Held]


@dataclass(frozen=True)
class Pair:
    """A planner and a worker. All pairs share one queue, so a worker often wins another pair's task."""

    connection: Connection
    planner: str
    worker: str

    async def lifecycle(self) -> str:
        write = self.connection.write
        await write("POST", "/v1/tasks", self.planner, NEW_TASK)
        won = await write("POST", "/v1/claims", self.worker, {"workerId": "bench", "leaseSeconds": 60})
        # Every claim follows a create of its own, so one that comes back empty is the server's fault.
        [task] = msgspec.json.decode(won, type=Won).tasks
        change = {"state": "Completed", "fence": task.fence, "output": OUTPUT}
        await write("PATCH", f"/v1/tasks/{task.id}", self.worker, change)
        return task.id


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    rounds: dict[str, list[Round]] = {name: [] for name in (FLOOR, *databases)}
    # The contenders take turns, so that a slow minute of the machine falls on all of them.
    for number in range(1, plan.rounds + 1):
        for name, results in rounds.items():
            with floor() if name == FLOOR else taskward(name) as contender:
                results.append(measure(contender, plan))
            print(f"Round {number}, {name}: {results[-1].rate:,.0f} a second", file=sys.stderr)
    targets = [share_of(rounds, name, FLOOR, SHARE_OF_FLOOR[name]) for name in databases]
    targets += [memory_under(rounds, name, MEGABYTES) for name in databases]
    return Outcome("Lifecycles a second", rounds, targets)


def measure(contender: Contender, plan: Plan) -> Round:
    tokens = [
        (contender.register(f"planner-{number}"), contender.register(f"worker-{number}"))
        for number in range(plan.clients)
    ]

    async def load() -> Round:
        with ExitStack() as stack:
            pairs = [
                Pair(stack.enter_context(closing(await Connection.open(contender.port))), *pair)
                for pair in tokens
            ]
            return await drive([pair.lifecycle for pair in pairs], contender.process, plan)

    result = uvloop.run(load())
    if not result.latencies:
        raise RuntimeError("No lifecycle ended inside the window. Give it more --seconds.")
    if contender.completed and (lost := result.latencies.keys() - contender.completed()):
        raise RuntimeError(f"{len(lost)} tasks were acknowledged as completed, but the database disagrees.")
    return result
