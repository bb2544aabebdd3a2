"""Puts the dashboard's routes and assets into the application."""

from pathlib import Path

from fastapi import FastAPI, Response
from starlette.staticfiles import StaticFiles

from taskward.dashboard import actions, pages, signing_in


class _Assets(StaticFiles):
    def file_response(self, *args: object, **options: object) -> Response:
        reply = super().file_response(*args, **options)  # type: ignore[arg-type]
        # Checked each time, so that a page never meets the script of an older release.
        reply.headers["cache-control"] = "no-cache"
        return reply


def register(app: FastAPI) -> None:
    for router in (pages.router, actions.router, signing_in.router):
        app.include_router(router)
    app.mount("/static", _Assets(directory=Path(__file__).with_name("static")))
