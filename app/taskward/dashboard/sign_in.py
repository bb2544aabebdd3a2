"""Signing in with a token or a one-time link, and signing out."""

import re
from functools import partial
from urllib.parse import parse_qsl, unquote, urlencode

from fastapi import APIRouter, Request, Response

from taskward.dashboard import rendering
from taskward.dashboard.browser_sessions import (
    Public,
    SignedIn,
    session_if_any,
    with_session_cookie,
    without_session_cookie,
)
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import token_hash
from taskward.domain.refusals import Refusal
from taskward.engine.runtime import Runtime
from taskward.services.identity import sessions
from taskward.web.origins import public_path, server_url
from taskward.wire import Code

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
    if not (link := request.query_params.get("link")):
        if wanted and await session_if_any(request):
            return rendering.redirect(own_address(wanted))
        return sign_in_form(request, wanted)
    runtime = await workspaces.of_secret(link)
    if (digest := await runtime.write(partial(sessions.redeem_link, secret=link))) is None:
        fault = "This link has been used, or is too old. Ask for another."
        return sign_in_form(request, wanted, 403, fault=fault)
    return await _start_session(request, runtime, digest, wanted)


@router.post("/sign-in")
async def sign_in(request: Request, workspaces: Public) -> Response:
    body = b""
    async for data in request.stream():
        if len(body := body + data) > _LONGEST_FORM:
            raise Refusal(Code.TOO_LARGE, "That is too long to be a token.")
    form = dict(parse_qsl(body.decode(errors="replace")))
    token = form.get("token", "").strip()
    runtime, digest = await workspaces.of_secret(token), token_hash(token.encode())
    return await _start_session(request, runtime, digest, form.get("next", ""))


@router.post("/sign-out")
async def sign_out(session: SignedIn) -> Response:
    await session.form()
    await session.http.runtime.write(partial(sessions.end, secret=session.secret))
    return without_session_cookie(rendering.redirect(rendering.url("sign-in")), session.http.request)


def sign_in_form(request: Request, wanted: str, status: int = 200, **faults: str) -> Response:
    offer = {}
    if provider := request.app.state.sign_on:
        query = f"?{urlencode({'next': wanted})}" if wanted else ""
        offer = {"provider": provider.options.provider_name, "sign_on_url": sign_on_url(request) + query}
    return rendering.page("sign_in", status, wanted=wanted, **offer, **faults)


def sign_on_url(request: Request) -> str:
    """Absolute, so that the flow's cookie is set on the host that the provider returns to."""
    return f"{request.app.state.runtime.public_url or server_url(request) + public_path(request)}/sign-on"


def own_address(wanted: str) -> str:
    """The address of the page at this path, or of the home page if it could lead out of the dashboard."""
    segments = unquote(re.split("[?#]", wanted)[0]).split("/")
    is_own = _PATH.fullmatch(wanted) and ".." not in segments and segments[1] not in _NO_PAGES
    return f"{rendering.ROOT.get()}{wanted}" if is_own else rendering.url()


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
    return with_session_cookie(rendering.redirect(own_address(wanted)), request, secret)
