"""Passes a request to the SDK's dispatchers, and keeps exceptions' text out of their replies."""

import asyncio
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import msgspec
import structlog
from a2a.server.context import ServerCallContext
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.routing import Route

from taskward.a2a import numbers, stand_ins, versions
from taskward.a2a.handler import Handler
from taskward.a2a.incoming import IncomingRequest
from taskward.domain.refusals import Refusal
from taskward.web import bodies
from taskward.web.json_rpc import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
)
from taskward.web.paths import unescape
from taskward.wire import Code
from taskward.wire.text import json_lines

log = structlog.get_logger()

# The SDK logs requests and their errors whole, and no log may hold a task's content.
logging.getLogger("a2a").setLevel(logging.CRITICAL + 1)

# The official client gives up after 5 silent seconds.
_PING_SECONDS = 2
_VERSION_NOT_SUPPORTED = -32009
_ERROR_MESSAGES = {
    PARSE_ERROR: "The body is not JSON.",
    INVALID_REQUEST: "This is not one JSON-RPC 2.0 request.",
    METHOD_NOT_FOUND: "There is no such method in this version of A2A.",
    INVALID_PARAMS: "The parameters do not fit this method in this version of A2A.",
    INTERNAL_ERROR: "The server could not write its reply.",
    500: "The server could not write its reply.",
    _VERSION_NOT_SUPPORTED: (
        "`A2A-Version` must be the version that this method belongs to: 1.0, or 0.3, which is the default."
    ),
}
_REST_ERROR_MESSAGE = (
    "The request does not fit this operation in the version that `A2A-Version` names: 1.0, or none for 0.3."
)


class _ContextBuilder(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["incoming"] = request.scope["incoming"]
        # The SDK compares only the major number, but it refuses a value that is no version at all.
        version = versions.requested(request)
        context.state["headers"]["a2a-version"] = version if version in versions.SERVED else "unsupported"
        return context


class _ErrorField(msgspec.Struct):
    error: dict[str, Any] | None = None


_HANDLER = Handler()
[_JSON_RPC] = create_jsonrpc_routes(_HANDLER, "/", _ContextBuilder(), enable_v0_3_compat=True)
# This leaves out the SDK's `/{tenant}` mount, which would match any path.
_REST = [
    r
    for r in create_rest_routes(_HANDLER, _ContextBuilder(), enable_v0_3_compat=True)
    if isinstance(r, Route)
]


async def json_rpc(incoming: IncomingRequest, body: bytes) -> Response:
    return await _dispatch(incoming, _JSON_RPC.endpoint, body, {}, "application/json")


async def rest(incoming: IncomingRequest, path: str, body: bytes) -> Response:
    known = False
    for route in _REST:
        if found := route.path_regex.match(path):
            known = True
            if incoming.http.request.method in (route.methods or ()):
                names = {name: unescape(value) for name, value in found.groupdict().items()}
                media_type = "application/json" if incoming.legacy else "application/a2a+json"
                return await _dispatch(incoming, route.endpoint, body, names, media_type)
    if known:
        raise Refusal(Code.METHOD_NOT_ALLOWED, "This A2A operation takes another HTTP method.")
    raise Refusal(Code.NOT_FOUND, "A2A has no such operation.")


async def _dispatch(
    incoming: IncomingRequest,
    endpoint: Callable[[Request], Awaitable[Response]],
    body: bytes,
    names: dict[str, str],
    media_type: str,
) -> Response:
    request = Request(
        {**incoming.http.request.scope, "path_params": names, "incoming": incoming}, bodies.replay(body)
    )
    replying = asyncio.ensure_future(_reply(incoming, endpoint, request))
    try:
        while not (await asyncio.wait([replying], timeout=_PING_SECONDS))[0]:
            if incoming.accepted:
                return StreamingResponse(_kept_alive(incoming, replying), media_type=media_type)
    except BaseException:
        replying.cancel()
        raise
    reply = replying.result()
    if isinstance(reply, EventSourceResponse):
        events = _events(incoming, reply.body_iterator)
        # A 0.3 stream starts before the handler runs. Wait for an event, so a refusal can set the status.
        first = await anext(events)
        if incoming.failure is not None:
            await events.aclose()
            raise incoming.failure
        return EventSourceResponse(_resumed(incoming, first, events), ping=_PING_SECONDS)
    if incoming.failure is not None:
        raise incoming.failure
    return reply


async def _reply(
    incoming: IncomingRequest, endpoint: Callable[[Request], Awaitable[Response]], request: Request
) -> Response:
    async def cleaned() -> Response:
        reply = await endpoint(request)
        if isinstance(reply, EventSourceResponse):
            return reply
        status = 400 if reply.status_code == 500 else reply.status_code
        return Response(_cleaned(incoming, bytes(reply.body)), status, media_type=reply.media_type)

    return await incoming.stepper.run(cleaned())


async def _events(incoming: IncomingRequest, events: Any) -> AsyncGenerator[ServerSentEvent]:
    """Converts to one type the events of the SDK's four kinds of stream, which each use their own."""

    async def next_event() -> ServerSentEvent | None:
        if (event := await anext(events, None)) is None:
            return None
        if isinstance(event, str):
            event = {"data": event}
        fields = event if isinstance(event, dict) else vars(event)
        return ServerSentEvent(_cleaned(incoming, fields["data"]).decode(), event=fields.get("event"))

    async with incoming.opened, aclosing(events):
        while (event := await incoming.stepper.run(next_event())) is not None:
            yield event


async def _resumed(
    incoming: IncomingRequest, first: ServerSentEvent, events: AsyncGenerator[ServerSentEvent]
) -> AsyncIterator[ServerSentEvent]:
    async with aclosing(events):
        yield first
        async for event in events:
            yield event
    _log_late_failure(incoming)


async def _kept_alive(incoming: IncomingRequest, replying: asyncio.Future[Response]) -> AsyncIterator[bytes]:
    """A blocking send may take hours. White space ahead of its JSON tells clients and proxies to wait."""
    try:
        while not replying.done():
            yield b"\n"
            await asyncio.wait([replying], timeout=_PING_SECONDS)
        yield bytes(replying.result().body)
        _log_late_failure(incoming)
    finally:
        replying.cancel()


def _log_late_failure(incoming: IncomingRequest) -> None:
    """Logs a failure that comes after the reply has begun, which the server's middleware never sees."""
    if incoming.failure is not None and not isinstance(incoming.failure, Refusal):
        log.error("a2a_reply_failed", exc_info=incoming.failure)


def _cleaned(incoming: IncomingRequest, text: bytes | str) -> bytes:
    """The SDK's reply with its integers restored, and a fixed message in place of an exception's text."""
    if incoming.explained or msgspec.json.decode(text, type=_ErrorField).error is None:
        return json_lines.escape(stand_ins.filled(numbers.rewritten(text)))
    whole = msgspec.json.decode(text)
    error = whole["error"]
    if incoming.reached:
        incoming.failure = RuntimeError("the A2A SDK could not write the handler's reply")
    # The handler never ran, so an internal error means that the SDK could not parse the request.
    elif error["code"] == INTERNAL_ERROR:
        # Its 0.3 methods report a wrong version in the same way.
        wrong_version = incoming.legacy and versions.requested(incoming.http.request) != "0.3"
        error["code"] = _VERSION_NOT_SUPPORTED if wrong_version else INVALID_PARAMS
    elif error["code"] == 500:
        error |= {"code": 400, "status": "INVALID_ARGUMENT"}
    error["message"] = _ERROR_MESSAGES.get(error["code"], _REST_ERROR_MESSAGE)
    key = "data" if "jsonrpc" in whole else "details"
    details = error.pop(key, None)
    if isinstance(details, list):
        error[key] = [detail | {"metadata": {}} for detail in details if "reason" in detail]
    return json_lines.encode(whole)
