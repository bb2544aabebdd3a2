"""The share of time that PostgreSQL's write lock is held, with one, two and four replicas.

The lifecycle's clients are spread over the replicas, and a procedure in the database looks at `pg_locks` at
random moments, 5 ms apart on average.
The rounds of one row share their servers, and the rows take turns.

One replica takes the lock only to write. Several take it before they read, so between them they always hold
it. Where replicas compete for cores, a holder often waits for one, and so holds the lock longer.
"""

import asyncio
import statistics
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import uvloop

from bench.clients import pairs
from bench.connection import gathering
from bench.contenders import Contender, contenders_of, deployment
from bench.load import Plan, Round, drive
from bench.report import Outcome, Target, median_rate, ratio, rounds_table, table, times
from bench.rounds import confirm, in_turns
from harness.databases import Database

_ALONE = "1 replica"
REPLICAS = {_ALONE: 1, "2 replicas": 2, "4 replicas": 4}
TIMES_ONE = {"2 replicas": 0.9, "4 replicas": 0.75}
MOST_HELD = 0.6

# It runs in the database and sleeps at random, so that its samples are independent of the writers.
# It commits after each, because an open snapshot would keep dead rows alive and slow the writers.
_SAMPLER = """
CREATE PROCEDURE sample_lock(seconds float, INOUT held float, INOUT waiting float, INOUT commits float)
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    first_id bigint := txid_snapshot_xmax(txid_current_snapshot());
    looks int := 0;
BEGIN
    WHILE clock_timestamp() < began + make_interval(secs => seconds) LOOP
        PERFORM pg_sleep(random() * 0.01);
        SELECT held + count(*) FILTER (WHERE granted), waiting + count(*) FILTER (WHERE NOT granted)
            INTO held, waiting FROM pg_locks WHERE locktype = 'advisory';
        looks := looks + 1;
        COMMIT;
    END LOOP;
    held := held / looks;
    waiting := waiting / looks;
    commits := (txid_snapshot_xmax(txid_current_snapshot()) - first_id)
        / extract(epoch FROM clock_timestamp() - began);
END $$"""


class _Lock(NamedTuple):
    held: float
    waiting: float
    commits_a_second: float


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    if "postgresql" not in databases:
        return Outcome(["This scenario is about PostgreSQL alone."])
    samples: dict[str, list[_Lock]] = {name: [] for name in REPLICAS}
    with ExitStack() as stack:
        deployments = {
            name: stack.enter_context(deployment("postgresql", count)) for name, count in REPLICAS.items()
        }
        replicas = {name: contenders_of(servers) for name, servers in deployments.items()}

        def play(name: str) -> Round:
            result, sample = uvloop.run(_round(replicas[name], deployments[name][0].database, plan))
            samples[name].append(sample)
            return result

        for servers in deployments.values():
            servers[0].sql(_SAMPLER)
        rounds = in_turns(plan, {name: partial(play, name) for name in REPLICAS})
        for name, played in rounds.items():
            confirm((task for each in played for task in each.ids), replicas[name][0].completed())
    locks = {name: _Lock(*map(statistics.median, zip(*samples[name], strict=True))) for name in REPLICAS}
    if not all(lock.held for lock in locks.values()):
        raise RuntimeError("No advisory lock was ever seen held.")
    heading = ["The lock", "Held", "Writers waiting", "ms a commit", "ms a lifecycle"]
    rows = [_row(name, lock, median_rate(rounds[name])) for name, lock in locks.items()]
    held = locks[_ALONE].held
    targets = [
        *(
            times(f"{name} / {_ALONE}", ratio(rounds, name, _ALONE), least)
            for name, least in TIMES_ONE.items()
        ),
        Target(f"The lock is held, {_ALONE}", f"{held:.0%}", f"{MOST_HELD:.0%} or less", held <= MOST_HELD),
    ]
    return Outcome([rounds_table("Lifecycles a second", rounds), table(heading, rows)], targets)


def _row(name: str, lock: _Lock, rate: float) -> list[str]:
    holds = (lock.held / lock.commits_a_second * 1000, lock.held / rate * 1000)
    return [name, f"{lock.held:.0%}", f"{lock.waiting:.2f}", *(f"{ms:.2f}" for ms in holds)]


async def _round(replicas: Sequence[Contender], database: Database, plan: Plan) -> tuple[Round, _Lock]:
    async def sample() -> _Lock:
        await asyncio.sleep(plan.warm_up_seconds)
        [row] = await asyncio.to_thread(database.sql, f"CALL sample_lock({plan.seconds}, 0, 0, 0)")
        return _Lock(*row)

    async with gathering() as crowd:
        clients = [pair.lifecycle for pair in await pairs(crowd, replicas, plan.clients, broadcast=True)]
        return await asyncio.gather(drive(clients, [each.process for each in replicas], plan), sample())
