"""The signed-in user's session cookie, and the checks against cross-site requests."""

import hashlib
import hmac
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import Depends, Request, Response
from starlette.datastructures import MultiDict

from taskward.dashboard import links, rendering
from taskward.domain.identity import authority
from taskward.domain.identity.admission import Lists, admitted_as
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.identity.people import Person
from taskward.domain.refusals import Refusal, invalid
from taskward.engine.runtime import Runtime
from taskward.engine.workspaces.host import Workspaces
from taskward.services.identity import people, sessions
from taskward.web.context import RequestContext
from taskward.web.origins import is_own_origin, public_path, server_url
from taskward.web.problems import REFUSE_WITH
from taskward.web.workspaces import METRICS, workspaces_of
from taskward.wire import Code, Kind
from taskward.wire.workspaces.names import DEFAULT, workspace_of

_MOST_FIELDS = 300


@dataclass(frozen=True)
class BrowserSession:
    http: RequestContext
    secret: str
    # Set if they came by single sign-on.
    person: Person | None = None

    @property
    def workspace(self) -> str:
        return self.http.runtime.workspace

    @property
    def csrf(self) -> str:
        """The token that this session's forms carry. It is a hash, so it does not reveal the cookie."""
        return hashlib.sha256(f"csrf {self.secret}".encode()).hexdigest()

    @property
    def layout(self) -> dict[str, Any]:
        """What every page needs to know of its reader."""
        caller = self.http.caller
        return {
            "me": caller.name,
            "may_act": caller.kind is Kind.OPERATOR,
            "csrf": self.csrf,
            "workspace": None if self.workspace == DEFAULT else self.workspace,
        }

    async def has_changed(self) -> bool:
        """Whether a person's session has ended since this request began, or has another kind now."""
        if self.person is None:
            return False
        found = await self.http.runtime.read(partial(sessions.find, secret=self.secret))
        if found is None or (person := found[1]) is None:
            return True
        lists = _lists_for(self.http.request, self.workspace, person)
        return admitted_as(lists, person.claims) is not self.http.caller.kind

    async def form(self) -> MultiDict:
        fields = await _read_form(self.http)
        if not hmac.compare_digest(str(fields.get("csrf", "")).encode(), self.csrf.encode()):
            raise Refusal(Code.FORBIDDEN, "This form is not from your session. Load the page again.")
        return fields


def cookie_name(request: Request) -> str:
    """Cookies ignore ports, so the name comes from the database: replicas share it, and a demo does not."""
    location = f"{request.app.state.runtime.database.dialect.file or ''}{public_path(request)}"
    return f"taskward_{hashlib.sha256(location.encode()).hexdigest()[:8]}"


def with_session_cookie(
    reply: Response, request: Request, secret: str, life: timedelta = sessions.SESSION_LIFE
) -> Response:
    # Only a form's origin is this site. The way back from a provider may have that of another, or `null`.
    origin = request.headers.get("origin") if request.method == "POST" else None
    reply.set_cookie(
        cookie_name(request),
        secret,
        int(life.total_seconds()),
        path=public_path(request) or "/",
        # Someone who reaches the server past its proxy is on plain http, where a Secure cookie is dropped.
        secure=(origin or server_url(request)).startswith("https:"),
        httponly=True,
        samesite="lax",
    )
    return reply


def without_session_cookie(reply: Response, request: Request) -> Response:
    reply.delete_cookie(cookie_name(request), path=public_path(request) or "/")
    return reply


async def no_such_page(request: Request) -> Response:
    """Answers a browser that asks for a path which is no route."""
    await _prepare_page_request(request)
    await session_if_any(request)
    reply: Response = request.scope[REFUSE_WITH](Refusal(Code.NOT_FOUND, "There is no page at this address."))
    return reply


def _refuse(request: Request, layout: dict[str, Any], refusal: Refusal) -> Response:
    path = request.scope["raw_path"].decode("latin-1").removeprefix(request.scope.get("root_path", ""))
    query = request.scope["query_string"].decode("latin-1")
    if refusal.code is Code.UNAUTHORIZED:
        # Outside the public path a browser sends no cookie. The sign-in page gets it, and leads back.
        returns = request.method == "GET" and (path != "/" or query or public_path(request))
        opened = f"{path}?{query}" if query else path
        return rendering.redirect(rendering.url("sign-in", next=opened if returns else None))
    is_filtered = request.method == "GET" and query and refusal.code is Code.INVALID_REQUEST
    unfiltered = f"{public_path(request)}{path}" if is_filtered else None
    return rendering.refusal_page(refusal, unfiltered=unfiltered, **layout)


async def _prepare_page_request(request: Request) -> Workspaces:
    rendering.ROOT.set(public_path(request))
    request.scope[REFUSE_WITH] = partial(_refuse, request, {})
    if request.method == "POST":
        origin = request.headers.get("origin")
        foreign = origin is not None and not is_own_origin(request, origin)
        if foreign or request.headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
            raise Refusal(Code.FORBIDDEN, "This form came from another site, so nothing was done.")
    return workspaces_of(request)


Public = Annotated[Workspaces, Depends(_prepare_page_request)]


async def _current_session(request: Request, workspaces: Public) -> BrowserSession:
    secret = request.cookies.get(cookie_name(request))
    workspace = workspace_of(secret or "")
    if not links.can_be_in(f"?{request.scope['query_string'].decode('latin-1')}", workspace):
        raise Refusal(Code.UNAUTHORIZED, "Sign in.")
    if workspace != DEFAULT:
        request.scope[REFUSE_WITH] = partial(_refuse, request, {"workspace": workspace})
    runtime = await workspaces.of_secret(secret or "")
    found = await runtime.read(partial(sessions.find, secret=secret)) if secret else None
    if secret is None or found is None:
        raise Refusal(Code.UNAUTHORIZED, "Sign in.")
    digest, person = found
    request.scope[METRICS] = runtime.metrics
    caller = await runtime.identify(digest, Action.OVERSEE)
    if person is not None:
        caller = await _as_listed(runtime, _lists_for(request, runtime.workspace, person), person, caller)
    authority.require(caller, Action.OVERSEE)
    http = RequestContext(request, runtime, caller, dict(request.scope["headers"]))
    http.allow_any_query()
    session = BrowserSession(http, secret, person)
    request.scope[REFUSE_WITH] = partial(_refuse, request, session.layout)
    return session


def _lists_for(request: Request, workspace: str, person: Person) -> Lists:
    """The lists say nothing of an earlier provider's people, whatever their addresses."""
    provider = request.app.state.sign_on
    is_current = provider and provider.options.issuer == person.issuer
    return provider.options.lists_of(workspace) if is_current else Lists()


async def _as_listed(runtime: Runtime, lists: Lists, person: Person, caller: Caller) -> Caller:
    """The lists decide at each request, since they may have changed since the sign-in."""
    if (kind := admitted_as(lists, person.claims)) is not caller.kind:
        await runtime.write(
            partial(people.apply_lists, lists=lists, issuer=person.issuer, subject=person.subject)
        )
    if kind is None:
        raise Refusal(Code.UNAUTHORIZED, "Sign in.")
    return replace(caller, kind=kind)


SignedIn = Annotated[BrowserSession, Depends(_current_session)]


async def session_if_any(request: Request) -> BrowserSession | None:
    with suppress(Refusal):
        return await _current_session(request, workspaces_of(request))
    return None


async def _read_form(http: RequestContext) -> MultiDict:
    raw = await http.raw_body()
    try:
        pairs = parse_qsl(raw.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise invalid("form", "could not be read; load the page again") from None
    # A browser sends each line break as CRLF. A field of spaces counts as left empty.
    return MultiDict([(name, value.replace("\r\n", "\n")) for name, value in pairs if value.strip()])
