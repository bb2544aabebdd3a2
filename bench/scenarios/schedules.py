"""What 10,000 idle schedules cost the lifecycles beside them.

The lifecycles are those of `lifecycle`, on a server with no schedule and on one with 10,000, none of which
comes due. Half have a cron line, and half an interval. Each pair of rounds runs in the other order from the
pair before, and the figure is the median of the pairs' ratios, so a drift of the machine's speed cancels.
"""

import asyncio
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial

from bench.clients import new_task
from bench.connection import Crowd
from bench.contenders import Contender, contenders_of, deployment
from bench.load import Plan, Round, Work
from bench.report import Outcome, paired_ratio, rounds_table, share
from bench.rounds import measure
from bench.scenarios import lifecycle

SCHEDULES = 10_000
SHARE_OF_THROUGHPUT = 0.95
_AT_ONCE = 32


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    count = plan.sized(SCHEDULES)
    rounds: dict[str, list[Round]] = {}
    targets = []
    for database in databases:
        played: dict[int, list[Round]] = {0: [], count: []}
        for pair in range(2 * plan.rounds):
            for schedules in sorted(played, reverse=pair % 2 == 1):
                played[schedules].append(_round(database, schedules, plan))
        named = {f"{database}, {schedules:,} schedules": its for schedules, its in played.items()}
        subject = f"{count:,} idle schedules, {database}, throughput"
        targets.append(share(subject, paired_ratio(named, *reversed(named)), SHARE_OF_THROUGHPUT))
        rounds |= named
    return Outcome([rounds_table("Lifecycles a second", rounds)], targets)


def _round(database: str, count: int, plan: Plan) -> Round:
    # One identity sets them all up, faster than the usual limit allows.
    with deployment(database, rate_limit=0) as servers:
        clients = partial(_clients, servers[0].admin_token, count)
        result = measure(nullcontext(contenders_of(servers)[0]), clients, plan)
        [(waiting,)] = servers[0].sql(
            "SELECT count(*) FROM schedules WHERE due_at IS NOT NULL AND version = 1"
        )
    if waiting != count:
        raise RuntimeError(f"{waiting:,} schedules were idle throughout, and not {count:,}.")
    return result


async def _clients(token: str, count: int, crowd: Crowd, contender: Contender, plan: Plan) -> list[Work]:
    contender.register("janitor")
    far_hour = (datetime.now(UTC) + timedelta(hours=12)).hour

    async def put(numbers: range) -> None:
        connection = await crowd.connect(contender.port)
        for number in numbers:
            when = {"cron": f"{number % 60} {far_hour} * * *"} if number % 2 else {"everySeconds": 86_400}
            await connection.write(
                "PUT", f"/v1/schedules/idle-{number}", token, when | {"task": new_task("janitor")}
            )

    await asyncio.gather(*(put(range(first, count, _AT_ONCE)) for first in range(_AT_ONCE)))
    return await lifecycle.clients(crowd, contender, plan)
