"""The middleware around every request: it records metrics, and turns exceptions into error replies."""

import asyncio
import logging
import time

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from taskward.calls.problems import failure
from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.metrics import Metrics
from taskward.engine.workspaces.guest import Closed
from taskward.web.bodies import ROOM, give_back_room
from taskward.web.paths import routable
from taskward.web.problems import REFUSE_WITH, problem_reply
from taskward.web.workspaces import METRICS
from taskward.wire import Code

log = structlog.get_logger()

# nginx's status for a client that disconnected before any reply.
_NO_REPLY = 499
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_RETRY = "Try again shortly. A write may have been stored, so send it with the same `Idempotency-Key`."


class RequestMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._log_requests = log.is_enabled_for(logging.DEBUG)
        self._warned_at = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        scope[ROOM] = []
        started, status = time.perf_counter(), _NO_REPLY

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            give_back_room(scope)
            await send(message)

        try:
            if b"%" in scope["raw_path"]:
                scope["path"] = routable(scope["raw_path"])
            await self._app(scope, receive, send_noting_status)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            if status == _NO_REPLY and _is_for_embedders_handler(scope, error):
                status = 500
                raise
            refusal = self._refusal(error)
            if status == _NO_REPLY:
                scope.get(METRICS, self._metrics).observe_problem(refusal.code)
                await scope.get(REFUSE_WITH, problem_reply)(refusal)(scope, receive, send_noting_status)
        finally:
            give_back_room(scope)
            # Metrics and logs get the route's pattern, because the path and the query may be private.
            route = getattr(scope.get("route"), "path_format", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            seconds = time.perf_counter() - started
            scope.get(METRICS, self._metrics).observe_request(method, route, status, seconds)
            if self._log_requests:
                log.debug("request", method=method, route=route, status=status, ms=round(seconds * 1000, 1))

    def _refusal(self, error: BaseException) -> Refusal:
        if isinstance(error, Refusal):
            return error
        if isinstance(error, asyncio.CancelledError):
            return Refusal(Code.UNAVAILABLE, f"The server is stopping. {_RETRY}")
        if isinstance(error, Closed):
            advice = (
                "If that lasts, tell whoever runs this server: `taskward workspace list` shows the cause."
            )
            return Refusal(Code.UNAVAILABLE, f"The workspace can't be opened just now. {advice}")
        if isinstance(error, Unavailable):
            if time.monotonic() - self._warned_at > 10:
                self._warned_at = time.monotonic()
                log.warning("requests_refused", cause=str(error))
            return Refusal(Code.UNAVAILABLE, f"The server or its database is busy, or out of reach. {_RETRY}")
        return failure(error)


def _is_for_embedders_handler(scope: Scope, error: BaseException) -> bool:
    """Starlette runs a handler for `Exception` or 500 outside this middleware, so the error must pass."""
    expected = isinstance(error, Refusal | Unavailable | asyncio.CancelledError)
    return not expected and not scope["app"].exception_handlers.keys().isdisjoint((Exception, 500))
