"""A sign-in under way. The browser keeps it, so any replica can end it, and starting one stores nothing."""

import hashlib
import secrets
from dataclasses import dataclass
from urllib.parse import quote, unquote

from fastapi import Request, Response

from taskward.web.origins import public_path, server_url

_PREFIX = "taskward_flow_"
_LIFE_SECONDS = 15 * 60
# Each tab has its own cookie. Together they must fit in the 8 KiB that proxies allow a header.
_MOST_FLOWS = 4
_LONGEST_PAGE = 1500


@dataclass(frozen=True)
class Flow:
    secret: str
    # The page that the person asked for.
    wanted: str

    @classmethod
    def new(cls, wanted: str) -> "Flow":
        return cls(secrets.token_urlsafe(32), wanted if len(quote(wanted, safe="")) <= _LONGEST_PAGE else "")

    @property
    def state(self) -> str:
        return self._derived("state")

    @property
    def nonce(self) -> str:
        return self._derived("nonce")

    @property
    def verifier(self) -> str:
        return self._derived("verifier")

    def _derived(self, purpose: str) -> str:
        """A hash, so that the values which travel in URLs reveal neither the cookie nor the verifier."""
        return hashlib.sha256(f"{purpose} {self.secret}".encode()).hexdigest()


def keep(reply: Response, request: Request, flow: Flow) -> Response:
    # A browser sends its oldest cookies first.
    for name in [name for name in request.cookies if name.startswith(_PREFIX)][: 1 - _MOST_FLOWS]:
        if name.isascii() and name.isidentifier():
            reply.delete_cookie(name, path=_path(request))
    reply.set_cookie(
        _name(flow.state),
        f"{flow.secret}.{quote(flow.wanted, safe='')}",
        _LIFE_SECONDS,
        path=_path(request),
        secure=server_url(request).startswith("https:"),
        httponly=True,
        # The way back starts on the provider's site, and would not carry a strict cookie.
        samesite="lax",
    )
    return reply


def find(request: Request, state: str) -> Flow | None:
    """The flow that has this state, if this browser started it."""
    secret, _, wanted = request.cookies.get(_name(state), "").partition(".")
    flow = Flow(secret, unquote(wanted))
    return flow if secret and secrets.compare_digest(flow.state.encode(), state.encode()) else None


def forget(reply: Response, request: Request, flow: Flow) -> Response:
    reply.delete_cookie(_name(flow.state), path=_path(request))
    return reply


def _name(state: str) -> str:
    return _PREFIX + state[:12]


def _path(request: Request) -> str:
    return f"{public_path(request)}/sign-on"
