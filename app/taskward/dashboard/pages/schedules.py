"""The list of schedules, and one schedule."""

from fastapi import APIRouter, Response

from taskward.dashboard.browser_sessions import SignedIn
from taskward.dashboard.pages.frame import from_query, render
from taskward.domain.fields import PageRequest
from taskward.services.dashboard import teams
from taskward.services.dashboard.schedules import pages

router = APIRouter(include_in_schema=False)


@router.get("/schedules")
async def schedule_list(session: SignedIn) -> Response:
    caller = session.http.caller
    wanted = from_query(session, PageRequest, "cursor", limit=pages.SCHEDULES_A_PAGE)
    return await render(
        session, "schedules", found=pages.listing.bind(caller, wanted), teams=teams.teams.bind(caller)
    )


@router.get("/schedules/{name:text}")
async def schedule(session: SignedIn) -> Response:
    http = session.http
    return await render(session, "schedule", view=pages.view.bind(http.caller, http.path("name")))
