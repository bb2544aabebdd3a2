"""The `/mcp` route. It authenticates a request as REST does, then passes each message to the MCP SDK."""

import asyncio
import secrets
from collections import defaultdict
from functools import partial
from typing import Any, Final

import msgspec
from fastapi import FastAPI, Request, Response

from taskward.calls.problems import failure
from taskward.domain.identity.authority import Action
from taskward.domain.refusals import Refusal, Unavailable
from taskward.mcp import cancellation, errors
from taskward.web import heavy_work, json_rpc, lazy_imports
from taskward.web.bodies import give_back_room
from taskward.web.context import RequestContext
from taskward.web.fast_routes import add_fast_route
from taskward.web.identity import Authenticated
from taskward.web.origins import is_own_origin
from taskward.web.problems import REFUSE_WITH
from taskward.wire import Code

_METHODS = ["POST", "GET", "DELETE", "PUT", "PATCH", "OPTIONS"]
# Only this revision has batches. It is also the one that a request with no version header is taken for.
_WITH_BATCHES: Final = "2025-03-26"
_LARGEST_BATCH: Final = 50
# The SDK validates these on the event loop, one by one.
_ENVELOPE_VALUES: Final = 10_000
# A call keeps its request in memory while it waits.
_WAITING_BYTES: Final = 64 * 1024


def register(app: FastAPI) -> None:
    # The token is checked before the body is read, when the tool is not yet known. So the route names the
    # action that a turn's token keeps longest, and each tool and service then checks its own.
    app.state.actions[serve] = Action.REQUEST_COMPLETION
    app.state.mcp_calls = defaultdict(cancellation.OpenCalls)
    for path in ("/mcp", "/mcp/"):
        add_fast_route(app, path, serve, _METHODS, before=[_use_json_rpc_errors, _check_origin])


async def serve(http: Authenticated) -> Response:
    if http.request.method != "POST":
        detail = "This server keeps no session and no stream. Send each message as a POST."
        return errors.reply(405, None, json_rpc.INVALID_REQUEST, detail, headers={"allow": "POST"})
    http.allow_any_query()
    body = await http.raw_body()
    try:
        # The SDK's parser accepts NaN and infinite numbers, which the other APIs refuse.
        message = await heavy_work.run(http.values, msgspec.json.decode, body)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        detail = "The body must be JSON in UTF-8, with no NaN, infinite number or lone surrogate."
        return errors.reply(400, errors.id_at_start(body), json_rpc.PARSE_ERROR, detail)
    http.request.scope[errors.REQUEST_ID] = errors.id_in(message)
    if isinstance(message, list):
        answering = _answer_batch(http, message)
    else:
        await _check_envelopes(http, [message])
        answering = _answer(http, message)
    # It runs as a separate task, because the SDK's cancel scopes and `while_connected` would otherwise
    # both change one task's count of cancellations.
    return await http.while_connected(asyncio.ensure_future(answering), waits=False)


async def _answer(http: RequestContext, message: Any) -> Response:
    calls: cancellation.OpenCalls = http.request.app.state.mcp_calls[http.runtime.workspace]
    request_id, method, params = errors.id_in(message), _field(message, "method"), _field(message, "params")
    ask_sdk = partial(_ask_sdk, http, message, request_id)
    if method == "notifications/cancelled" and (cancelled := errors.id_in(params, "requestId")) is not None:
        await calls.cancel(http, cancelled)
    elif method == "tools/call" and request_id is not None and _field(params, "name") in cancellation.TOOLS:
        if http.size > _WAITING_BYTES:
            detail = f"A request that calls `{params['name']}` may have {_WAITING_BYTES} bytes. Send less."
            return errors.for_refusal(Refusal(Code.TOO_LARGE, detail), request_id)
        give_back_room(http.request.scope)
        return await calls.run(http, request_id, ask_sdk)
    reply = await ask_sdk()
    if method == "initialize" and reply.status_code == 200:
        reply.headers[cancellation.SESSION_HEADER] = secrets.token_hex(16)
    return reply


async def _ask_sdk(http: RequestContext, message: Any, request_id: errors.RequestId | None) -> Response:
    sdk = await lazy_imports.load("taskward.mcp.sdk")
    envelope, arguments = _apart(message)
    reply: Response = await sdk.answer(http, msgspec.json.encode(envelope), arguments, request_id)
    return reply


async def _answer_batch(http: RequestContext, messages: list[Any]) -> Response:
    if http.header(b"mcp-protocol-version") not in (None, _WITH_BATCHES):
        detail = f"Only revision {_WITH_BATCHES} has batches. Send each message by itself."
        return errors.reply(400, None, json_rpc.INVALID_REQUEST, detail)
    if not 1 <= len(messages) <= _LARGEST_BATCH:
        detail = f"A batch must hold from 1 to {_LARGEST_BATCH} messages."
        return errors.reply(400, None, json_rpc.INVALID_REQUEST, detail)
    await _check_envelopes(http, messages)
    items = (_answer_item(http.for_item(number), message) for number, message in enumerate(messages))
    # Each write is charged the whole request's size, so those of a large batch go one at a time. None waits.
    replies = [await each for each in items] if http.size > _WAITING_BYTES else await asyncio.gather(*items)
    bodies = [reply.body for reply in replies if reply.body]
    if not bodies:
        return Response(status_code=202)
    return Response(b"[%s]" % b",".join(bodies), media_type="application/json")


async def _answer_item(http: RequestContext, message: Any) -> Response:
    """An item fails alone, since the others may have written, and their caller must hear of it."""
    request_id = errors.id_in(message)
    if _field(message, "method") == "initialize":
        return errors.reply(400, request_id, json_rpc.INVALID_REQUEST, "Send `initialize` outside a batch.")
    try:
        return await _answer(http, message)
    except Unavailable:
        refusal = Refusal(
            Code.UNAVAILABLE, "The server is busy. The call may have taken effect, so look first."
        )
    except Exception as error:
        refusal = failure(error)
    # A notification gets no reply, even when it fails.
    return Response() if request_id is None else errors.for_refusal(refusal, request_id)


def _apart(message: Any) -> tuple[Any, dict[str, Any]]:
    """The message without its tool's arguments, and those. The SDK would only copy them, several times."""
    arguments = _field(_field(message, "params"), "arguments")
    if isinstance(arguments, dict) and message.get("method") == "tools/call":
        return message | {"params": message["params"] | {"arguments": {}}}, arguments
    return message, {}


async def _check_envelopes(http: RequestContext, messages: list[Any]) -> None:
    if http.values > _ENVELOPE_VALUES:
        text = await heavy_work.run(http.values, msgspec.json.encode, [_apart(each)[0] for each in messages])
        if heavy_work.values_in(text) > _ENVELOPE_VALUES:
            detail = f"Beside tools' arguments, a request may hold {_ENVELOPE_VALUES} JSON values. Send less."
            raise Refusal(Code.TOO_LARGE, detail)


def _field(message: Any, name: str) -> Any:
    return message.get(name) if isinstance(message, dict) else None


async def _use_json_rpc_errors(request: Request) -> None:
    request.scope[REFUSE_WITH] = partial(errors.RefusalReply, request)


async def _check_origin(request: Request) -> None:
    """The MCP specification requires this check. Only browsers send an `Origin`."""
    if (origin := request.headers.get("origin")) and not is_own_origin(request, origin):
        raise Refusal(Code.FORBIDDEN, "A page of another origin may not call this server.")
