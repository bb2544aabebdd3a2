"""Signing in with a token or a one-time link, and signing out."""

import re
from functools import partial
from urllib.parse import parse_qsl, unquote, urlencode

from fastapi import APIRouter, Request, Response

from taskward.dashboard import links, rendering
from taskward.dashboard.browser_sessions import (
    Public,
    SignedIn,
    cookie_name,
    session_if_any,
    with_session_cookie,
    without_session_cookie,
)
from taskward.dashboard.faults import plain
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import token_hash
from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.runtime import Runtime
from taskward.services.identity import sessions
from taskward.variables import unwrapped
from taskward.web.origins import public_path, server_url
from taskward.web.workspaces import workspaces_of
from taskward.wire import Code
from taskward.wire.workspaces.names import workspace_of

router = APIRouter(include_in_schema=False)

_LONGEST_FORM = 16_384
# A browser reads `//` and `/\` as the start of another host, and skips tabs and line breaks.
_PATH = re.compile(r"/(?!/)[^\\\x00-\x1f\x7f]*")
_NO_PAGES = ("sign-in", "sign-on", "live")
_UNKNOWN_TOKEN = "This server does not know that token. It may be mistyped, or have been replaced."
_AGENTS_TOKEN = "That is an agent's token. Only an operator or an observer can sign in."


@router.get("/sign-in")
async def sign_in_page(request: Request, workspaces: Public) -> Response:
    wanted = request.query_params.get("next", "")
    if link := request.query_params.get("link"):
        return await _enter(request, link, wanted, is_link=True)
    secret = request.cookies.get(cookie_name(request), "")
    if not links.can_be_in(wanted, workspace_of(secret)):
        return sign_in_form(request, wanted)
    if isinstance(found := await _runtime_or_form(request, secret, wanted), Response):
        return found
    if wanted and await session_if_any(request):
        return rendering.redirect(own_address(wanted))
    return sign_in_form(request, wanted)


@router.post("/sign-in")
async def sign_in(request: Request, workspaces: Public) -> Response:
    body = b""
    async for data in request.stream():
        if len(body := body + data) > _LONGEST_FORM:
            raise Refusal(Code.TOO_LARGE, "That is too long to be a token.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    return await _enter(request, unwrapped(form.get("token", "")), form.get("next", ""), is_link=False)


@router.post("/sign-out")
async def sign_out(session: SignedIn) -> Response:
    await session.form()
    await session.http.runtime.write(partial(sessions.end, secret=session.secret))
    return without_session_cookie(rendering.redirect(rendering.url("sign-in")), session.http.request)


def sign_in_form(request: Request, wanted: str, status: int = 200, **faults: str) -> Response:
    offer = {}
    if provider := request.app.state.sign_on:
        offer = {"provider": provider.options.provider_name, "sign_on_url": sign_on_url(request, wanted)}
    return rendering.page(
        "sign_in", status, wanted=wanted, named=links.workspace_in(wanted), **offer, **faults
    )


def sign_on_url(request: Request, wanted: str = "") -> str:
    """Absolute, so that the flow's cookie is set on the host that the provider returns to."""
    root = request.app.state.runtime.public_url or server_url(request) + public_path(request)
    return f"{root}/sign-on?{urlencode({'next': wanted})}" if wanted else f"{root}/sign-on"


def lead_on(wanted: str, workspace: str) -> Response:
    """After a sign-in. A page of another workspace would only ask for the next."""
    return rendering.redirect(own_address(wanted if links.can_be_in(wanted, workspace) else ""))


def out_of_reach(workspace: str) -> str:
    return (
        f"The workspace “{workspace}” can't be opened just now. If that lasts, tell whoever runs this server."
    )


def own_address(wanted: str) -> str:
    """The address of the page at this path, or of the home page if it could lead out of the dashboard."""
    segments = unquote(re.split("[?#]", wanted)[0]).split("/")
    is_own = _PATH.fullmatch(wanted) and ".." not in segments and segments[1] not in _NO_PAGES
    return f"{rendering.ROOT.get()}{wanted}" if is_own else rendering.url()


async def _runtime_or_form(request: Request, secret: str, wanted: str) -> Runtime | Response:
    """If the secret's workspace is archived or damaged, the form says so, and still leads to any other."""
    try:
        return await workspaces_of(request).of_secret(secret)
    except Refusal as refusal:
        return sign_in_form(request, wanted, 403, fault=plain(refusal.detail))
    except Unavailable:
        return sign_in_form(request, wanted, 503, fault=out_of_reach(workspace_of(secret)))


async def _enter(request: Request, secret: str, wanted: str, *, is_link: bool) -> Response:
    if isinstance(runtime := await _runtime_or_form(request, secret, wanted), Response):
        return runtime
    if not is_link:
        return await _start_session(request, runtime, token_hash(secret.encode()), wanted)
    if (digest := await runtime.write(partial(sessions.redeem_link, secret=secret))) is None:
        fault = "This link has been used, or is too old. Ask for another."
        return sign_in_form(request, wanted, 403, fault=fault)
    return await _start_session(request, runtime, digest, wanted)


async def _start_session(request: Request, runtime: Runtime, digest: str, wanted: str) -> Response:
    try:
        secret = await runtime.run(
            sessions.sign_in.bind(await runtime.identify(digest, Action.OVERSEE), digest)
        )
    except Refusal as refusal:
        if refusal.code not in (Code.UNAUTHORIZED, Code.FORBIDDEN):
            raise
        fault = _UNKNOWN_TOKEN if refusal.code is Code.UNAUTHORIZED else _AGENTS_TOKEN
        return sign_in_form(request, wanted, 403, fault=fault)
    return with_session_cookie(lead_on(wanted, runtime.workspace), request, secret)
