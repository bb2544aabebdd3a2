"""Ends a waiting tool call when its client cancels it or hangs up, so that it takes no task or lock.

`notifications/cancelled` is a request of its own, and may reach another replica than the call did.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Final, TypeVar

import msgspec
from fastapi import Response

from taskward.calls.service import Call
from taskward.domain.refusals import Unavailable
from taskward.engine.runtime import Runtime
from taskward.mcp import errors
from taskward.services import cancellations
from taskward.services.cancellations import Cancellable, Cancelled, GiveBack
from taskward.web.context import RequestContext

R = TypeVar("R")

# The tools that can wait. They are named here because a call is noted before the tools are loaded.
TOOLS: Final = ("taskward_claim_task", "taskward_lock", "taskward_wait", "taskward_read_messages")
# The server keeps nothing under a session's id. It only tells apart clients that share a token.
SESSION_HEADER: Final = "mcp-session-id"
# The official SDKs answer a cancelled request with this code.
_REQUEST_CANCELLED: Final = -32800
_CHECK_SECONDS: Final = 0.5

_current: ContextVar[Cancellable] = ContextVar("mcp_call")


def taking(call: Call[R], give_back: GiveBack[R]) -> Call[R]:
    """For one of `TOOLS`: the same call, which takes nothing once the tool call is cancelled."""
    return _current.get().taking(call, give_back)


class OpenCalls:
    """One workspace's calls of `TOOLS` in this process."""

    def __init__(self) -> None:
        self._open: dict[Cancellable, asyncio.Future[Response]] = {}
        # The calls that know which mark is too old to be theirs.
        self._watched: set[Cancellable] = set()
        self._watching: asyncio.Future[None] | None = None

    async def run(
        self, http: RequestContext, request_id: errors.RequestId, answer: Callable[[], Awaitable[Response]]
    ) -> Response:
        call = Cancellable(_key(http, request_id))
        self._open[call] = asyncio.ensure_future(self._answer(http, call, answer))
        try:
            return await self._open[call]
        except (asyncio.CancelledError, Cancelled):
            call.cancelled = True
            _write_later(http.runtime, call.give_back)
            if _session(http):
                _write_later(http.runtime, partial(cancellations.remove_mark, key=call.key))
            if (own := asyncio.current_task()) and own.cancelling():
                raise asyncio.CancelledError from None
            detail = "The call was cancelled. If you still want it, call again."
            return errors.reply(200, request_id, _REQUEST_CANCELLED, detail)
        finally:
            del self._open[call]
            self._watched.discard(call)

    async def cancel(self, http: RequestContext, request_id: errors.RequestId) -> None:
        key = _key(http, request_id)
        here = [call for call in self._open if call.key == key]
        for call in here:
            self._end(call)
        # With no session, clients that share the token may have calls with this id on other replicas too.
        if not (here and _session(http)):
            await http.runtime.write(partial(cancellations.leave_mark, key=key))

    async def _answer(
        self, http: RequestContext, call: Cancellable, answer: Callable[[], Awaitable[Response]]
    ) -> Response:
        # A session never uses an id twice, so there even a cancel that overtook its call counts.
        if not _session(http):
            call.old_mark = await http.runtime.read(partial(cancellations.read_mark, key=call.key))
        self._watched.add(call)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.ensure_future(self._watch(http.runtime))
        _current.set(call)
        return await answer()

    async def _watch(self, runtime: Runtime) -> None:
        """Finds other replicas' marks, with one query for all calls. A claim also looks as it runs."""
        while self._watched:
            await asyncio.sleep(_CHECK_SECONDS)
            if calls := list(self._watched):
                with suppress(Unavailable):
                    wanted = {call.key for call in calls}
                    marks = await runtime.read(partial(cancellations.read_marks, wanted=wanted))
                    for call in calls:
                        if call.is_cancelled_by(marks[call.key]):
                            self._end(call)

    def _end(self, call: Cancellable) -> None:
        if call in self._open and not call.cancelled:
            call.cancelled = True
            self._open[call].cancel()


def _session(http: RequestContext) -> str | None:
    return http.header(SESSION_HEADER.encode())


def _key(http: RequestContext, request_id: errors.RequestId) -> str:
    whose = [http.caller.name, http.caller.token_id, _session(http), request_id]
    return f"mcp-cancel\t{hashlib.sha256(msgspec.json.encode(whose)).hexdigest()}"


def _write_later(runtime: Runtime, job: Callable[[Any], None]) -> None:
    """Nobody waits for it, since the client may be gone. If it fails, the lease runs out instead."""
    with suppress(Unavailable):
        runtime.writer.submit(job, 0).add_done_callback(lambda written: written.exception())
