"""Wide graphs: hundreds of tasks wait for one root, and a join waits for all of those."""

import asyncio
import itertools
from collections.abc import Coroutine, Iterator
from random import Random
from typing import Any

from chaos.history import Receipt, Task
from chaos.stage import CLIENTS, PLANNER, Stage
from chaos.workloads import tasks
from chaos.workloads.tasks import Fields

_QUEUE = "wide"
_AGENT = CLIENTS[2]
# How each attempt of a root ends. If none completes, the sender gives up on the dependents.
_FATES = [("Failed", "Canceled", "Completed"), ("Completed",), ("Canceled",), ("Completed",), ("Failed",)]
_ENDINGS = {"Completed": "completions", "Failed": "failures", "Canceled": "cancels"}


def work(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    yield _send_graphs(stage, stage.plan.random("graphs"))


def serve(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    """They fail and abandon some tasks, which are retried. A question would hold its join for good."""
    for agent in CLIENTS[:2]:
        yield tasks.take(stage, agent, _QUEUE, 100, asks=False)


async def _send_graphs(stage: Stage, random: Random) -> None:
    for width, fate in zip(itertools.cycle([220, 500, 300]), itertools.cycle(_FATES)):
        await _send_graph(stage, random, width, fate)
        await stage.rest(random.uniform(12, 30))
        if stage.calm.is_set():
            return


async def _send_graph(stage: Stage, random: Random, width: int, fate: tuple[str, ...]) -> None:
    root = await tasks.send(stage, {"to": _AGENT, "queue": "roots", "subject": stage.unique("root")})
    early = await _send(stage, [[root.id]] * (width - 20))
    joins = await _send(stage, [early])
    # The replacement of a cancelled dependent must wait for the root too, and the join for the replacement.
    await _cancel(stage, cancelled := random.sample(early, 2))
    for task_id in cancelled:
        await _reassign(stage, task_id, random.choice(CLIENTS[:2]))
    attempt_id = root.id
    for state in fate[:-1]:
        await _end(stage, attempt_id, state)
        await stage.rest(0.3)
        attempt_id = await _reassign(stage, attempt_id, _AGENT)
    # These are sent as their dependencies end.
    late, _ = await asyncio.gather(_send(stage, [[root.id]] * 20), _end(stage, attempt_id, fate[-1]))
    joins += await _send(stage, [early + late])
    if fate[-1] != "Completed":
        await stage.rest(0.3)
        # The two replacements and one join are left for a person.
        await _cancel(stage, [*early, *late, joins[0]])


async def _send(stage: Stage, dependencies: list[list[str]]) -> list[str]:
    """Sends one task for each list."""
    terms: Fields = {"to": "*", "queue": _QUEUE, "maxAttempts": 20}
    new = [terms | {"subject": stage.unique(_QUEUE), "dependsOn": each} for each in dependencies]
    task_ids = [task.id for task in await tasks.send_together(stage, new)]
    stage.history.dependencies |= zip(task_ids, dependencies, strict=True)
    return task_ids


async def _end(stage: Stage, root_id: str, state: str) -> None:
    async def move(who: str, to: str) -> None:
        replies = await stage.api.write(who, "PATCH", f"/v1/tasks/{root_id}", {"state": to})
        stage.history.tasks += [reply.expect(Task) for reply in replies]

    if state != "Canceled":
        await move(_AGENT, "Working")
    was_far = stage.database_is_far
    await move(PLANNER if state == "Canceled" else _AGENT, state)
    counts = stage.history.counts
    counts[f"{_ENDINGS[state]} with hundreds of dependents"] += 1
    counts["endings with hundreds of dependents and PostgreSQL far away"] += was_far and stage.database_is_far


async def _cancel(stage: Stage, task_ids: list[str]) -> None:
    await tasks.update_together(stage, PLANNER, [{"id": each, "state": "Canceled"} for each in task_ids])


async def _reassign(stage: Stage, task_id: str, agent: str) -> str:
    reply = await stage.api.make(
        PLANNER, f"/v1/tasks/{task_id}/handoffs", {"action": "reassign", "to": agent}
    )
    stage.history.receipts.append(receipt := reply.expect(Receipt))
    return receipt.replacement_task_id
