"""A2A's routes. All but the agent cards authenticate as REST does."""

import hashlib
from functools import partial
from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response

from taskward.a2a import errors, stand_ins, versions
from taskward.a2a.incoming import IncomingRequest
from taskward.a2a.options import Options
from taskward.a2a.stepping import Stepper
from taskward.domain.content import parse_json
from taskward.domain.names import canonical
from taskward.domain.refusals import not_found
from taskward.services.identity import agents
from taskward.web import heavy_work, lazy_imports
from taskward.web.context import RequestContext
from taskward.web.fast_routes import add_fast_route
from taskward.web.identity import Authenticated
from taskward.web.origins import server_url
from taskward.wire import BROADCAST

_CARD = "/.well-known/agent-card.json"
_REST_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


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
    runtime, agent = request.app.state.runtime, None
    if name := request.path_params.get("name"):
        agent = await runtime.read(partial(agents.published, spelling=name))
    cards = await lazy_imports.load("taskward.a2a.cards")
    protocol = versions.requested(request) or ""
    body = msgspec.json.encode(
        cards.as_json(cards.card(agent, server_url(request)), protocol), order="sorted"
    )
    etag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
    headers = {"etag": etag, "cache-control": "max-age=60", "vary": "A2A-Version"}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, headers=headers, media_type="application/json")


async def serve_json_rpc(http: Authenticated) -> Response:
    body, whole = await _body(http, json_rpc=True)
    fields = whole if isinstance(whole, dict) else {}
    if type(fields.get("id")) in (int, str):
        http.request.scope[errors.REQUEST_ID] = fields["id"]
    incoming = _incoming(http, fields.get("params"), legacy="/" in str(fields.get("method")))
    reply: Response = await (await lazy_imports.load("taskward.a2a.dispatch")).json_rpc(incoming, body)
    return reply


async def serve_rest(http: Authenticated) -> Response:
    body, whole = await _body(http, json_rpc=False)
    path = "/" + http.path("operation").strip("/")
    incoming = _incoming(http, whole or dict(http.request.query_params), legacy=path.startswith("/v1/"))
    reply: Response = await (await lazy_imports.load("taskward.a2a.dispatch")).rest(incoming, path, body)
    return reply


async def _body(http: RequestContext, *, json_rpc: bool) -> tuple[bytes, Any]:
    """The body, encoded again and parsed, so that the SDK reads only JSON that passed REST's limits."""
    limits = http.runtime.database.limits
    raw = await http.raw_body()
    whole = await heavy_work.run(http.values, parse_json, raw, limits.nesting) if raw.strip() else None
    http.fingerprint_body_as(whole.get("params", whole) if isinstance(whole, dict) else whole)
    shown = (
        await heavy_work.run(http.values, _lightened, whole, json_rpc)
        if http.values > heavy_work.FEW
        else whole
    )
    return msgspec.json.encode(shown) if raw.strip() else b"", whole


def _lightened(whole: Any, json_rpc: bool) -> Any:
    if json_rpc and isinstance(whole, dict) and "params" in whole:
        return whole | {"params": stand_ins.in_request(whole["params"])}
    return stand_ins.in_request(whole)


def _incoming(http: RequestContext, params: Any, *, legacy: bool) -> IncomingRequest:
    http.allow_any_query()
    request, name = http.request, http.request.path_params.get("name")
    try:
        to = BROADCAST if name is None else canonical(name)
    except ValueError:
        raise not_found("agent", str(name)) from None
    return IncomingRequest(
        http, request.app.state.a2a, to, server_url(request), legacy, params, Stepper(http.values)
    )
