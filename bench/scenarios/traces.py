"""Lifecycles with traces on, and with them off while every send has a `traceparent`, against neither.

The load is that of `lifecycle`. With traces off, a `traceparent` is all that makes the server do anything for
them: it is parsed, stored, and shown in each reply. With them on, every task is sampled and has three spans,
which go to a receiver in the load generator's process. A round counts only if every span arrived.
"""

import secrets
import statistics
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from bench.clients import Pair, new_task, pairs
from bench.connection import Crowd, new_key
from bench.contenders import Contender, contenders_of, deployment, taskward
from bench.load import Plan, Round, Work
from bench.report import Outcome, Rounds, paired_ratio, rounds_table, share
from bench.rounds import side_by_side
from bench.scenarios import lifecycle
from harness.otlp import Collector

SHARE_WHEN_OFF, SHARE_WHEN_ON = 0.95, 0.75
SPANS_A_TASK = 3


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    tables, targets, costs = [], [], []
    for database in databases:
        rounds = _rounds(plan, database)
        tables.append(rounds_table(f"Lifecycles a second, {database}", rounds))
        for name, least in (("off, with traceparent", SHARE_WHEN_OFF), ("on", SHARE_WHEN_ON)):
            targets.append(
                share(f"Traces {name}, {database} / off", paired_ratio(rounds, name, "off"), least)
            )
        each = (_processor_seconds(rounds["on"]) - _processor_seconds(rounds["off"])) / SPANS_A_TASK
        costs.append((f"The server's processor time for a span, {database}", f"{each * 1e6:,.0f} µs"))
    return Outcome(tables, targets, costs)


def _rounds(plan: Plan, database: str) -> Rounds:
    with taskward(database) as told, taskward(database) as plain, _exporting(database) as exporting:
        # The baseline is in the middle, so that it is next to both.
        contenders = {
            "off, with traceparent": (told, _traced),
            "off": (plain, lifecycle.clients),
            "on": (exporting, _traced),
        }
        return side_by_side(plan, contenders)


@contextmanager
def _exporting(database: str) -> Iterator[Contender]:
    with Collector().open() as collector, deployment(database, env=collector.variables) as servers:
        [contender] = contenders_of(servers)

        def completed() -> set[str]:
            done = {row[0] for row in servers[0].sql("SELECT id FROM tasks WHERE state = 'Completed'")}
            spans = collector.gets(len(done) * SPANS_A_TASK)
            # Tasks that were only claimed have added spans too, so the count alone proves too little.
            while done - {span.attributes["task.id"] for span in spans if span.name == "task"}:
                spans = collector.gets(len(spans) + 1)
            return contender.completed()

        yield replace(contender, completed=completed)


async def _traced(crowd: Crowd, contender: Contender, plan: Plan) -> list[Work]:
    made = await pairs(crowd, [contender], plan.clients, broadcast=True)
    return [partial(_lifecycle, pair) for pair in made]


async def _lifecycle(pair: Pair) -> list[str]:
    ids, planner = secrets.token_hex(24), pair.planner
    headers = f"{new_key()}traceparent: 00-{ids[:32]}-{ids[32:]}-01\r\n"
    await planner.connection.write("POST", "/v1/tasks", planner.token, new_task(pair.to), headers)
    [task] = await pair.worker.claim()
    await pair.worker.complete(task)
    return [task.id]


def _processor_seconds(rounds: Sequence[Round]) -> float:
    return statistics.median(each.server_cores / each.rate for each in rounds)
