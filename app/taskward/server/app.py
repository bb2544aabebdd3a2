"""Builds the ASGI application."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.telemetry import TelemetryConfig
from starlette.exceptions import HTTPException
from starlette.routing import Match, Route

from taskward.a2a import routes as a2a_routes
from taskward.a2a.options import Options
from taskward.a2a.push import Pusher
from taskward.dashboard import site as dashboard
from taskward.dashboard.browser_sessions import no_such_page
from taskward.dashboard.sign_on.options import SignOnOptions
from taskward.domain.refusals import Refusal
from taskward.engine.notifications import Notifier
from taskward.engine.runtime import Runtime
from taskward.engine.timers import Schedule
from taskward.engine.workspaces.host import Workspaces
from taskward.mcp import routes as mcp_routes
from taskward.routers import ROUTES
from taskward.server import docs_page, openapi
from taskward.server.large_replies import LargeReplies
from taskward.server.middleware import RequestMiddleware
from taskward.server.public_path import PublicPath
from taskward.web.fast_routes import add_fast_route
from taskward.web.problems import problem_reply
from taskward.web.route_index import RouteIndex
from taskward.wire import Code

# FastAPI would look for an OpenTelemetry provider on every request. `RequestMiddleware` measures them.
_API_PATH = re.compile(r"/(v1|a2a|mcp|\.well-known)(/|$)")
_NO_TELEMETRY: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False}


def create_app(
    runtime: Runtime,
    a2a: Options | None = None,
    *,
    sign_on: SignOnOptions | None = None,
    notifier_for: Callable[[Runtime], Notifier] = Notifier,
    schedule_of: Callable[[str], Schedule] | None = None,
) -> FastAPI:
    """`runtime` is that of the workspace `default`. The two functions are asked for each workspace."""
    a2a = a2a or Options()
    notifiers: dict[Runtime, Notifier] = {}

    @asynccontextmanager
    async def sending(its: Runtime) -> AsyncIterator[None]:
        notifiers[its] = notifier_for(its)
        pushing = asyncio.create_task(Pusher(its, a2a.push_allow).run())
        try:
            async with notifiers[its].running():
                yield
        finally:
            pushing.cancel()
            del notifiers[its]

    workspaces = Workspaces(runtime, sending, schedule_of)
    app = FastAPI(
        title="Taskward",
        lifespan=lambda app: workspaces.running(),
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry=_NO_TELEMETRY,
    )
    app.state.runtime = runtime
    app.state.workspaces = workspaces
    app.state.notifiers = notifiers
    app.state.actions = {route.endpoint: route.action for route in ROUTES}
    app.openapi = cache(openapi.document)  # type: ignore[method-assign]
    for route in ROUTES:
        add_fast_route(app, route.path, route.endpoint, [route.method], include_in_schema=True)
    a2a_routes.register(app, a2a)
    mcp_routes.register(app)
    dashboard.register(app, sign_on)
    docs_page.register(app)
    app.add_middleware(RouteIndex, api=app)
    app.add_exception_handler(HTTPException, _routing_error)
    app.add_middleware(RequestMiddleware, metrics=runtime.metrics)
    app.add_middleware(LargeReplies, memory=runtime.memory)
    if path := urlsplit(runtime.public_url or "").path:
        app.add_middleware(PublicPath, api=app, path=path)
    return app


def _wants_a_page(request: Request) -> bool:
    """Some HTTP libraries accept HTML by default, so an API's path or a token marks a program."""
    is_program = "authorization" in request.headers or _API_PATH.search(request.scope["path"])
    return request.method == "GET" and "text/html" in request.headers.get("accept", "") and not is_program


async def _routing_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException) and error.status_code not in (404, 405):
        # An embedder's dependency or route raised it.
        return await http_exception_handler(request, error)
    routes = [route for route in request.app.routes if isinstance(route, Route)]
    near = [route for route in routes if route.matches(request.scope)[0] is Match.PARTIAL]
    allowed = ", ".join(sorted({method for route in near for method in route.methods or ()}))
    if not allowed:
        if _wants_a_page(request):
            return await no_such_page(request)
        return problem_reply(Refusal(Code.NOT_FOUND, "There is no such route. /docs lists them all."))
    reply = problem_reply(Refusal(Code.METHOD_NOT_ALLOWED, f"This route takes only {allowed}."))
    reply.headers["allow"] = allowed
    return reply
