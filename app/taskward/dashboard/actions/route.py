"""Handles an operator's forms. Each calls the same service as the REST API, under the same rules."""

from fastapi import APIRouter, Response

from taskward import wire
from taskward.dashboard import rendering
from taskward.dashboard.actions import agents, boards, runs, schedules, tasks
from taskward.dashboard.browser_sessions import SignedIn
from taskward.dashboard.sign_in import own_address
from taskward.domain.identity import authority
from taskward.domain.identity.authority import Action
from taskward.domain.refusals import invalid_fields, not_found
from taskward.services.dashboard import staleness
from taskward.web import idempotency
from taskward.web.context import RequestContext
from taskward.web.origins import is_own_origin

router = APIRouter(include_in_schema=False)

_CONTROLS = tasks.CONTROLS | runs.CONTROLS | schedules.CONTROLS | agents.CONTROLS | boards.CONTROLS


@router.post("/do/{action}")
async def act(session: SignedIn) -> Response:
    http, name = session.http, session.http.path("action")
    form = await session.form()
    authority.require(http.caller, Action.MANAGE_RUNS)
    if name not in _CONTROLS:
        raise not_found("action", name)
    control = _CONTROLS[name]
    required = dict.fromkeys([*control.required, *form.getlist("required")])
    if blank := [wire.FieldError(field, "is required") for field in required if field not in form]:
        raise invalid_fields(blank)
    call = control.build(http, form)
    if kind := control.unchanged:
        call = staleness.unless_changed.bind(
            http.caller, kind, form.get("id", ""), form.get("seen", ""), call
        )
    elif "key" in form:
        # The same form sent twice, as by a double click or after a lost reply, is done once.
        call.idempotency = idempotency.for_content("form", repr([name, form.multi_items()]).encode())
    reply = await http.runtime.run(call)
    # These pages read nothing more, because rotating one's own token has just ended this session.
    if isinstance(reply, wire.RegisteredAgent):
        return rendering.page("token", owner=reply.name, token=reply.token, token_id=reply.token_id)
    if isinstance(reply, wire.IssuedToken):
        return rendering.page("token", owner=reply.agent, token=reply.token, token_id=reply.id)
    if control.leads_to:
        return rendering.redirect(rendering.url(*control.leads_to(reply)))
    return rendering.redirect(_page_of_form(http))


def _page_of_form(http: RequestContext) -> str:
    page = (http.header(b"referer") or "").partition("://")[2]
    host, _, path = page.partition("/")
    if not is_own_origin(http.request, f"://{host}") or "/do/" in f"/{path}":
        return rendering.url()
    return own_address(f"/{path}".removeprefix(rendering.ROOT.get()))
