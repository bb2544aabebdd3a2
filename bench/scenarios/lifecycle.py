"""Create, claim and complete over REST, beside the SDK's server and FastAPI with no database.

A planner creates a broadcast, and a worker claims the next task with a lease and completes it with its fence:
three requests. All clients share one queue. The SDK server's lifecycle is one blocking send.

Profiles (py-spy, perf) divide a lifecycle about equally among the event loop, the writer's Python and the
database. The first two share one interpreter, and no function of the writer takes more than 6% of its Python.
"""

from collections.abc import Sequence
from functools import partial

from bench import sdk_rounds
from bench.clients import pairs
from bench.connection import Crowd
from bench.contenders import Contender, floor, taskward
from bench.load import Plan, Round, Work
from bench.report import Outcome, memory_under, peak_memory, ratio, rounds_table, share, times
from bench.rounds import measure

TIMES_THE_SDK = {"sqlite": 16, "postgresql": 10}
SHARE_OF_FLOOR = {"sqlite": 0.55, "postgresql": 0.50}
MEGABYTES = 150


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    ours = {database: partial(_round, database, plan) for database in databases}
    rounds = sdk_rounds.beside({"floor": lambda: measure(floor(), clients, plan)} | ours, plan, databases)
    targets = []
    for database in databases:
        subject = f"Lifecycles, {database}"
        if plan.peers:
            measured = ratio(rounds, database, sdk_rounds.name(database))
            targets.append(times(f"{subject} / SDK server", measured, TIMES_THE_SDK[database]))
        targets.append(
            share(f"{subject} / floor", ratio(rounds, database, "floor"), SHARE_OF_FLOOR[database])
        )
        targets.append(memory_under(f"{subject}, memory", peak_memory(rounds[database]), MEGABYTES))
    tables = [rounds_table("Lifecycles a second", rounds)]
    return Outcome(tables, targets, sdk_rounds.against_legacy("Lifecycles", rounds))


async def clients(crowd: Crowd, contender: Contender, plan: Plan) -> list[Work]:
    return [pair.lifecycle for pair in await pairs(crowd, [contender], plan.clients, broadcast=True)]


def _round(database: str, plan: Plan) -> Round:
    return measure(taskward(database), clients, plan)
