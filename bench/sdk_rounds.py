"""The SDK server's rounds. Two scenarios compare with them, and a run plays them once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bench.clients import Agent
from bench.connection import Crowd
from bench.contenders import Contender, sdk_server
from bench.load import Plan, Round, Work
from bench.rounds import in_turns, measure

_played: dict[str, list[Round]] = {}


def name(database: str) -> str:
    return f"SDK server, {database}"


def beside(
    contenders: Mapping[str, Callable[[], Round]], plan: Plan, databases: Sequence[str]
) -> dict[str, list[Round]]:
    """The rounds of these contenders, and of the SDK's server on each database."""
    if not plan.peers:
        return in_turns(plan, contenders)
    theirs = {name(database): partial(_round, database, plan) for database in databases}
    if "postgresql" in databases:
        # Not what the SDK gives its users, but its quickest way, so it is shown too.
        theirs[f"{name('postgresql')}, legacy handler"] = partial(
            _round, "postgresql", plan, "LegacyRequestHandler"
        )
    rounds = in_turns(
        plan, {**contenders, **{key: play for key, play in theirs.items() if key not in _played}}
    )
    return rounds | {key: _played.setdefault(key, rounds.get(key, [])) for key in theirs}


def _round(database: str, plan: Plan, handler: str = "DefaultRequestHandler") -> Round:
    return measure(sdk_server(database, handler), _senders, plan)


async def _senders(crowd: Crowd, server: Contender, plan: Plan) -> list[Work]:
    senders = [
        Agent(await crowd.connect(server.port), server.register("planner")) for _ in range(plan.clients)
    ]
    return [partial(sender.send_by_a2a, "worker") for sender in senders]
