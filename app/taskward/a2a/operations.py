"""A2A's operations on tasks. Each takes a request that has been understood, and writes its own reply.

A reply is written in the thread that read the task, so a large one never takes the event loop's time.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial

import structlog
from a2a.utils import errors
from fastapi import Response
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse

from taskward import wire
from taskward.a2a import cards, replies
from taskward.a2a.bindings import Binding, a2a_error, frame
from taskward.a2a.incoming import IncomingRequest
from taskward.domain.fields import PageRequest
from taskward.domain.refusals import Refusal
from taskward.domain.tasks.conversations import Conversation, Shown, waits_for_caller
from taskward.domain.tasks.requests import TaskPageRequest
from taskward.services.identity import agents
from taskward.services.tasks import conversations
from taskward.services.tasks.conversations import Accepted
from taskward.web import heavy_work, streaming
from taskward.web.waiting.conversations import follow_conversation, wait_for_pause
from taskward.wire import BROADCAST, Code, Kind
from taskward.wire.text import json_lines

log = structlog.get_logger()

Show = Callable[[Conversation], bytes]

# The official client gives up after 5 silent seconds.
_PING_SECONDS = 2


async def send(incoming: IncomingRequest, binding: Binding, length: int | None) -> Response:
    def show(conversation: Conversation) -> bytes:
        return binding.event("task", replies.task(conversation, incoming.server_url, length))

    accepted, http = await _accept(incoming), incoming.http
    if (bookmark := accepted.waits_from) is None:
        return binding.reply((await _shown(incoming, accepted.task_id, accepted.conversation, show)).take())
    with suppress(TimeoutError):
        async with asyncio.timeout(_PING_SECONDS):
            return binding.reply(await wait_for_pause(http.runtime, http.caller, bookmark, show))

    async def result() -> AsyncGenerator[bytes]:
        try:
            yield await wait_for_pause(http.runtime, http.caller, bookmark, show)
        except Exception as error:
            yield json_lines.encode(binding.error(_late(error)))

    # It may take hours. White space ahead of the JSON tells clients and proxies to wait.
    kept_alive = streaming.with_pings(result(), b"\n", _PING_SECONDS, at_once=True)
    return StreamingResponse(
        streaming.in_parts(http.runtime.memory, kept_alive), media_type=binding.media_type
    )


async def send_and_stream(incoming: IncomingRequest, binding: Binding, length: int | None) -> Response:
    async def begin() -> Shown:
        accepted = await _accept(incoming)
        show = partial(_first_frame, incoming, binding, length)
        return await _shown(incoming, accepted.task_id, accepted.conversation, show)

    try:
        first = await begin()
    except Refusal as refusal:
        return _refused_stream(binding, refusal)
    return _stream(incoming, binding, first, until_asked=True)


async def subscribe(incoming: IncomingRequest, binding: Binding, task_id: str) -> Response:
    incoming.forget_body()
    try:
        first = await _shown(incoming, task_id, None, partial(_first_frame, incoming, binding, None))
        if not first.state.live:
            raise Refusal(Code.INVALID_TRANSITION, f"The task is {first.state}. Get it, for its result.")
    except Refusal as refusal:
        return _refused_stream(binding, refusal)
    return _stream(incoming, binding, first, until_asked=False)


async def get(incoming: IncomingRequest, binding: Binding, task_id: str, length: int | None) -> Response:
    shown = await _shown(incoming, task_id, None, partial(_task, incoming, binding, length))
    return binding.reply(shown.take())


async def cancel(incoming: IncomingRequest, binding: Binding, task_id: str) -> Response:
    try:
        conversation = await incoming.http.run(conversations.cancel, task_id)
    except Refusal as refusal:
        if (error := a2a_error(refusal, conflict=errors.TaskNotCancelableError)) is None:
            raise
        return binding.error_reply(error)
    shown = await _shown(incoming, task_id, conversation, partial(_task, incoming, binding, None))
    return binding.reply(shown.take())


async def list_tasks(
    incoming: IncomingRequest,
    binding: Binding,
    request: TaskPageRequest,
    length: int | None,
    *,
    artifacts: bool,
    matches_none: bool,
) -> Response:
    def show(page: wire.Page[Conversation], total: int) -> bytes:
        tasks = [replies.task(each, incoming.server_url, length, artifacts) for each in page.items]
        return binding.result(
            {
                "tasks": [{"artifacts": []} | each for each in tasks] if artifacts else tasks,
                "nextPageToken": page.next_cursor or "",
                "pageSize": request.limit,
                "totalSize": total,
            }
        )

    if matches_none:
        return binding.reply(show(wire.Page([], None, False), 0))
    return binding.reply(await incoming.http.run(conversations.list_latest, request, length != 0, show))


async def extended_card(incoming: IncomingRequest, binding: Binding) -> Response:
    agent, team = None, []
    if incoming.to != BROADCAST:
        agent = await incoming.http.run(agents.get_agent, incoming.to)
    else:
        everyone = (await incoming.http.run(agents.list_agents, PageRequest(limit=500))).items
        team = [each for each in everyone if each.active and each.kind is Kind.AGENT]
    return binding.reply(
        await heavy_work.run(
            cards.values([agent] if agent else team),
            lambda: binding.card(cards.card(agent, incoming.server_url(), team)),
        )
    )


async def _accept(incoming: IncomingRequest) -> Accepted:
    assert incoming.call is not None
    accepted = await incoming.http.runtime.run(incoming.call)
    incoming.forget_body()
    return accepted


async def _shown(incoming: IncomingRequest, task_id: str, known: Conversation | None, show: Show) -> Shown:
    """A write returns its conversation only if that is small."""
    if known is not None:
        return Shown(known, show)
    return await incoming.http.run(conversations.read_shown, task_id, None, show)


def _task(
    incoming: IncomingRequest, binding: Binding, length: int | None, conversation: Conversation
) -> bytes:
    return binding.task(replies.task(conversation, incoming.server_url, length))


def _first_frame(
    incoming: IncomingRequest, binding: Binding, length: int | None, conversation: Conversation
) -> bytes:
    return frame(binding.event("task", replies.task(conversation, incoming.server_url, length)))


def _stream(incoming: IncomingRequest, binding: Binding, first: Shown, *, until_asked: bool) -> Response:
    http, ended = incoming.http, until_asked and waits_for_caller(first.state)

    def show(news: Conversation) -> bytes:
        nonlocal ended
        frames = []
        for step in news.steps:
            frames += [
                frame(binding.event(*each)) for each in replies.updates(news, step, incoming.server_url)
            ]
            if ended := until_asked and waits_for_caller(step.entry.state):
                break
        return b"".join(frames)

    async def frames() -> AsyncGenerator[bytes]:
        yield first.take()
        if ended:
            return
        try:
            async with aclosing(
                follow_conversation(http.runtime, http.caller, first.bookmark, show)
            ) as later:
                async for news in later:
                    if news.text:
                        yield news.take()
                    if ended:
                        return
        except Exception as error:
            yield binding.error_frame(_late(error))

    # Its own pings could come between the parts of one frame.
    pinged = streaming.with_pings(frames(), b": ping\r\n\r\n", _PING_SECONDS)
    return EventSourceResponse(streaming.in_parts(http.runtime.memory, pinged), ping=0)


def _refused_stream(binding: Binding, refusal: Refusal) -> Response:
    """Only 0.3's JSON-RPC has its error as an event."""
    if not (binding.json_rpc and binding.legacy) or (error := a2a_error(refusal)) is None:
        raise refusal
    return Response(binding.error_frame(error), media_type="text/event-stream")


def _late(error: Exception) -> errors.A2AError:
    """For a failure after the reply has begun, which the server's middleware never sees."""
    if not isinstance(error, Refusal):
        log.error("a2a_reply_failed", exc_info=error)
    return a2a_error(error) or errors.InternalError(
        "The server could not go on. Subscribe to the task again."
    )
