"""Takes a request straight to its endpoint, where the general machinery would have nothing to add.

Most endpoints have one parameter: the dependency that names the caller. FastAPI's search for the route and
its solver of dependencies cost more than all else that a small write does outside the database.
"""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send


class _Way(NamedTuple):
    route: Route
    # The route's text before its first parameter.
    start: str
    # None if the route needs FastAPI's solver.
    dependency: Callable[[Request], Awaitable[Any]] | None


class Shortcut:
    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app = app
        self._api = api
        self._ways: dict[str, list[_Way]] = {}
        for route in api.routes:
            if isinstance(route, Route):
                way = _Way(route, route.path.partition("{")[0], _only_dependency(route))
                for method in route.methods or ():
                    self._ways.setdefault(method, []).append(way)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        way = self._find(scope) if scope["type"] == "http" and not self._api.dependency_overrides else None
        if way is None or way.dependency is None:
            await self._app(scope, receive, send)
        else:
            reply = await way.route.endpoint(await way.dependency(Request(scope, receive, send)))
            await reply(scope, receive, send)

    def _find(self, scope: Scope) -> _Way | None:
        path = scope["path"]
        for way in self._ways.get(scope["method"], ()):
            route = way.route
            if path.startswith(way.start) and (found := route.path_regex.match(path)):
                scope["route"], scope["endpoint"] = route, route.endpoint
                scope["path_params"] = {
                    name: kind.convert(found[name]) for name, kind in route.param_convertors.items()
                }
                return way
        return None


def _only_dependency(route: Route) -> Callable[[Request], Awaitable[Any]] | None:
    """The endpoint's one parameter, if that is a dependency which needs nothing but the request."""
    if not isinstance(route, APIRoute) or not inspect.iscoroutinefunction(route.endpoint):
        return None
    endpoint = inspect.signature(route.endpoint, eval_str=True)
    match route.dependant.dependencies:
        case [only] if only.name and len(endpoint.parameters) == 1 and endpoint.return_annotation is Response:
            if inspect.iscoroutinefunction(only.call):
                needs = inspect.signature(only.call, eval_str=True).parameters.values()
                return only.call if [each.annotation for each in needs] == [Request] else None
    return None
