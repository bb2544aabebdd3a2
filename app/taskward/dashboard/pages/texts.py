"""The whole of a text or a file that a page shows only in part."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response
from pydantic import NonNegativeInt

from taskward import wire
from taskward.dashboard import rendering
from taskward.dashboard.browser_sessions import BrowserSession, SignedIn
from taskward.dashboard.pages.frame import from_query, render, turn
from taskward.dashboard.text import cuts, files, formats, views
from taskward.domain.fields import Request
from taskward.services import files as stored_files
from taskward.services.dashboard import texts
from taskward.services.tasks import tasks
from taskward.web.downloads import download

router = APIRouter(include_in_schema=False)

_FILE_END_BYTES = 30_000
_OWNERS = {
    "task": "tasks",
    "history": "tasks",
    "run": "runs",
    "certificate": "runs",
    "turn": "runs",
    "topic": "topics",
}


class _Part(Request):
    origin: formats.Origin = "output"
    start: NonNegativeInt = 0
    end: NonNegativeInt = 0
    seen: str = ""


@router.get("/texts/{kind:text}/{id:text}")
async def text_page(session: SignedIn) -> Response:
    kind, record_id, *path = source = _source(session)
    field = next((step for step in reversed(path) if not step.isdigit()), kind)
    name = record_id if kind == "agent" else record_id[-8:]
    return await render(
        session,
        "texts/text",
        label=f"{field.replace('_', ' ').capitalize()} ({kind} {name})",
        owner=rendering.url(_OWNERS[kind], record_id) if kind in _OWNERS else None,
        value=session.http.bind(texts.value_at, kind, record_id, path),
        origin=from_query(session, _Part, "origin").origin,
        source=source,
        room=formats.PIECE,
    )


@router.get("/texts/{kind:text}/{id:text}/raw")
async def raw_text(session: SignedIn) -> Response:
    async with turn(session):
        return await _plain(await _value(session))


@router.get("/texts/{kind:text}/{id:text}/piece")
async def piece_of_text(session: SignedIn) -> Response:
    part = from_query(session, _Part, "origin", "start", "end", "seen")
    gap = cuts.Gap(part.start, part.end)
    async with turn(session):
        view = await asyncio.to_thread(views.piece, await _value(session), part.origin, gap, part.seen)
    return await render(session, "texts/piece", view=view, source=_source(session))


@router.get("/tasks/{id:text}/output")
async def whole_output(session: SignedIn) -> Response:
    async with turn(session):
        return await _plain((await session.http.run(tasks.get_task, session.http.path("id"))).output)


@router.get("/files/{id:text}")
async def file(session: SignedIn) -> Response:
    stored, name = await _file(session)
    reply = await download(session.http, stored.id)
    reply.headers["content-disposition"] = files.attachment(name)
    return reply


@router.get("/files/{id:text}/text")
async def file_page(session: SignedIn) -> Response:
    stored, name = await _file(session)
    data = await session.http.run(texts.read_bytes, stored.id, 0, formats.PIECE)
    start = end = None
    if files.is_text(data):
        gap_end = stored.size
        if stored.size > formats.PIECE:
            gap_end -= _FILE_END_BYTES
            last = await session.http.run(texts.read_bytes, stored.id, gap_end, stored.size)
            skipped = files.first_line_start(last)
            data, gap_end = data[: _FILE_END_BYTES // 6], gap_end + skipped
            end = await asyncio.to_thread(files.piece, last[skipped:], gap_end, stored.size)
        start = await asyncio.to_thread(files.piece, data, 0, gap_end)
    return await render(session, "texts/file", file=stored, name=name, start=start, end=end)


@router.get("/files/{id:text}/piece")
async def piece_of_file(session: SignedIn) -> Response:
    part, (stored, _) = from_query(session, _Part, "start", "end"), await _file(session)
    end = min(part.end, stored.size)
    data = await session.http.run(
        texts.read_bytes, stored.id, part.start, min(end, part.start + formats.PIECE)
    )
    view = await asyncio.to_thread(files.piece, data, part.start, end)
    return await render(session, "texts/piece", view=view, file_id=stored.id)


def _source(session: BrowserSession) -> list[str]:
    http = session.http
    return [http.path("kind"), http.path("id"), *http.request.query_params.getlist("at")]


async def _value(session: BrowserSession) -> Any:
    kind, record_id, *path = _source(session)
    return await session.http.run(texts.value_at, kind, record_id, path)


async def _plain(value: Any) -> Response:
    text = await asyncio.to_thread(formats.as_text, value)
    return Response(text, headers=rendering.HEADERS, media_type="text/plain")


async def _file(session: BrowserSession) -> tuple[wire.File, str]:
    stored = await session.http.run(stored_files.get_file, session.http.path("id"))
    query = session.http.request.query_params
    return stored, files.file_name(query.get("name"), query.get("type") or stored.media_type, stored.id)
