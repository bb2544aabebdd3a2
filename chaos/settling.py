"""After the faults: waits for the work to end, and then gathers the final state and the commands' files."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from chaos import notifications, rules
from chaos.history import (
    LIVE,
    Attention,
    Certificate,
    Event,
    History,
    Line,
    Receipt,
    Run,
    State,
    Task,
    UsageTotal,
)
from chaos.rules import OBSERVER
from chaos.stage import Stage

# A limit even while there is progress, so that work which loops for ever can't hang the trial.
_MOST_PATIENCES = 3
_CRASH = re.compile(r'Traceback \(most recent call last\)|^.*"stack": .*', re.MULTILINE)


async def settle(stage: Stage, working: Collection[asyncio.Task[None]], *, notifies: bool = True) -> History:
    """The history up to the moment when all work has ended, or the plan's `patience` has run out."""

    async def unfinished() -> list[str]:
        return [task.get_name() for task in working if not task.done()]

    async def hanging() -> list[str]:
        return list(rules.hanging(await _open_work(stage)))

    async def behind() -> list[str]:
        feeds = history.final.feeds
        return [
            f"{name} at {len(reading.events)}"
            for name, reading in stage.history.readings.items()
            if not reading.refusal and _last_id(reading.events) < _last_id(feeds[reading.agent])
        ]

    async def untold() -> list[str]:
        # An item that is settled before it could be sent is rightly left out.
        listed = await stage.api.walk(OBSERVER, "/v1/attention", Attention)
        history.still_needed = [item for item in history.final.attention if item in listed]
        history.notifications = list(stage.history.notifications)
        for count in ("notifications taken", "notifications refused"):
            history.counts[count] = stage.history.counts[count]
        return list(notifications.notified(history))

    stage.history.unanswered += await _until_none(stage, unfinished)
    for task in working:
        task.cancel()
    while True:
        stuck = await _until_none(stage, hanging)
        stage.note("the work has come to rest")
        head = await _head(stage)
        # Clients still run, as an operator may yet decide something. What they see later is left out.
        history = _gather_files(stage, stage.history.so_far())
        history.final = await _everything(stage)
        # The parts are read one by one. They are consistent only if no event came meanwhile.
        if head == await _head(stage) and (stuck or not any(rules.hanging(history.final))):
            break
    await _until_none(stage, behind)
    if notifies:
        await _until_none(stage, untold)
    history.readings = {
        name: replace(reading, events=[event for event in reading.events if event.id <= head])
        for name, reading in stage.history.readings.items()
    }
    return history


def _gather_files(stage: Stage, history: History) -> History:
    for files, name in ((history.chain_files, "chains"), (history.lock_files, "locks")):
        for file in (stage.folder / name).iterdir():
            files[file.name] = [msgspec.json.decode(line, type=Line) for line in _lines(file)]
    seen = {
        "task": (history.tasks, Task),
        "receipt": (history.receipts, Receipt),
        "certificate": (history.certificates, Certificate),
    }
    for file in (stage.folder / "turns").iterdir():
        for reply in map(msgspec.json.decode, _lines(file)):
            if reply["status"] < 300:
                kept, shape = seen[reply["kind"]]
                kept.append(msgspec.convert(reply["body"], shape))
            history.counts["deliveries refused"] += reply["body"].get("code") == "not_deliverable"
    history.surprises += crashes_in(stage.folder, "*.log", "replica-*/*.log")
    return history


def crashes_in(folder: Path, *patterns: str) -> list[str]:
    return [
        f"{log.relative_to(folder)} has {found[0]}"
        for pattern in patterns
        for log in folder.glob(pattern)
        if (found := _CRASH.search(log.read_text(errors="replace")))
    ]


async def _until_none(stage: Stage, left: Callable[[], Awaitable[list[str]]]) -> list[str]:
    """What remains once nothing has changed for the plan's `patience`. A slow machine just takes longer."""
    clock, patience = asyncio.get_running_loop().time, stage.plan.patience
    began = changed_at = clock()
    before = None
    while now := await left():
        if now != before:
            before, changed_at = now, clock()
        if clock() > min(changed_at + patience, began + _MOST_PATIENCES * patience):
            break
        await asyncio.sleep(0.5)
    return now


async def _open_work(stage: Stage) -> State:
    walk = stage.api.walk
    return State(
        tasks=await walk(OBSERVER, "/v1/tasks?" + "&".join(f"state={state}" for state in LIVE), Task),
        receipts=await walk(OBSERVER, "/v1/handoffs?state=requested&state=yielding", Receipt),
        runs=await walk(OBSERVER, "/v1/runs", Run),
        attention=await walk(OBSERVER, "/v1/attention", Attention),
        locks=[lock["name"] for lock in await walk(OBSERVER, "/v1/locks", dict)],
    )


async def _everything(stage: Stage) -> State:
    api, state = stage.api, await _open_work(stage)
    state.tasks = await api.walk(OBSERVER, "/v1/tasks", Task)
    state.receipts = await api.walk(OBSERVER, "/v1/handoffs", Receipt)
    state.usage_by_run = {each.key: each.usage for each in await api.walk(OBSERVER, "/v1/usage", UsageTotal)}
    for run in state.runs:
        if (reply := await api.get(OBSERVER, f"/v1/runs/{run.id}/certificate")).status != 404:
            state.certificates.append(reply.expect(Certificate))
    for agent in {reading.agent for reading in stage.history.readings.values()}:
        state.feeds[agent] = await api.walk(agent, "/v1/events", Event)
    return state


async def _head(stage: Stage) -> int:
    return int((await stage.api.get(OBSERVER, "/v1/events?cursor=now")).expect()["nextCursor"])


def _last_id(events: list[Event]) -> int:
    return events[-1].id if events else 0


def _lines(file: Path) -> list[bytes]:
    return file.read_bytes().split(b"\n")[:-1]
