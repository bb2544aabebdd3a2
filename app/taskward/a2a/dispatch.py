"""Finds out what a request asks for, and runs it.

The SDK reads every request but a plain send. No exception's text stays in the errors that it writes.
"""

import logging
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

import msgspec
from a2a.server.context import ServerCallContext
from a2a.server.routes import create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from fastapi import Request, Response
from sse_starlette import EventSourceResponse
from starlette.routing import Route

from taskward.a2a import errors, messages, operations, versions
from taskward.a2a.bindings import Binding, a2a_error, frame
from taskward.a2a.handler import Handler, Operation, Understood
from taskward.a2a.incoming import NO_BODY, IncomingRequest
from taskward.a2a.requests import IncomingMessage
from taskward.a2a.stand_ins import StandIns
from taskward.domain.refusals import Refusal
from taskward.web import bodies, heavy_work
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

R = TypeVar("R")
Endpoint = Callable[[Request], Awaitable[Response]]

# The SDK logs requests and their errors whole, and no log may hold a task's content.
logging.getLogger("a2a").setLevel(logging.CRITICAL + 1)

_ENVELOPE = frozenset({"jsonrpc", "id", "method", "params"})
# In the name of each method, and the path of each route, that the SDK serves to the end.
_SERVED_BY_THE_SDK = "ushNotificationConfig"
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


async def json_rpc(incoming: IncomingRequest) -> Response:
    request_id = incoming.http.request.scope.get(errors.REQUEST_ID)
    method = incoming.body.get("method") if isinstance(incoming.body, dict) else None
    is_send = (
        method == "SendMessage" and incoming.body.keys() == _ENVELOPE and incoming.body["jsonrpc"] == "2.0"
    )
    return await _dispatch(
        incoming,
        Binding(True, incoming.legacy, request_id),
        partial(_ask_sdk, incoming, _JSON_RPC.endpoint, {}),
        is_send=is_send and request_id is not None,
        by_the_sdk=isinstance(method, str) and _SERVED_BY_THE_SDK in method,
    )


async def rest(incoming: IncomingRequest, path: str) -> Response:
    known = False
    for route in _REST:
        if found := route.path_regex.match(path):
            known = True
            if incoming.http.request.method in (route.methods or ()):
                names = {name: unescape(value) for name, value in found.groupdict().items()}
                return await _dispatch(
                    incoming,
                    Binding(False, incoming.legacy, None),
                    partial(_ask_sdk, incoming, route.endpoint, names),
                    is_send=path == "/message:send",
                    by_the_sdk=_SERVED_BY_THE_SDK in route.path,
                )
    if known:
        raise Refusal(Code.METHOD_NOT_ALLOWED, "This A2A operation takes another HTTP method.")
    raise Refusal(Code.NOT_FOUND, "A2A has no such operation.")


async def _dispatch(
    incoming: IncomingRequest,
    binding: Binding,
    ask_sdk: Callable[[], Coroutine[Any, Any, Response]],
    *,
    is_send: bool,
    by_the_sdk: bool,
) -> Response:
    def understand() -> Operation | Response:
        if incoming.http.values > heavy_work.FEW:
            incoming.stand_ins = StandIns()
            incoming.body = incoming.stand_ins.put_in(incoming.body)
        if by_the_sdk:
            return lambda incoming, binding: ask_sdk()
        if is_send and (send := _plain_send(incoming)) is not None:
            return send
        try:
            return _without_waiting(ask_sdk())
        except Understood as understood:
            return understood.operation

    try:
        outcome = await heavy_work.run(incoming.http.values, understand)
        return outcome if isinstance(outcome, Response) else await outcome(incoming, binding)
    except Refusal as refusal:
        if (error := a2a_error(refusal)) is None:
            raise
        return binding.error_reply(error)


def _plain_send(incoming: IncomingRequest) -> Operation | None:
    if versions.requested(incoming.http.request) != "1.0" or not (
        params := messages.plain_send(incoming.params)
    ):
        return None
    sent, settings = (
        IncomingMessage(params["message"], params.get("metadata", {})),
        params.get("configuration", {}),
    )
    incoming.call = sent.call(incoming, None, blocking=not settings.get("returnImmediately"))
    return partial(operations.send, length=settings.get("historyLength"))


def _without_waiting(work: Coroutine[Any, Any, R]) -> R:
    """The SDK waits for nothing before it calls the handler, so it can read a request in any thread."""
    try:
        work.send(None)
    except StopIteration as finished:
        result: R = finished.value
        return result
    work.close()
    raise RuntimeError("the A2A SDK waited while it read a request")


async def _ask_sdk(incoming: IncomingRequest, endpoint: Endpoint, names: dict[str, str]) -> Response:
    # The body is encoded again, so that the SDK reads only JSON that passed REST's limits.
    body = b"" if incoming.body is NO_BODY else msgspec.json.encode(incoming.body)
    scope = {**incoming.http.request.scope, "path_params": names, "incoming": incoming}
    reply = await endpoint(Request(scope, bodies.replay(body)))
    if isinstance(reply, EventSourceResponse):
        # A stream of 0.3 starts before the handler is called. If it gets to an event, that is an error.
        events: Any = reply.body_iterator
        [event] = [each async for each in events]
        text = frame(_cleaned(incoming, event["data"].encode()))
    else:
        text = _cleaned(incoming, bytes(reply.body))
    if incoming.failure is not None:
        raise incoming.failure
    return Response(text, 400 if reply.status_code == 500 else reply.status_code, media_type=reply.media_type)


def _cleaned(incoming: IncomingRequest, text: bytes) -> bytes:
    """The SDK's reply, with a fixed message in place of an exception's text."""
    if incoming.explained or msgspec.json.decode(text, type=_ErrorField).error is None:
        return json_lines.escape(text)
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
