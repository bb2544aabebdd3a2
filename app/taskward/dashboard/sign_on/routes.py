"""The way to the provider, and the way back."""

import structlog
from fastapi import APIRouter, Request, Response

from taskward.dashboard import rendering
from taskward.dashboard.browser_sessions import Public
from taskward.dashboard.sign_in import sign_in_form, sign_on_url
from taskward.dashboard.sign_on import faults, flows
from taskward.dashboard.sign_on.entering import Arrival
from taskward.dashboard.sign_on.faults import ProviderFault
from taskward.dashboard.sign_on.flows import Flow
from taskward.dashboard.sign_on.provider import Provider

log = structlog.get_logger()

router = APIRouter(include_in_schema=False)

_NOT_STARTED_HERE = (
    "This sign-in has been used, took too long, or was not started in this browser. "
    "Try again, with cookies allowed."
)
_LONGEST_EXPLANATION = 300


@router.get("/sign-on")
async def start(request: Request, workspaces: Public) -> Response:
    provider: Provider = request.app.state.sign_on
    flow = Flow.new(request.query_params.get("next", ""))
    try:
        address = await provider.authorization_url(
            flow, _redirect_uri(request), wants_groups=provider.options.name_groups
        )
    except ProviderFault as fault:
        return _failed(request, flow, fault)
    return flows.keep(rendering.redirect(address), request, flow)


@router.get("/sign-on/callback")
async def callback(request: Request, workspaces: Public) -> Response:
    # The state comes first, so that a stranger's link can't put its own words on the page.
    if (flow := flows.find(request, request.query_params.get("state", ""))) is None:
        return sign_in_form(request, "", 403, sign_on_fault=_NOT_STARTED_HERE)
    return flows.forget(await _finish(request, flow), request, flow)


async def _finish(request: Request, flow: Flow) -> Response:
    provider: Provider = request.app.state.sign_on
    query = request.query_params
    if "error" in query or not query.get("code"):
        fault = faults.of_code(query.get("error", ""))
        return _failed(request, flow, fault, query.get("error_description", "")[:_LONGEST_EXPLANATION])
    try:
        subject, claims = await provider.identify(
            flow, _redirect_uri(request), query["code"], wants_groups=provider.options.name_groups
        )
    except ProviderFault as fault:
        return _failed(request, flow, fault)
    return await Arrival(provider.options, subject, claims).enter(request, flow.wanted)


def _failed(request: Request, flow: Flow, fault: ProviderFault, explanation: str = "") -> Response:
    log.warning("sign_on_failed", cause=str(fault))
    words = f"{fault} It says: “{explanation}”" if explanation else str(fault)
    return sign_in_form(request, flow.wanted, fault.status, sign_on_fault=words)


def _redirect_uri(request: Request) -> str:
    return f"{sign_on_url(request)}/callback"
