"""The event feed, as pages and as a stream."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from fastapi import Response

from taskward import wire
from taskward.domain.events import EventPageRequest, EventStreamRequest
from taskward.routers.table import Routes
from taskward.services import feed
from taskward.web import event_streams
from taskward.web.identity import Authenticated
from taskward.web.streaming import in_parts
from taskward.web.waiting import polls, streams
from taskward.wire import Code
from taskward.wire.text import json_lines

route = Routes("Events")

_PING_SECONDS = 15


@route(
    "GET", "/v1/events", query=EventPageRequest, reply=wire.Page[wire.Event], refusals=[Code.CURSOR_EXPIRED]
)
async def list_events(http: Authenticated) -> Response:
    """Lists events in commit order. With no cursor it starts at the oldest. `nextCursor` is always set."""
    waiting = polls.events(http.runtime, http.caller, http.query(EventPageRequest))
    return http.reply(await http.while_connected(waiting))


@route(
    "GET",
    "/v1/events/stream",
    query=EventStreamRequest,
    reply=event_streams.MEDIA_TYPE,
    headers={"Last-Event-ID": "Go on after this event. It overrides `cursor`."},
    refusals=[Code.CURSOR_EXPIRED],
)
async def stream_events(http: Authenticated) -> Response:
    """Streams the same events as server-sent events. If the stream ends, open it again from the last id."""
    request = http.query(EventStreamRequest)
    if last_id := http.header(b"last-event-id"):
        request = EventStreamRequest.parse({"cursor": last_id})
    # Read before replying, so that a bad cursor gets an error status and `now` is fixed before the reply.
    first = await http.run(feed.read_events, request.cursor, 1)

    async def frames() -> AsyncGenerator[bytes]:
        # If there is no event yet, a bare id tells the client where to resume should the stream break.
        yield b": open\n" + (_frames(first.items) if first.items else f"id: {first.next_cursor}\n\n".encode())
        batches = streams.events(http.runtime, http.caller, first.next_cursor, _PING_SECONDS)
        async with aclosing(batches):
            async for events in batches:
                yield _frames(events)

    return event_streams.reply(in_parts(http.runtime.memory, frames()))


def _frames(events: Sequence[wire.Event]) -> bytes:
    frames = (
        b"id: %d\nevent: %s\ndata: %s\n\n" % (e.id, e.type.encode(), json_lines.encode(e)) for e in events
    )
    return b"".join(frames) or b": ping\n\n"
