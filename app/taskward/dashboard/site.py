"""Puts the dashboard's routes and assets into the application."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import APIRouter, FastAPI, Response
from starlette.staticfiles import StaticFiles

from taskward.dashboard import sign_in
from taskward.dashboard.actions import route
from taskward.dashboard.pages import (
    agents,
    boards,
    changes,
    cost,
    drawings,
    home,
    live,
    runs,
    schedules,
    tasks,
    texts,
    transcripts,
)
from taskward.dashboard.sign_on import routes as sign_on_routes
from taskward.dashboard.sign_on.options import SignOnOptions
from taskward.dashboard.sign_on.provider import Provider

_PAGES_AT_ONCE = 3


class _Assets(StaticFiles):
    def file_response(self, *args: object, **options: object) -> Response:
        reply = super().file_response(*args, **options)  # type: ignore[arg-type]
        # The browser revalidates each time, so that a page never runs an older release's script.
        reply.headers["cache-control"] = "no-cache"
        return reply


@asynccontextmanager
async def _checking_the_provider(app: FastAPI) -> AsyncIterator[None]:
    """In the background, so that a provider which is down or slow does not hold up the start."""
    check = asyncio.create_task(app.state.sign_on.check())
    yield
    check.cancel()


def register(app: FastAPI, sign_on: SignOnOptions | None = None) -> None:
    # By workspace.
    app.state.dashboard_turns = defaultdict(lambda: asyncio.Semaphore(_PAGES_AT_ONCE))
    pages = (home, tasks, runs, schedules, agents, boards, texts, transcripts, changes, drawings, cost)
    for module in (*pages, live, route, sign_in):
        app.include_router(module.router)
    app.state.sign_on = sign_on and Provider(sign_on)
    if sign_on:
        app.include_router(sign_on_routes.router)
        app.include_router(APIRouter(lifespan=_checking_the_provider))
    app.mount("/static", _Assets(directory=Path(__file__).with_name("static")))
