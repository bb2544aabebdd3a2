"""Create, claim and complete over REST, beside the SDK's server and FastAPI with no database."""

from collections.abc import Sequence
from functools import partial

from bench import sdk_rounds
from bench.clients import pairs
from bench.connection import Crowd
from bench.contenders import Contender, floor, taskward
from bench.load import Plan, Round, Work
from bench.report import Outcome, memory_under, peak_memory, ratio, rounds_table, share, times
from bench.rounds import measure

# What it must reach, and what it aims for.
TIMES_THE_SDK = {"sqlite": (8, 20), "postgresql": (5, 10)}
SHARE_OF_FLOOR = {"sqlite": (0.30, 0.60), "postgresql": (0.25, 0.50)}
MEGABYTES = 150


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    ours = {database: partial(_round, database, plan) for database in databases}
    rounds = sdk_rounds.beside({"floor": lambda: measure(floor(), clients, plan)} | ours, plan, databases)
    targets = []
    for database in databases:
        subject = f"Lifecycles, {database}"
        if plan.peers:
            measured = ratio(rounds, database, sdk_rounds.name(database))
            targets.append(times(f"{subject} / SDK server", measured, *TIMES_THE_SDK[database]))
        targets.append(
            share(f"{subject} / floor", ratio(rounds, database, "floor"), *SHARE_OF_FLOOR[database])
        )
        targets.append(memory_under(f"{subject}, memory", peak_memory(rounds[database]), MEGABYTES))
    return Outcome([rounds_table("Lifecycles a second", rounds)], targets)


async def clients(crowd: Crowd, contender: Contender, plan: Plan) -> list[Work]:
    return [pair.lifecycle for pair in await pairs(crowd, [contender], plan.clients, broadcast=True)]


def _round(database: str, plan: Plan) -> Round:
    return measure(taskward(database), clients, plan)
