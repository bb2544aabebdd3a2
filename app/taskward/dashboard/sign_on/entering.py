"""Takes a person whom the provider has vouched for into a workspace whose lists admit them."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import structlog
from fastapi import Request, Response

from taskward.dashboard import links, rendering
from taskward.dashboard.browser_sessions import with_session_cookie
from taskward.dashboard.faults import plain
from taskward.dashboard.sign_in import lead_on, out_of_reach, sign_in_form, sign_on_url
from taskward.dashboard.sign_on.options import SignOnOptions
from taskward.domain.identity.admission import admitted_as, why_not_admitted
from taskward.domain.identity.people import PersonClaims
from taskward.domain.refusals import Refusal, Unavailable
from taskward.engine.workspaces.host import Workspaces
from taskward.services.identity import people, sessions
from taskward.web.workspaces import workspaces_of
from taskward.wire.workspaces.names import DEFAULT

log = structlog.get_logger()

# A workspace that is slow must not keep people out of the others.
_UPDATE_SECONDS = 2


@dataclass(frozen=True)
class Arrival:
    options: SignOnOptions
    subject: str
    claims: PersonClaims

    async def enter(self, request: Request, wanted: str) -> Response:
        workspaces, options = workspaces_of(request), self.options
        listed = [name for name in options.workspaces if admitted_as(options.lists_of(name), self.claims)]
        await self._update_in(workspaces, set(options.workspaces) - set(listed))
        usable, closed = await _sort_out(workspaces, listed)
        if (named := links.workspace_in(wanted)) in closed or (closed and not usable):
            return self._refuse(request, wanted, closed.get(named or "") or min(closed.values()))
        if not usable:
            return self._refuse(request, wanted, why_not_admitted(self.claims, by_groups=options.name_groups))
        if len(usable) > 1 and named not in usable:
            # Each choice asks the provider again, so nothing that it said has to be kept meanwhile.
            choices = {name: sign_on_url(request, links.into(name, wanted)) for name in usable}
            return rendering.page("choose_workspace", choices=choices)
        chosen = named if named and named in usable else usable[0]
        await self._update_in(workspaces, set(usable) - {chosen})
        return await self._start_session(request, chosen, wanted)

    async def _start_session(self, request: Request, name: str, wanted: str) -> Response:
        lists, issuer = self.options.lists_of(name), self.options.issuer
        sign_on = partial(
            people.sign_on, lists=lists, issuer=issuer, subject=self.subject, claims=self.claims
        )
        try:
            runtime = await workspaces_of(request).named(name)
            assert runtime is not None  # No workspace is ever deleted.
            outcome = await runtime.write(sign_on)
        except Unavailable:
            if name == DEFAULT:
                raise
            return sign_in_form(request, wanted, 503, sign_on_fault=out_of_reach(name))
        if isinstance(outcome, Refusal):
            return self._refuse(request, wanted, outcome.detail)
        return with_session_cookie(lead_on(wanted, name), request, outcome, sessions.PERSONS_SESSION_LIFE)

    async def _update_in(self, workspaces: Workspaces, names: Iterable[str]) -> None:
        """A group that they have lost also ends their sessions in workspaces that they don't enter now."""
        issuer, subject, claims = self.options.issuer, self.subject, self.claims

        async def update(name: str) -> None:
            if (runtime := await workspaces.named(name)) is None:
                return
            if await runtime.read(lambda tx: people.is_known(tx, issuer, subject)):
                lists = self.options.lists_of(name)
                await runtime.write(lambda tx: people.note_claims(tx, lists, issuer, subject, claims))

        with suppress(TimeoutError):
            async with asyncio.timeout(_UPDATE_SECONDS):
                await asyncio.gather(*map(update, names), return_exceptions=True)

    def _refuse(self, request: Request, wanted: str, cause: str) -> Response:
        log.info("sign_on_refused", subject=self.subject, cause=cause)
        return sign_in_form(request, wanted, 403, sign_on_fault=cause)


async def _sort_out(workspaces: Workspaces, names: list[str]) -> tuple[list[str], dict[str, str]]:
    """Those in use, and the words for each that is archived. A variable may name one that does not exist."""
    usable, closed = [], {}
    for name in names:
        try:
            if await workspaces.named(name):
                usable.append(name)
        except Unavailable:
            usable.append(name)
        except Refusal as refusal:
            closed[name] = plain(refusal.detail)
    return usable, closed
