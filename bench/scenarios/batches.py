"""Create, claim and complete in batches of 100, beside pgqueuer.

Each client creates 100 tasks in one request, claims 100, and completes them in one request. The latency is
that of all three.

pgqueuer runs its `QueueManager` with `batch_size=100` and a handler that does nothing, on uvloop and asyncpg
pools, with durable tables and its own autovacuum settings. Its clients enqueue from the same process, so
there is no HTTP. It is stopped cleanly, since it stores completions from a buffer. "Bare statements" calls
its enqueue, dequeue and log queries with no manager.

pgqueuer does less for a task: it has no identities, fences, events or idempotency keys, and keeps neither
payload nor output once a job ends. It spends 0.05 ms of Python on a job. Taskward spends about 0.28 ms of
Python and 0.2 ms of PostgreSQL, on ten row writes: the intake, three versions of the task, and three each of
history and events.
"""

import json
import subprocess
from collections.abc import Sequence
from functools import partial

from bench.clients import pairs
from bench.connection import Crowd
from bench.contenders import PEERS_PYTHON, Contender, postgres_for, scratch_folder, taskward
from bench.load import Plan, Round, Work
from bench.report import Outcome, ratio, rounds_table, times
from bench.rounds import confirm, in_turns, measure
from harness.databases import Database

TIMES_PGQUEUER = 0.4
_WAYS = {"pgqueuer": "worker", "pgqueuer, bare statements": "queries"}


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    contenders = {database: partial(_round, database, plan) for database in databases}
    if compared := plan.peers and "postgresql" in databases:
        contenders |= {name: partial(_pgqueuer_round, way, plan) for name, way in _WAYS.items()}
    rounds = in_turns(plan, contenders)
    tables = [rounds_table("Tasks a second", rounds)]
    if not compared:
        return Outcome(tables)
    measured = ratio(rounds, "postgresql", "pgqueuer")
    return Outcome(tables, [times("Batches of 100, postgresql / pgqueuer", measured, TIMES_PGQUEUER)])


def _round(database: str, plan: Plan) -> Round:
    return measure(taskward(database), _clients, plan)


async def _clients(crowd: Crowd, server: Contender, plan: Plan) -> list[Work]:
    return [pair.batch for pair in await pairs(crowd, [server], plan.clients, broadcast=True)]


def _pgqueuer_round(way: str, plan: Plan) -> Round:
    with postgres_for("postgresql") as url, scratch_folder() as folder:
        command = [PEERS_PYTHON, "-m", "bench.peers.pgqueuer_round", way, url, json.dumps(vars(plan))]
        subprocess.run([*command, report := folder / "round.json"], check=True)
        result = Round(**json.loads(report.read_text()))
        database = Database(url)
        if database.sql("SELECT relname FROM pg_class WHERE relpersistence = 'u'"):
            raise RuntimeError("pgqueuer's tables are not durable. Unset PGQUEUER_DURABILITY.")
        done = database.sql("SELECT job_id FROM pgqueuer_log WHERE status = 'successful'")
        confirm(result.ids, {str(job_id) for (job_id,) in done})
    return result
