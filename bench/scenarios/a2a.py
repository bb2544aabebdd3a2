"""A blocking A2A send that a separate worker does over HTTP, beside the SDK's server doing it itself.

Each client makes a blocking A2A 1.0 send to an agent of its own. That agent's worker, on another connection,
waits in a claim and completes the task over REST.

So a send is a lifecycle, a wait, and one read of the task with its history, which sends that end together
share. It is a plain send, which the server reads and answers without the SDK or protobuf.
"""

from collections.abc import Sequence
from functools import partial

from bench import sdk_rounds
from bench.clients import Agent, pairs
from bench.connection import Crowd
from bench.contenders import Contender, taskward
from bench.load import Plan, Round, Work
from bench.report import Outcome, ratio, rounds_table, times
from bench.rounds import measure

TIMES_THE_SDK = 4


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    rounds = sdk_rounds.beside({each: partial(_round, each, plan) for each in databases}, plan, databases)
    targets = [
        times(f"A2A sends, {each} / SDK server", ratio(rounds, each, sdk_rounds.name(each)), TIMES_THE_SDK)
        for each in databases
        if plan.peers
    ]
    tables = [rounds_table("Sends a second", rounds)]
    return Outcome(tables, targets, sdk_rounds.against_legacy("A2A sends", rounds))


def _round(database: str, plan: Plan) -> Round:
    return measure(taskward(database), _senders, plan)


async def _senders(crowd: Crowd, server: Contender, plan: Plan) -> list[Work]:
    team = await pairs(crowd, [server], plan.clients, broadcast=False)
    for pair in team:
        crowd.spawn(Agent(await crowd.connect(server.port), pair.worker.token).work())
    # The A2A API loads its SDK at its first request, which would use up the warm-up.
    await team[0].planner.send_by_a2a(team[0].to)
    return [partial(pair.planner.send_by_a2a, pair.to) for pair in team]
