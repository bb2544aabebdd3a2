"""Takes a request straight to its endpoint, where the general machinery would have nothing to add.

Nearly every endpoint has one parameter: the dependency that names the caller. FastAPI's search for the
route and its solver of dependencies cost more than all else that a small write does outside the database.
"""

import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from taskward.routers.exchange import Authenticated, authenticate


class _Way(NamedTuple):
    route: Route
    # None if the route needs FastAPI's solver.
    endpoint: Callable[[Any], Awaitable[ASGIApp]] | None


class Shortcut:
    def __init__(self, app: ASGIApp, api: FastAPI) -> None:
        self._app = app
        self._api = api
        self._by_method: dict[str, list[_Way]] = defaultdict(list)
        self._by_path: dict[tuple[str, str], _Way] = {}
        for route in api.routes:
            if isinstance(route, Route):
                for method in route.methods or ():
                    self._add(method, _Way(route, route.endpoint if _only_authenticates(route) else None))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        way = self._find(scope) if scope["type"] == "http" and not self._api.dependency_overrides else None
        if way is None or way.endpoint is None:
            await self._app(scope, receive, send)
            return
        scope["route"], scope["endpoint"] = way
        reply = await way.endpoint(await authenticate(Request(scope, receive, send)))
        await reply(scope, receive, send)

    def _add(self, method: str, way: _Way) -> None:
        earlier = self._by_method[method]
        if way.route.param_convertors:
            earlier.append(way)
        elif not any(each.route.path_regex.match(way.route.path) for each in earlier):
            self._by_path.setdefault((method, way.route.path), way)

    def _find(self, scope: Scope) -> _Way | None:
        method, path = scope["method"], scope["path"]
        if (way := self._by_path.get((method, path))) is not None:
            scope["path_params"] = {}
            return way
        for way in self._by_method.get(method, ()):
            if found := way.route.path_regex.match(path):
                convertors = way.route.param_convertors
                scope["path_params"] = {
                    name: convertors[name].convert(value) for name, value in found.groupdict().items()
                }
                return way
        return None


def _only_authenticates(route: Route) -> bool:
    if not isinstance(route, APIRoute) or not inspect.iscoroutinefunction(route.endpoint):
        return False
    signature = inspect.signature(route.endpoint, eval_str=True)
    parameters = [parameter.annotation for parameter in signature.parameters.values()]
    plain = parameters == [Authenticated] and signature.return_annotation is Response
    return plain and len(route.dependant.dependencies) == 1
