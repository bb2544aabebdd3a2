"""Runs rounds, and checks each against its database.

A task counts only if it is found completed in the database after the server has been killed. One that is
missing there, or any refused request, leaves the scenario with no figure.
"""

import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import uvloop

from bench.connection import Crowd, gathering
from bench.contenders import Contender
from bench.load import Plan, Round, Work, drive

Clients = Callable[[Crowd, Contender, Plan], Awaitable[Sequence[Work]]]
"""Connects a round's clients."""

_DRAIN_SECONDS = 0.3


def in_turns(plan: Plan, contenders: Mapping[str, Callable[[], Round]]) -> dict[str, list[Round]]:
    """The contenders take turns, so that a slow minute of the machine falls on all of them."""
    rounds: dict[str, list[Round]] = {name: [] for name in contenders}
    for number in range(1, plan.rounds + 1):
        for name, play in contenders.items():
            rounds[name].append(result := play())
            cost = f"{result.server_cores / result.rate * 1e6:,.0f} µs of the server's processor each"
            print(f"Round {number}, {name}: {result.rate:,.0f} a second, {cost}", file=sys.stderr)
    return rounds


def side_by_side(plan: Plan, contenders: Mapping[str, tuple[Contender, Clients]]) -> dict[str, list[Round]]:
    """Many short rounds on servers that stay up, for a difference that is less than the machine's drift.

    Each turn goes in the other order from the one before. A server is suspended outside its own rounds, so
    what it does in the background falls on no other.
    """
    short = replace(plan, seconds=plan.seconds / 4, warm_up_seconds=plan.warm_up_seconds / 4)
    rounds: dict[str, list[Round]] = {name: [] for name in contenders}
    for contender, _ in contenders.values():
        contender.process.suspend()
    for turn in range(6 * plan.rounds):
        for name in reversed(rounds) if turn % 2 else rounds:
            contender, clients = contenders[name]
            contender.process.resume()
            rounds[name].append(uvloop.run(_load(contender, clients, short)))
            # A write that was under way would make it take its database for stalled.
            time.sleep(_DRAIN_SECONDS)
            contender.process.suspend()
    for name, (contender, _) in contenders.items():
        contender.process.resume()
        confirm((task for each in rounds[name] for task in each.ids), contender.completed())
    return rounds


def measure(starting: AbstractContextManager[Contender], clients: Clients, plan: Plan) -> Round:
    """One round, on a server of its own."""
    with starting as contender:
        result = uvloop.run(_load(contender, clients, plan))
        if contender.completed:
            confirm(result.ids, contender.completed())
    return result


async def _load(contender: Contender, clients: Clients, plan: Plan) -> Round:
    async with gathering() as crowd:
        return await drive(await clients(crowd, contender, plan), [contender.process], plan)


def confirm(acknowledged: Iterable[str], stored: set[str]) -> None:
    ids = list(acknowledged)
    if len(set(ids)) < len(ids):
        raise RuntimeError("A task was acknowledged twice.")
    if lost := set(ids) - stored:
        raise RuntimeError(f"{len(lost)} tasks were acknowledged, but the database disagrees.")
