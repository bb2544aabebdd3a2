"""The state of one A2A request, which the routes, the dispatcher and the handler share."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar

import msgspec

from taskward.a2a import stand_ins
from taskward.a2a.options import Options
from taskward.a2a.stepping import Stepper, on_loop
from taskward.calls.service import Service
from taskward.web import heavy_work
from taskward.web.context import RequestContext

P = ParamSpec("P")
R = TypeVar("R")


@dataclass
class IncomingRequest:
    http: RequestContext
    options: Options
    # The agent that the URL names, or `AGENT:*`.
    to: str
    server_url: str
    # The caller speaks A2A 0.3.
    legacy: bool
    # Its parameters as JSON, before the SDK has read them.
    params: Any
    stepper: Stepper
    # What a stream has open on the event loop. The dispatcher closes it there.
    opened: AsyncExitStack = field(default_factory=AsyncExitStack)
    # The SDK has read the request, and called the handler.
    reached: bool = False
    # The handler has stored a message, and now only waits.
    accepted: bool = False
    # The handler wrote the error's message, so the reply holds no exception's text.
    explained: bool = False
    # A failure that has no A2A error, and so is reported by the HTTP status.
    failure: Exception | None = None

    async def run(self, service: Service[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        async def run() -> R:
            found = self._weighed(await self.http.run(service, *args, **kwargs))
            if not service.writes:
                heavy_work.admit(self.stepper.values)
            return found

        return await on_loop(run())

    async def wait_for(self, work: Callable[P, Awaitable[R]], *args: P.args, **kwargs: P.kwargs) -> R:
        """The handler awaits nothing but this and `run`, since it may be running in a thread."""

        async def weigh() -> R:
            return self._weighed(await work(*args, **kwargs))

        return await on_loop(weigh())

    def _weighed(self, found: R) -> R:
        """Notes how much the reply will have to convert."""
        self.stepper.values = heavy_work.values_in(msgspec.json.encode(found))
        large = self.stepper.values > heavy_work.FEW
        self.stepper.context.run(stand_ins.set_aside.set, {} if large else None)
        return found

    def raw(self, *path: str) -> Any:
        value = self.params
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value
