"""The first page: what needs a person, and how the work stands."""

from fastapi import APIRouter, Response

from taskward.dashboard.browser_sessions import SignedIn
from taskward.dashboard.pages.frame import render
from taskward.notifications import urls
from taskward.services import notifications
from taskward.services.dashboard import activity, needs, overview, short_ids, teams
from taskward.web.workspaces import notifier_of

router = APIRouter(include_in_schema=False)


@router.get("/")
async def home(session: SignedIn) -> Response:
    me, query = session.http.caller, session.http.request.query_params
    run_id = await session.http.run(short_ids.whole_id, "run", query["runId"]) if query.get("runId") else None
    return await render(
        session,
        "home",
        needs=needs.needs.bind(me, run_id, query.get("cursor") or None),
        notify_variable=urls.variable_of(session.workspace),
        failing=notifications.failing.bind(
            me, notifier_of(session.http.request, session.http.runtime).services
        ),
        run_id=run_id,
        overview=overview.overview.bind(me),
        teams=teams.teams.bind(me),
        activity=activity.activity.bind(me),
    )
