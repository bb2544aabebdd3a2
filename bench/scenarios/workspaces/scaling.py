"""Four workspaces against one, on the same four replicas, with PostgreSQL 2 ms away.

The clients of `lifecycle` are shared out. One workspace's are spread over the replicas. Four workspaces
are measured with each on a replica of its own, as the manual's proxy routes them, and with each spread over
all. The locks are sampled as in `lock`, and the figure is that of the most held.
"""

import asyncio
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from urllib.parse import urlsplit

import uvloop

from bench.clients import pairs
from bench.connection import gathering
from bench.contenders import Contender, contenders_of, postgres_for, replicas_on
from bench.load import Plan, Round, drive
from bench.report import Outcome, Target, paired_ratio, rounds_table, table, times
from bench.rounds import confirm, in_turns
from harness.databases import Database
from harness.latency import DelayingProxy

REPLICAS = 4
ROUND_TRIP_SECONDS = 0.002
LEAST_TIMES, MOST_HELD = 1.3, 0.4
_ONE, _ROUTED, _SPREAD = "1 workspace", "4 workspaces, routed", "4 workspaces, spread"

# It commits after each look, because an open snapshot would keep dead rows alive and slow the writers.
_SAMPLER = """
CREATE PROCEDURE sample_locks(seconds float, INOUT most_held float) LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    seen oid[] := '{}';
    looks int := 0;
BEGIN
    WHILE clock_timestamp() < began + make_interval(secs => seconds) LOOP
        PERFORM pg_sleep(random() * 0.01);
        seen := seen || ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND granted);
        looks := looks + 1;
        COMMIT;
    END LOOP;
    SELECT max(held)::float / looks INTO most_held
        FROM (SELECT count(*) AS held FROM unnest(seen) AS lock GROUP BY lock) AS each_lock;
END $$"""


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    if "postgresql" not in databases:
        return Outcome([])
    with ExitStack() as stack:
        near = Database(stack.enter_context(postgres_for("postgresql")))
        proxy = stack.enter_context(DelayingProxy(urlsplit(near.url).port))
        servers = stack.enter_context(replicas_on(proxy.url_for(near.url), REPLICAS))
        made = [servers[0].workspace(f"team-{number}") for number in range(2 * REPLICAS + 1)]
        teams = [
            contenders_of([each.workspace(team.workspace_name, team.admin_token) for each in servers])
            for team in made
        ]
        layouts = {
            _SPREAD: teams[REPLICAS:-1],
            _ONE: teams[-1:],
            _ROUTED: [[team[number]] for number, team in enumerate(teams[:REPLICAS])],
        }
        near.sql(_SAMPLER)
        proxy.set_round_trip(ROUND_TRIP_SECONDS)
        held: dict[str, list[float]] = {name: [] for name in layouts}

        def play(name: str) -> Round:
            result, most = uvloop.run(_round(layouts[name], near, plan))
            held[name].append(most)
            return result

        rounds = in_turns(plan, {name: partial(play, name) for name in layouts})
        stored = set().union(*(team[0].completed() for team in teams))
        confirm((task for played in rounds.values() for each in played for task in each.ids), stored)
    most = {name: statistics.median(shares) for name, shares in held.items()}
    targets = [
        times(f"{_ROUTED} / {_ONE}", paired_ratio(rounds, _ROUTED, _ONE), LEAST_TIMES),
        Target(
            f"The most held lock, {_ROUTED}",
            f"{most[_ROUTED]:.0%}",
            f"{MOST_HELD:.0%} or less",
            most[_ROUTED] <= MOST_HELD,
        ),
    ]
    locks = table(["The most held lock", "Held"], [[name, f"{share:.0%}"] for name, share in most.items()])
    spread = f"{_SPREAD} / {_ONE}", f"{paired_ratio(rounds, _SPREAD, _ONE):.2f}×"
    return Outcome([rounds_table("Lifecycles a second, 4 replicas", rounds), locks], targets, [spread])


async def _round(teams: Sequence[Sequence[Contender]], database: Database, plan: Plan) -> tuple[Round, float]:
    async def sample() -> float:
        await asyncio.sleep(plan.warm_up_seconds)
        [(most,)] = await asyncio.to_thread(database.sql, f"CALL sample_locks({plan.seconds}, 0)")
        if most is None:
            raise RuntimeError("No advisory lock was ever seen held.")
        return most

    async with gathering() as crowd:
        each_has = max(1, plan.clients // len(teams))
        clients = [
            pair.lifecycle for team in teams for pair in await pairs(crowd, team, each_has, broadcast=True)
        ]
        processes = list(
            {replica.process.pid: replica.process for team in teams for replica in team}.values()
        )
        return await asyncio.gather(drive(clients, processes, plan), sample())
