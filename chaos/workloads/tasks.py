"""Plain tasks over HTTP: the bulk in batches, some alone, and some that several agents fight for."""

import asyncio
from collections.abc import Coroutine, Iterator
from random import Random
from typing import Any

from chaos.api import Reply, Unexpected
from chaos.history import Answer, Receipt, Shown, Task, Win
from chaos.stage import CLIENTS, LEASE_SECONDS, PLANNER, Stage

Fields = dict[str, Any]

_LARGEST_BATCH = 400


class _Problem(Shown):
    code: str
    detail: str = ""
    task: Task | None = None


class _Result(Shown):
    status: int
    task: Task | None = None
    problem: _Problem | None = None


class Batch(Shown):
    results: list[_Result]


class Claims(Shown):
    tasks: list[Task]


def work(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    for number in range(3):
        yield _send_batches(stage, stage.plan.random(f"batches {number}"))
        yield send_singly(stage, stage.plan.random(f"singles {number}"))
    for number in range(2):
        yield _fight(stage, stage.plan.random(f"fights {number}"))


def serve(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    for agent in CLIENTS:
        yield take(stage, agent, "batched", _LARGEST_BATCH)
        yield take(stage, agent, "single", 2)


async def send(stage: Stage, fields: Fields) -> Task:
    made = [reply.expect(Task) for reply in await stage.api.write(PLANNER, "POST", "/v1/tasks", fields)]
    stage.history.tasks += made
    stage.sent += 1
    return made[0]


async def send_together(stage: Stage, tasks: list[Fields]) -> list[Task]:
    stage.sent += len(tasks)
    for reply in await stage.api.write(PLANNER, "POST", "/v1/tasks/batch", {"tasks": tasks}):
        made = []
        for fields, result in zip(tasks, reply.expect(Batch).results, strict=True):
            if result.task is None or result.task.input != fields.get("input"):
                raise Unexpected(f"{fields} was answered with {result}")
            made.append(result.task)
        stage.history.tasks += made
    return made


def _new_task(stage: Stage, random: Random, queue: str) -> Fields:
    fields = {"to": random.choice(["*", "*", *CLIENTS]), "queue": queue, "subject": stage.unique(queue)}
    sometimes = [{"maxAttempts": 2}, {"priority": "high"}, {"ttlSeconds": 1}, {}]
    return fields | {"input": [random.getrandbits(60), "\0é"]} | random.choices(sometimes, [20, 10, 1, 69])[0]


async def _send_batches(stage: Stage, random: Random) -> None:
    plan, clock = stage.plan, asyncio.get_running_loop().time
    began, rate = clock(), plan.tasks / plan.seconds
    while not stage.calm.is_set():
        if (behind := rate * (clock() - began) - stage.sent) <= 0:
            await stage.rest(0.05)
            continue
        size = min(random.randint(10, max(100, int(rate))) + int(behind / 4), _LARGEST_BATCH)
        await send_together(stage, [_new_task(stage, random, "batched") for _ in range(size)])


async def send_singly(stage: Stage, random: Random) -> None:
    while not stage.calm.is_set():
        await send(stage, _new_task(stage, random, "single"))
        await stage.rest(random.uniform(0, 0.8))


async def take(stage: Stage, agent: str, queue: str, limit: int, *, asks: bool = True) -> None:
    random = stage.plan.random(f"{agent} {queue}")
    claim = {"queues": [queue], "limit": limit, "leaseSeconds": LEASE_SECONDS, "wait": 3}
    while True:
        won = _won(stage, agent, await stage.api.write(agent, "POST", "/v1/claims", claim))
        if not stage.calm.is_set():
            # The others are left to their leases, as by a worker that has crashed.
            won = [task for task in won if random.random() > 0.005]
        notes = [_note(stage, task) for task in won if random.random() < (0.05 if limit > 2 else 0.5)]
        for updates in (notes, [_ending(stage, random, task, asks) for task in won]):
            if queue == "single":
                for update in updates:
                    await _update(stage, agent, update)
            elif updates:
                await update_together(stage, agent, updates)


async def _fight(stage: Stage, random: Random) -> None:
    """Every client claims one broadcast at once, and its sender may cancel it as the winner completes it."""

    async def contend(agent: str, task: Task, leased: bool, ending: Fields) -> None:
        if leased:
            claim = {"taskId": task.id, "leaseSeconds": LEASE_SECONDS}
            replies = await stage.api.write(agent, "POST", "/v1/claims", claim)
        else:
            replies = await stage.api.write(agent, "PATCH", f"/v1/tasks/{task.id}", {"state": "Working"})
        for held in _won(stage, agent, replies, leased=leased):
            cancel = [_update(stage, PLANNER, {"id": task.id, "state": "Canceled"})] if contested else []
            seen, *_ = await asyncio.gather(_update(stage, agent, ending | {"fence": held.fence}), *cancel)
            if seen and seen.handoff_id:
                report = {"state": "released", "fence": held.fence}
                replies = await stage.api.write(agent, "PATCH", f"/v1/handoffs/{seen.handoff_id}", report)
                stage.history.receipts += [reply.expect(Receipt) for reply in replies]

    while not stage.calm.is_set():
        task = await send(stage, {"to": "*", "queue": "fought", "subject": stage.unique("fought")})
        contested = random.random() < 0.4
        await asyncio.gather(
            *(contend(agent, task, random.random() < 0.7, _completion(stage, task)) for agent in CLIENTS)
        )
        await stage.rest(random.uniform(0, 0.8))


def _note(stage: Stage, task: Task) -> Fields:
    """A change that adds an artifact. Unlike a transition, it would succeed if it were applied twice."""
    artifact = {"name": stage.unique("artifact"), "mediaType": "text/plain", "text": "Halfway"}
    return {"id": task.id, "fence": task.fence, "artifacts": [artifact]}


def _completion(stage: Stage, task: Task) -> Fields:
    return {"id": task.id, "fence": task.fence, "state": "Completed", "output": stage.unique("output")}


def _ending(stage: Stage, random: Random, task: Task, asks: bool) -> Fields:
    held = {"id": task.id, "fence": task.fence}
    failure = held | {"state": "Failed", "message": "No luck"}
    question = held | {"state": "InputRequired", "message": "May I?", "needsHuman": True}
    return random.choices([_completion(stage, task), failure, question], [979, 20, asks])[0]


def _won(stage: Stage, agent: str, replies: list[Reply], *, leased: bool = True) -> list[Task]:
    history, won = stage.history, {}
    for reply in replies:
        if not reply.ok:
            _record(stage, {}, _result(reply))
        elif tasks := reply.read(Claims).tasks if leased else [reply.read(Task)]:
            history.tasks += tasks
            history.answers.append(Answer(reply.key, [task.id for task in tasks]))
            history.wins += [Win(task.id, agent, task.fence, reply.key) for task in tasks]
            won |= {task.id: task for task in tasks}
    return list(won.values())


async def _update(stage: Stage, agent: str, update: Fields) -> Task | None:
    body = {name: value for name, value in update.items() if name != "id"}
    replies = await stage.api.write(agent, "PATCH", f"/v1/tasks/{update['id']}", body)
    return [_record(stage, update, _result(reply)) for reply in replies].pop()


async def update_together(stage: Stage, agent: str, updates: list[Fields]) -> None:
    for reply in await stage.api.write(agent, "PATCH", "/v1/tasks/batch", {"updates": updates}):
        for update, result in zip(updates, reply.expect(Batch).results, strict=True):
            _record(stage, update, result)


def _result(reply: Reply) -> _Result:
    if reply.ok:
        return _Result(reply.status, reply.read(Task))
    return _Result(reply.status, problem=reply.read(_Problem))


def _record(stage: Stage, update: Fields, result: _Result) -> Task | None:
    """Records the tasks in replies. A conflict includes its task, which must be durable too."""
    history, task = stage.history, result.task
    if result.problem:
        if result.status != 409:
            history.surprises.append(f"{update} was refused with {result.problem}")
        task = result.problem.task
        history.counts["claims lost to a rival"] += result.problem.code == "already_claimed"
        history.refused_outputs += [update["output"]] if "output" in update else []
    elif task and update.get("output") not in (None, task.output):
        raise Unexpected(f"{update} was answered with {task}")
    history.tasks += [task] if task else []
    return task
