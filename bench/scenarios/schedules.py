"""What 10,000 idle schedules cost the lifecycles beside them.

The lifecycles are those of `lifecycle`, on a server with no schedule and on one with 10,000, none of which
comes due. Half have a cron line, and half an interval. The figure is the median ratio of neighbouring rounds.
"""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import uvloop

from bench.clients import new_task
from bench.connection import gathering
from bench.contenders import Contender, contenders_of, deployment
from bench.load import Plan, Round
from bench.report import Outcome, paired_ratio, rounds_table, share
from bench.rounds import side_by_side
from bench.scenarios import lifecycle

SCHEDULES = 10_000
SHARE_OF_THROUGHPUT = 0.95
_AT_ONCE = 32
# Stored idempotency keys would be a second difference between the two servers.
_NO_KEY = "Accept: */*\r\n"


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    count = plan.sized(SCHEDULES)
    rounds: dict[str, list[Round]] = {}
    targets = []
    for database in databases:
        played = _rounds(database, count, plan)
        subject = f"{count:,} idle schedules, {database}, throughput"
        targets.append(share(subject, paired_ratio(played, "schedules", "none"), SHARE_OF_THROUGHPUT))
        rounds |= {f"{database}, {name}": its for name, its in played.items()}
    return Outcome([rounds_table("Lifecycles a second", rounds)], targets)


def _rounds(database: str, count: int, plan: Plan) -> dict[str, list[Round]]:
    # One identity sets them all up, faster than the usual limit allows.
    with deployment(database, rate_limit=0) as plain, deployment(database, rate_limit=0) as servers:
        [base], [scheduled] = contenders_of(plain), contenders_of(servers)
        uvloop.run(_set_up(servers[0].admin_token, count, scheduled))
        played = side_by_side(
            plan, {"none": (base, lifecycle.clients), "schedules": (scheduled, lifecycle.clients)}
        )
        [(waiting,)] = servers[0].sql(
            "SELECT count(*) FROM schedules WHERE due_at IS NOT NULL AND version = 1"
        )
    if waiting != count:
        raise RuntimeError(f"{waiting:,} schedules were idle throughout, and not {count:,}.")
    return played


async def _set_up(token: str, count: int, contender: Contender) -> None:
    contender.register("janitor")
    far_hour = (datetime.now(UTC) + timedelta(hours=12)).hour

    async def put(numbers: range) -> None:
        connection = await crowd.connect(contender.port)
        for number in numbers:
            when = {"cron": f"{number % 60} {far_hour} * * *"} if number % 2 else {"everySeconds": 86_400}
            await connection.write(
                "PUT", f"/v1/schedules/idle-{number}", token, when | {"task": new_task("janitor")}, _NO_KEY
            )

    async with gathering() as crowd:
        await asyncio.gather(*(put(range(first, count, _AT_ONCE)) for first in range(_AT_ONCE)))
