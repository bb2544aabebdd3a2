"""Declares a route together with its contract: what it takes, answers and refuses.

Each is served as a `FastRoute`, so the server does not start if an endpoint can't be one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from taskward.domain.fields import Request
from taskward.domain.identity.authority import Action
from taskward.wire import Code

# The header of the routes that make tasks or runs.
TRACED = {"traceparent": "The W3C trace to join. An invalid one is ignored."}

Endpoint = TypeVar("Endpoint", bound=Callable[..., Any])


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    endpoint: Callable[..., Any]
    tag: str
    # A wire type, None for no content, or the media type of a reply that is not JSON.
    reply: Any
    status: int = 200
    body: type[Request] | None = None
    takes_bytes: bool = False
    query: type[Request] | None = None
    # Request headers that it reads, each with its meaning.
    headers: dict[str, str] = field(default_factory=dict)
    # Its error codes, apart from those that every route can return.
    refusals: Sequence[Code] = ()
    public: bool = False
    # A second success status, with its reply type.
    otherwise: tuple[int, Any] | None = None
    # Set this to let a turn's token use the route. A route without an action refuses such tokens.
    action: Action | None = None


class Routes:
    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._routes: list[Route] = []

    def __iter__(self) -> Iterator[Route]:
        return iter(self._routes)

    def __call__(self, method: str, path: str, **contract: Any) -> Callable[[Endpoint], Endpoint]:
        def declare(endpoint: Endpoint) -> Endpoint:
            self._routes.append(Route(method, path, endpoint, self._tag, **contract))
            return endpoint

        return declare
