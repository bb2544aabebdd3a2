"""Tasks of tens of kilobytes to megabytes, whose writes are each sent again after the last one."""

import base64
import itertools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from functools import partial
from random import Random
from typing import Any

from chaos.api import Reply, Unexpected
from chaos.history import Answer, Content, Task, Win
from chaos.stage import CLIENTS, PLANNER, Stage
from chaos.workloads.tasks import Batch, Claims, Fields

_AGENT = CLIENTS[1]
_MEGABYTE = 10**6
# With its escapes, this many characters nearly fill a request.
_HUGE_PART = 3_500_000
# These tasks are never abandoned, so a lapse would only leave their content untested.
_LEASE_SECONDS = 3600
# On a slow machine, hasty retries of megabytes would crowd out all other work.
_WAIT_SECONDS = 10
# The characters of a body, how many artifacts each update adds, and the characters of each of those.
_SHAPES = [
    (1_200_000, 1, 300_000),
    (20_000, 120, 1_000),
    (60_000, 5, 8_000),
    (30_000, 30, 100),
    (200_000, 2, 20_000),
]


@dataclass
class _Sent:
    """All that one task has been given so far."""

    subject: str
    body: str
    input: Any = None
    artifacts: list[Fields] = field(default_factory=list)
    output: str | None = None

    def as_new_task(self, queue: str) -> Fields:
        return {"to": _AGENT, "queue": queue, "subject": self.subject, "body": self.body, "input": self.input}

    @property
    def content(self) -> str | None:
        return Task("", "", 0, "", **vars(self)).content


@dataclass(frozen=True)
class _Write:
    who: str
    method: str
    path: str
    body: Fields
    key: str
    # For each task that the reply may show, by its subject, the digest that its content must have.
    contents: dict[str, str | None]


def work(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    # Two, so that even a brief trial has both a task of megabytes and one with hundreds of artifacts.
    for number in range(2):
        yield _keep_sending(stage, stage.plan.random(f"large {number}"), _SHAPES[number:] + _SHAPES[:number])


async def prepare_huge_task(stage: Stage, random: Random, port: int) -> Callable[[int], Awaitable[object]]:
    """Makes a task that is more than a socket's buffers hold. Returns how to complete it through a port."""
    queue, sent = stage.unique("huge"), _Sent(stage.unique("huge"), _text(random, _HUGE_PART))
    await _ask(stage, _write(stage, PLANNER, "POST", "/v1/tasks", sent.as_new_task(queue), [sent]), port)
    stage.sent += 1
    (task,) = await _claim(stage, queue, [sent], port)
    path, held = f"/v1/tasks/{task.id}", {"fence": task.fence}
    # A note's data stays in the task's row. Large artifacts are read apart, in a second and smaller result.
    note = held | {"data": _text(random, _HUGE_PART)}
    await _ask(stage, _write(stage, _AGENT, "PATCH", path, note, [sent]), port)
    return partial(_ask, stage, _write(stage, _AGENT, "PATCH", path, held | {"state": "Completed"}, [sent]))


async def _keep_sending(stage: Stage, random: Random, shapes: list[tuple[int, int, int]]) -> None:
    for shape in itertools.cycle(shapes):
        await _see_through(stage, random, *shape)
        await stage.rest(random.uniform(6, 18))
        if stage.calm.is_set():
            return


async def _see_through(stage: Stage, random: Random, size: int, artifacts: int, artifact_size: int) -> None:
    """One task by the single routes, or two with the same body by batches."""
    together = size < _MEGABYTE and random.random() < 0.5
    queue, body = stage.unique("large"), _text(random, size)
    sent = [_Sent(stage.unique("large"), body, [_text(random, size // 4)]) for _ in range(1 + together)]
    new = [each.as_new_task(queue) for each in sent]
    path, fields = ("/v1/tasks/batch", {"tasks": new}) if together else ("/v1/tasks", new[0])
    writes = [_write(stage, PLANNER, "POST", path, fields, sent)]
    await _ask(stage, writes[0])
    stage.sent += len(sent)
    held = {task.subject: task for task in await _claim(stage, queue, sent)}
    for last in (False, False, True):
        updates = []
        for each in sent:
            added = [_artifact(stage, random, artifact_size) for _ in range(artifacts)]
            each.artifacts += added
            each.output = _text(random, size // 2) if last else None
            ending = {"state": "Completed", "output": each.output} if last else {}
            task = held[each.subject]
            updates.append({"id": task.id, "fence": task.fence, "artifacts": added, **ending})
        path = "/v1/tasks/batch" if together else f"/v1/tasks/{updates[0].pop('id')}"
        writes.append(
            _write(stage, _AGENT, "PATCH", path, {"updates": updates} if together else updates[0], sent)
        )
        await _ask(stage, writes[-1])
    for write in writes:
        await _ask(stage, write)


async def _claim(stage: Stage, queue: str, sent: list[_Sent], port: int = 0) -> list[Task]:
    request = {"queues": [queue], "limit": len(sent), "leaseSeconds": _LEASE_SECONDS}
    won = await _ask(stage, write := _write(stage, _AGENT, "POST", "/v1/claims", request, sent), port)
    stage.history.wins += [Win(task.id, _AGENT, task.fence, write.key) for task in won]
    if len(won) != len(sent):
        raise Unexpected(f"a claim won {len(won)} of the {len(sent)} tasks in the queue {queue}")
    return won


def _write(stage: Stage, who: str, method: str, path: str, body: Fields, sent: list[_Sent]) -> _Write:
    return _Write(who, method, path, body, stage.api.new_key(), {each.subject: each.content for each in sent})


async def _ask(stage: Stage, write: _Write, port: int = 0) -> list[Task]:
    """Sends a write, for the first time or again, and records what its reply shows."""
    history = stage.history
    reply = await stage.api.call(
        write.who, write.method, write.path, write.body, write.key, _WAIT_SECONDS, port
    )
    if tasks := _tasks_in(reply, write.path):
        history.answers.append(Answer(write.key, [task.id for task in tasks]))
    history.tasks += tasks
    for task in tasks:
        sent = write.contents.get(task.subject)
        history.contents.append(Content(task.id, task.version, sent, task.content, reply.replayed))
        if reply.replayed:
            history.counts["replays with hundreds of artifacts"] += len(task.artifacts) >= 200
    history.counts["replays of over a megabyte"] += reply.replayed and len(reply.body) > _MEGABYTE
    return tasks


def _tasks_in(reply: Reply, path: str) -> list[Task]:
    if path == "/v1/claims":
        return reply.expect(Claims).tasks
    if path != "/v1/tasks/batch":
        return [reply.expect(Task)]
    results = reply.expect(Batch).results
    if problems := [result.problem for result in results if result.problem]:
        raise Unexpected(str(problems[0]))
    return [result.task for result in results]


def _artifact(stage: Stage, random: Random, size: int) -> Fields:
    return {"name": stage.unique("artifact"), "mediaType": "text/plain", "text": _text(random, size)}


def _text(random: Random, size: int) -> str:
    """It hardly compresses, and has many escapes and wide characters for a cut to fall into."""
    letters = base64.b64encode(random.randbytes(size * 3 // 4)).decode()
    return "\0🙂" + letters.replace("+", 'é"').replace("/", "\\\n")
