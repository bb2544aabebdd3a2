"""A2A's routes. They authenticate as REST does, but an agent card needs no token."""

import hashlib
from functools import partial
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from taskward.a2a import errors, versions
from taskward.a2a.incoming import NO_BODY, IncomingRequest
from taskward.a2a.options import Options
from taskward.domain.content import parse_json
from taskward.domain.names import canonical
from taskward.domain.refusals import Refusal, not_found
from taskward.services.identity import agents
from taskward.web import heavy_work, lazy_imports
from taskward.web.context import RequestContext
from taskward.web.fast_routes import add_fast_route
from taskward.web.identity import Authenticated, authenticate
from taskward.web.origins import server_url
from taskward.wire import BROADCAST, Code
from taskward.wire.workspaces.names import DEFAULT, workspace_of

_CARD = "/.well-known/agent-card.json"
_REST_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
# A stream repeats it in every event.
_LONGEST_ID = 1000


def register(app: FastAPI, options: Options) -> None:
    app.state.a2a = options
    for agent in ("", "/agents/{name:text}"):
        for path in (_CARD, f"/a2a{_CARD}"):
            add_fast_route(app, agent + path, serve_card, ["GET"])
        for path in ("/a2a", "/a2a/"):
            add_fast_route(app, agent + path, serve_json_rpc, ["POST"], before=[errors.use_json_rpc_format])
        path = "/a2a/rest/{operation:path}"
        add_fast_route(app, agent + path, serve_rest, _REST_METHODS, before=[errors.use_rest_format])


async def serve_card(request: Request) -> Response:
    """Those of `default` are public, whatever token is sent. Another workspace's need one of its tokens."""
    token = request.headers.get("authorization", "").partition(" ")[2].strip()
    is_private = workspace_of(token) != DEFAULT
    runtime = (await authenticate(request)).runtime if is_private else request.app.state.runtime
    agent = None
    if name := request.path_params.get("name"):
        agent = await runtime.read(partial(agents.published, spelling=name))
    cards = await lazy_imports.load("taskward.a2a.cards")
    protocol = versions.requested(request) or ""
    card = await heavy_work.run(
        cards.values([agent] if agent else []),
        lambda: cards.as_json(cards.card(agent, server_url(request)), protocol),
    )
    body = msgspec.json.encode(card, order="sorted")
    etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    caching = "private, max-age=60" if is_private else "max-age=60"
    headers = {"etag": etag, "cache-control": caching, "vary": "A2A-Version, Authorization"}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


async def serve_json_rpc(http: Authenticated) -> Response:
    incoming = _json_rpc_request(http, await _body(http))
    reply: Response = await (await lazy_imports.load("taskward.a2a.dispatch")).json_rpc(incoming)
    return reply


async def serve_rest(http: Authenticated) -> Response:
    path = "/" + http.path("operation").strip("/")
    incoming = _rest_request(http, await _body(http), path)
    reply: Response = await (await lazy_imports.load("taskward.a2a.dispatch")).rest(incoming, path)
    return reply


async def _body(http: RequestContext) -> Any:
    """No endpoint may keep it in a variable, or `IncomingRequest.forget_body` would free nothing."""
    raw = await http.raw_body()
    if not raw or raw.isspace():
        return NO_BODY
    body = await heavy_work.run(http.values, parse_json, raw, http.runtime.database.limits.nesting)
    http.fingerprint_body_as(body.get("params", body) if isinstance(body, dict) else body)
    return body


def _json_rpc_request(http: RequestContext, body: Any) -> IncomingRequest:
    fields = body if isinstance(body, dict) else {}
    request_id, method = fields.get("id"), fields.get("method")
    if isinstance(request_id, str) and len(request_id) > _LONGEST_ID:
        raise Refusal(Code.TOO_LARGE, f"The request's `id` is longer than {_LONGEST_ID} characters.")
    if type(request_id) in (int, str):
        http.request.scope[errors.REQUEST_ID] = request_id
    return _incoming(http, body, fields.get("params"), legacy=isinstance(method, str) and "/" in method)


def _rest_request(http: RequestContext, body: Any, path: str) -> IncomingRequest:
    params = body if body and body is not NO_BODY else dict(http.request.query_params)
    return _incoming(http, body, params, legacy=path.startswith("/v1/"))


def _incoming(http: RequestContext, body: Any, params: Any, *, legacy: bool) -> IncomingRequest:
    http.allow_any_query()
    request, name = http.request, http.request.path_params.get("name")
    try:
        to = BROADCAST if name is None else canonical(name)
    except ValueError:
        raise not_found("agent", str(name)) from None
    return IncomingRequest(http, request.app.state.a2a, to, legacy, body, params)
