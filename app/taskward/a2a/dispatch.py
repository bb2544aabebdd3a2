"""Hands a request to the SDK's dispatchers, and keeps what they would let slip out of the reply."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

import msgspec
from a2a.server.context import ServerCallContext
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.routing import Match, Route

from taskward.a2a import numbers
from taskward.a2a.handler import Handler
from taskward.a2a.visit import Visit
from taskward.domain.refusals import Refusal
from taskward.wire import Code

# The SDK logs requests and their errors whole, and no log may hold a task's content.
logging.getLogger("a2a").setLevel(logging.CRITICAL + 1)

# The official client gives up after 5 silent seconds.
_PING_SECONDS = 2
_PLAIN_WORDS = {
    -32700: "The body is not JSON.",
    -32600: "This is not one JSON-RPC 2.0 request.",
    -32601: "There is no such method in this version of A2A.",
    -32602: "The parameters do not fit this method in this version of A2A.",
    -32603: "The server could not read this request.",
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
    scope = {**visit.http.request.scope, "path": path, "root_path": "", "path_params": {}}
    matches = [(route, *route.matches(scope)) for route in _REST]
    for route, match, found in matches:
        if match is Match.FULL:
            names = {
                name: value.replace("%2F", "/").replace("%25", "%")
                for name, value in found["path_params"].items()
            }
            media_type = "application/json" if visit.legacy else "application/a2a+json"
            return await _dispatch(visit, route.endpoint, body, names, media_type)
    if any(match is Match.PARTIAL for _, match, _ in matches):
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
                return StreamingResponse(_kept_alive(replying), media_type=media_type)
    except BaseException:
        replying.cancel()
        raise
    reply = replying.result()
    if isinstance(reply, EventSourceResponse):
        return EventSourceResponse(_events(reply.body_iterator), ping=_PING_SECONDS)
    if visit.failure is not None:
        raise visit.failure
    reply = reply if visit.explained else _without_exception_text(reply)
    return Response(numbers.rewritten(bytes(reply.body)), reply.status_code, media_type=reply.media_type)


async def _events(events: Any) -> AsyncIterator[ServerSentEvent]:
    """Each of the SDK's four streams yields its events in another form."""
    async with aclosing(events):
        async for event in events:
            fields = (
                {"data": event}
                if isinstance(event, str)
                else event
                if isinstance(event, dict)
                else vars(event)
            )
            yield ServerSentEvent(numbers.rewritten(fields["data"]).decode(), event=fields.get("event"))


async def _kept_alive(replying: asyncio.Future[Response]) -> AsyncIterator[bytes]:
    """A blocking send may take hours. White space ahead of its JSON tells clients and proxies to wait."""
    try:
        while not replying.done():
            yield b"\n"
            await asyncio.wait([replying], timeout=_PING_SECONDS)
        yield numbers.rewritten(bytes(replying.result().body))
    finally:
        replying.cancel()


def _without_exception_text(reply: Response) -> Response:
    if msgspec.json.decode(reply.body, type=_Failed).error is None:
        return reply
    whole = msgspec.json.decode(reply.body)
    error = whole["error"]
    error["message"] = _PLAIN_WORDS.get(error["code"], _REST_WORDS)
    key = "data" if "jsonrpc" in whole else "details"
    details = error.pop(key, None)
    if isinstance(details, list):
        error[key] = [detail | {"metadata": {}} for detail in details if "reason" in detail]
    if reply.status_code == 500:
        # The handler was never reached, so what failed was the reading of the request.
        error |= {"code": 400, "status": "INVALID_ARGUMENT"}
    return Response(msgspec.json.encode(whole), min(reply.status_code, 400), media_type=reply.media_type)
