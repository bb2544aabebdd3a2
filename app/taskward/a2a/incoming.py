"""The state of one A2A request, which the routes, the dispatcher and the operations share."""

from dataclasses import dataclass
from typing import Any

from taskward.a2a.options import Options
from taskward.a2a.stand_ins import StandIns
from taskward.calls.service import Call
from taskward.services.tasks.conversations import Accepted
from taskward.web.context import RequestContext
from taskward.web.origins import server_url


@dataclass(slots=True)
class IncomingRequest:
    http: RequestContext
    options: Options
    # The agent that the URL names, or `AGENT:*`.
    to: str
    # The caller speaks A2A 0.3.
    legacy: bool
    # The body's JSON, or `NO_BODY`, and the parameters in it, before the SDK has read them.
    body: Any
    params: Any
    stand_ins: StandIns | None = None
    # The write that a send asks for, from when it is understood until it is made.
    call: Call[Accepted] | None = None
    # The SDK has read the request, and called the handler.
    reached: bool = False
    # The handler wrote the error's message, so the reply holds no exception's text.
    explained: bool = False
    # A failure that has no A2A error, and so is reported by the HTTP status.
    failure: Exception | None = None

    def server_url(self) -> str:
        return server_url(self.http.request)

    def raw(self, *path: str) -> Any:
        value = self.params
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def forget_body(self) -> None:
        """A send or a stream may go on for hours, and must not keep its request in memory."""
        self.body = self.params = self.stand_ins = self.call = None
        self.http.forget_body()


NO_BODY = object()
