"""Puts the dashboard's routes and assets into the application."""

import asyncio
from pathlib import Path

from fastapi import FastAPI, Response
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
    tasks,
    texts,
    transcripts,
)

_PAGES_AT_ONCE = 3


class _Assets(StaticFiles):
    def file_response(self, *args: object, **options: object) -> Response:
        reply = super().file_response(*args, **options)  # type: ignore[arg-type]
        # The browser revalidates each time, so that a page never runs an older release's script.
        reply.headers["cache-control"] = "no-cache"
        return reply


def register(app: FastAPI) -> None:
    app.state.dashboard_turns = asyncio.Semaphore(_PAGES_AT_ONCE)
    pages = (home, tasks, runs, agents, boards, texts, transcripts, changes, drawings, cost)
    for module in (*pages, live, route, sign_in):
        app.include_router(module.router)
    app.mount("/static", _Assets(directory=Path(__file__).with_name("static")))
