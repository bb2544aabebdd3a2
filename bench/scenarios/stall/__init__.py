"""Whether one caller can stall another: heartbeats beside each worst thing that the limits allow.

One agent, in a process of its own, sends a heartbeat 10 ms after the last was answered, for as long as a deed
lasts. Its longest wait may be 1 second plus 20 round trips to the database. PostgreSQL is behind a proxy,
which adds the round trip only during the deed. The server's resident size is sampled meanwhile. A deed that
fails, or whose effect is not found afterwards, is a miss, and so is a heartbeat that is refused.

Each module of deeds gets a new server and database. To add a deed, write a function there under
`@STORIES.add`: it prepares, acts inside `with scene.deed(...)`, and then checks the effect.
"""

import sys
import traceback
from collections.abc import Sequence
from contextlib import ExitStack

from bench.load import Plan
from bench.report import MEGABYTE, Outcome, Target, memory_under, table
from bench.scenarios.stall import crowds, dependencies, large_values, replicas, runs, timers
from bench.scenarios.stall.heartbeats import Heartbeats
from bench.scenarios.stall.scene import Result, Setting, Stories, new_scene
from harness.postgres import Cluster

MEGABYTES = 500
SETTINGS = [Setting("sqlite", 0), *(Setting("postgresql", milliseconds) for milliseconds in (0, 2, 20))]
ALL_STORIES = [each.STORIES for each in (dependencies, runs, timers, large_values, crowds, replicas)]


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    found: dict[Setting, list[Result]] = {each: [] for each in SETTINGS if each.database in databases}
    with ExitStack() as stack:
        heartbeats = stack.enter_context(Heartbeats())
        cluster = stack.enter_context(Cluster(durable=True)) if "postgresql" in databases else None
        for setting, results in found.items():
            for stories in ALL_STORIES:
                results += _play(stories, setting, plan, cluster, heartbeats)
    targets = [target for setting, results in found.items() for target in _targets(setting, results)]
    return Outcome([_table(found)], targets)


def _play(
    stories: Stories, setting: Setting, plan: Plan, cluster: Cluster | None, heartbeats: Heartbeats
) -> list[Result]:
    results: list[Result] = []
    left = stories.on(setting.database)
    # After a failure the server may still be at work, so the remaining stories get another.
    while left:
        with new_scene(setting, plan, cluster, heartbeats, stories.settings) as scene:
            while left:
                story, before = left.pop(0), len(scene.results)
                try:
                    story(scene)
                except Exception as error:
                    traceback.print_exc()
                    if len(scene.results) == before:
                        scene.results.append(Result(f"Preparing {story.__name__}", setting.allowance))
                    scene.results[-1].failure = repr(error)[:200]
                    break
            results += scene.results
    return results


def _targets(setting: Setting, results: list[Result]) -> list[Target]:
    if not results:
        return []
    misses = [each for each in results if each.miss]
    for each in misses:
        print(f"{setting}, {each.deed}: {each.miss}", file=sys.stderr)
    return [
        Target(f"{setting}, deeds that missed", f"{len(misses)} of {len(results)}", "none", not misses),
        memory_under(f"{setting}, memory", max(each.peak_memory for each in results), MEGABYTES),
    ]


def _table(found: dict[Setting, list[Result]]) -> str:
    by_deed: dict[str, dict[Setting, Result]] = {}
    for setting, results in found.items():
        for result in results:
            by_deed.setdefault(result.deed, {})[setting] = result
    rows = [["Allowed", *(f"{each.allowance * 1000:,.0f}" for each in found), str(MEGABYTES)]]
    for deed, results in by_deed.items():
        memory = max(each.peak_memory for each in results.values())
        waits = [_cell(results[each]) if each in results else "not run" for each in found]
        rows.append([deed, *waits, _marked(f"{memory / MEGABYTE:,.0f}", memory >= MEGABYTES * MEGABYTE)])
    return table(["Longest wait of a heartbeat, ms", *map(str, found), "Server MB"], rows)


def _cell(result: Result) -> str:
    text = "failed" if result.failure else "refused" if result.refusals else f"{result.wait * 1000:,.0f}"
    return _marked(text, bool(result.miss))


def _marked(text: str, missed: bool) -> str:
    return f"**{text}**" if missed else text
