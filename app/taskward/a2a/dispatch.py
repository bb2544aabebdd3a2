"""Hands a request to the SDK's dispatchers, and keeps what they would let slip out of the reply."""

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

from taskward.a2a import numbers
from taskward.a2a.handler import Handler
from taskward.a2a.visit import Visit
from taskward.domain.refusals import Refusal
from taskward.wire import Code

log = structlog.get_logger()

# The SDK logs requests and their errors whole, and no log may hold a task's content.
logging.getLogger("a2a").setLevel(logging.CRITICAL + 1)

# The official client gives up after 5 silent seconds.
_PING_SECONDS = 2
_PLAIN_WORDS = {
    -32700: "The body is not JSON.",
    -32600: "This is not one JSON-RPC 2.0 request.",
    -32601: "There is no such method in this version of A2A.",
    -32602: "The parameters do not fit this method in this version of A2A.",
    -32603: "The server could not write its reply.",
    500: "The server could not write its reply.",
    -32009: "This method is not in the version that `A2A-Version` names. Send 1.0, or for 0.3 leave it out.",
}
_REST_WORDS = (
    "The request does not fit this operation in the version that `A2A-Version` names: 1.0, or none for 0.3."
)


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["visit"] = request.scope["visit"]
        if version := request.query_params.get("A2A-Version"):
            context.state["headers"].setdefault("a2a-version", version)
        return context


class _Failed(msgspec.Struct):
    error: dict[str, Any] | None = None


_HANDLER = Handler()
[_JSON_RPC] = create_jsonrpc_routes(_HANDLER, "/", _Contexts(), enable_v0_3_compat=True)
# Without the mount of `/{tenant}`, which would answer for any path.
_REST = [
    r for r in create_rest_routes(_HANDLER, _Contexts(), enable_v0_3_compat=True) if isinstance(r, Route)
]


async def json_rpc(visit: Visit, body: bytes) -> Response:
    return await _dispatch(visit, _JSON_RPC.endpoint, body, {}, "application/json")


async def rest(visit: Visit, path: str, body: bytes) -> Response:
    known = False
    for route in _REST:
        if found := route.path_regex.match(path):
            known = True
            if visit.http.request.method in (route.methods or ()):
                names = {
                    name: value.replace("%2F", "/").replace("%25", "%")
                    for name, value in found.groupdict().items()
                }
                media_type = "application/json" if visit.legacy else "application/a2a+json"
                return await _dispatch(visit, route.endpoint, body, names, media_type)
    if known:
        raise Refusal(Code.METHOD_NOT_ALLOWED, "This A2A operation takes another HTTP method.")
    raise Refusal(Code.NOT_FOUND, "A2A has no such operation.")


async def _dispatch(
    visit: Visit,
    endpoint: Callable[[Request], Awaitable[Response]],
    body: bytes,
    names: dict[str, str],
    media_type: str,
) -> Response:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body}

    request = Request({**visit.http.request.scope, "path_params": names, "visit": visit}, receive)
    replying = asyncio.ensure_future(endpoint(request))
    try:
        while not (await asyncio.wait([replying], timeout=_PING_SECONDS))[0]:
            if visit.accepted:
                return StreamingResponse(_kept_alive(visit, replying), media_type=media_type)
    except BaseException:
        replying.cancel()
        raise
    reply = replying.result()
    if isinstance(reply, EventSourceResponse):
        events = _events(visit, reply.body_iterator)
        # 0.3's streams start before the handler has run, and a refusal needs its HTTP status.
        first = await anext(events)
        if visit.failure is not None:
            await events.aclose()
            raise visit.failure
        return EventSourceResponse(_resumed(visit, first, events), ping=_PING_SECONDS)
    body = _fit_to_show(visit, bytes(reply.body))
    if visit.failure is not None:
        raise visit.failure
    return Response(body, 400 if reply.status_code == 500 else reply.status_code, media_type=reply.media_type)


async def _events(visit: Visit, events: Any) -> AsyncGenerator[ServerSentEvent]:
    """Each of the SDK's four streams yields its events in another form."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, str):
                event = {"data": event}
            fields = event if isinstance(event, dict) else vars(event)
            yield ServerSentEvent(_fit_to_show(visit, fields["data"]).decode(), event=fields.get("event"))


async def _resumed(
    visit: Visit, first: ServerSentEvent, events: AsyncGenerator[ServerSentEvent]
) -> AsyncIterator[ServerSentEvent]:
    async with aclosing(events):
        yield first
        async for event in events:
            yield event
    _log_late_failure(visit)


async def _kept_alive(visit: Visit, replying: asyncio.Future[Response]) -> AsyncIterator[bytes]:
    """A blocking send may take hours. White space ahead of its JSON tells clients and proxies to wait."""
    try:
        while not replying.done():
            yield b"\n"
            await asyncio.wait([replying], timeout=_PING_SECONDS)
        yield _fit_to_show(visit, bytes(replying.result().body))
        _log_late_failure(visit)
    finally:
        replying.cancel()


def _log_late_failure(visit: Visit) -> None:
    """Once a reply has begun, no exception handler of the server's hears of it."""
    if visit.failure is not None and not isinstance(visit.failure, Refusal):
        log.error("a2a_reply_failed", exc_info=visit.failure)


def _fit_to_show(visit: Visit, text: bytes | str) -> bytes:
    """With whole numbers, and with plain words in place of any exception's text."""
    if visit.explained or msgspec.json.decode(text, type=_Failed).error is None:
        return numbers.rewritten(text)
    whole = msgspec.json.decode(text)
    error = whole["error"]
    if visit.reached:
        visit.failure = RuntimeError("the A2A SDK could not write the handler's reply")
    # Otherwise what the SDK calls its own failure was its reading of the request.
    elif error["code"] == -32603:
        error["code"] = -32602
    elif error["code"] == 500:
        error |= {"code": 400, "status": "INVALID_ARGUMENT"}
    error["message"] = _PLAIN_WORDS.get(error["code"], _REST_WORDS)
    key = "data" if "jsonrpc" in whole else "details"
    details = error.pop(key, None)
    if isinstance(details, list):
        error[key] = [detail | {"metadata": {}} for detail in details if "reason" in detail]
    return msgspec.json.encode(whole)
