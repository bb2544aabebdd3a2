"""Renders a page from the replies of the services that it names."""

import asyncio
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from fastapi import Response
from starlette.datastructures import QueryParams

from taskward.calls.service import Call
from taskward.dashboard import rendering
from taskward.dashboard.browser_sessions import BrowserSession
from taskward.domain import fields
from taskward.services.dashboard import frame as frames

Fields = TypeVar("Fields", bound=fields.Request)


async def render(session: BrowserSession, template: str, status: int = 200, **context: Any) -> Response:
    """Each `Call` in the context is replaced by its reply, all from one snapshot."""
    async with turn(session):
        return await _render(session, template, status, context)


def turn(session: BrowserSession) -> asyncio.Semaphore:
    """Hold it from reading a task until it is rendered, or large ones pile up behind the slower rendering."""
    turns: asyncio.Semaphore = session.http.request.app.state.dashboard_turns[session.workspace]
    return turns


async def _render(session: BrowserSession, template: str, status: int, context: dict[str, Any]) -> Response:
    calls = {name: value for name, value in context.items() if isinstance(value, Call)}
    frame, request = await session.http.run(frames.frame, calls), session.http.request
    shared = {
        "now": frame.now,
        "need_count": frame.needs,
        "agent_names": frame.agents,
        **session.layout,
        "query": request.query_params,
        "with_cursor": partial(_with_cursor, request.query_params),
    }
    # Render in a thread, because a large run's page takes long enough to delay agents' requests.
    return await asyncio.to_thread(rendering.page, template, status, **(context | frame.replies | shared))


def from_query(session: BrowserSession, shape: type[Fields], *names: str, **fixed: Any) -> Fields:
    """Parses these query parameters. Empty ones are left out, since a form sends its blank fields too."""
    query = session.http.request.query_params
    given = {
        name: query.getlist(name) if name == "state" else query[name] for name in names if query.get(name)
    }
    return shape.parse(given | fixed)


def _with_cursor(query: QueryParams, cursor: str | None, parameter: str = "cursor") -> str:
    kept = [(name, value) for name, value in query.multi_items() if name != parameter]
    return f"?{urlencode([*kept, (parameter, cursor)] if cursor else kept)}"
