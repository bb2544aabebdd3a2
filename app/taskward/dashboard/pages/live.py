"""What keeps an open page current."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse

from taskward.dashboard import rendering
from taskward.dashboard.browser_sessions import SignedIn
from taskward.services.dashboard import frame
from taskward.web import event_streams
from taskward.web.waiting import streams

router = APIRouter(include_in_schema=False)

_PING_SECONDS = 2

_THROTTLE_SECONDS = 0.3


@router.get("/live")
async def live(session: SignedIn) -> Response:
    """Tells the page that something has changed, at most a few times a second, so that it refreshes."""

    async def frames() -> AsyncGenerator[bytes]:
        async with aclosing(
            streams.changes(session.http.runtime, session.http.caller, _PING_SECONDS)
        ) as changes:
            async for changed in changes:
                if await session.has_changed():
                    return
                yield b"data: changed\n\n" if changed else b"data: same\n\n"
                await asyncio.sleep(_THROTTLE_SECONDS)

    return event_streams.reply(frames(), rendering.HEADERS)


@router.get("/live/tokens")
async def working_tokens(session: SignedIn) -> Response:
    """Which of these tokens still work, for a page that shows them."""
    token_ids = session.http.request.query_params.getlist("id")
    return JSONResponse(await session.http.run(frame.working_tokens, token_ids), headers=rendering.HEADERS)
