"""Followers of the event feed, which keep nothing but a cursor across a break."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import closing, suppress
from typing import Any

import msgspec

from chaos.api import Page
from chaos.connection import Connection
from chaos.history import Event, Reading
from chaos.rules import OBSERVER
from chaos.stage import CLIENTS, WORKERS, Stage

# The server pings every 15 seconds.
_SILENCE_SECONDS = 20


def serve(stage: Stage) -> Iterator[Coroutine[Any, Any, None]]:
    followers = (
        (_by_pages, OBSERVER),
        (_by_stream, OBSERVER),
        (_by_pages, WORKERS[0]),
        (_by_stream, CLIENTS[0]),
    )
    for follow, agent in followers:
        name = f"{agent}{follow.__name__.replace('_', ' ')}"
        stage.history.readings[name] = reading = Reading(agent)
        yield follow(stage, reading)


async def _by_pages(stage: Stage, reading: Reading) -> None:
    random, cursor = stage.plan.random(f"pages {reading.agent}"), "0"
    while True:
        path = f"/v1/events?cursor={cursor}&wait=2&limit={random.choice([20, 500, 500])}"
        reply = await stage.api.get(reading.agent, path, wait=2)
        if not reply.ok:
            reading.refusal = reply.body.decode()
            return
        page = reply.read(Page[Event])
        reading.events += page.items
        stage.history.counts["pages asked for again"] += reply.tries > 1
        cursor = page.next_cursor
        await asyncio.sleep(0 if page.has_more else 0.1)


async def _by_stream(stage: Stage, reading: Reading) -> None:
    random, last_id = stage.plan.random(f"stream {reading.agent}"), "0"
    while True:
        headers = {"Authorization": f"Bearer {stage.api.tokens[reading.agent]}", "Last-Event-ID": last_id}
        with suppress(OSError), closing(await Connection.open(random.choice(stage.api.ports))) as connection:
            unread, resumed = b"", last_id != "0"
            async with asyncio.timeout(_SILENCE_SECONDS) as silence:
                async for part in connection.exchange("GET", "/v1/events/stream", headers):
                    silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)
                    if 400 <= connection.status < 500 and connection.status != 429:
                        reading.refusal = part.decode()
                        return
                    stage.history.counts["streams resumed"] += resumed and connection.status == 200
                    resumed = False
                    *frames, unread = (unread + part).split(b"\n\n")
                    for frame in frames:
                        fields = dict(line.partition(b": ")[::2] for line in frame.split(b"\n"))
                        last_id = fields.get(b"id", b"").decode() or last_id
                        if b"data" in fields:
                            reading.events.append(msgspec.json.decode(fields[b"data"], type=Event))
        await asyncio.sleep(0.1)
