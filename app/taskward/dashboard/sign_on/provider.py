"""Talks to the OpenID provider, through Authlib.

Nothing is kept between sign-ins, which are rare. So a key counts from the moment that the provider publishes
it, and no longer once it is withdrawn.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import structlog

from taskward.dashboard.sign_on import faults
from taskward.dashboard.sign_on.faults import ProviderFault
from taskward.dashboard.sign_on.flows import Flow
from taskward.dashboard.sign_on.options import (
    DISCOVERY_PATH,
    SignOnOptions,
    clean_issuer,
    is_loopback,
    is_protected,
)
from taskward.domain.identity.people import PersonClaims, read_claims, text_of
from taskward.domain.refusals import quoted

if TYPE_CHECKING:
    from authlib.integrations.starlette_client import StarletteOAuth2App

log = structlog.get_logger()

_PATIENCE_SECONDS = 10
# Anyone can start a sign-in, and must not use up the server's sockets while the provider is slow.
_AT_ONCE = 20
_LEEWAY_SECONDS = 120
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")
# Google's tokens may name their issuer in either way.
_OTHER_SPELLINGS = {"https://accounts.google.com": ["accounts.google.com"]}


class Provider:
    """Each method raises `ProviderFault` for whatever goes wrong there."""

    def __init__(self, options: SignOnOptions) -> None:
        self.options = options
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tls: ssl.SSLContext | None = None

    async def check(self) -> None:
        """Logs whether the issuer is right, so that nobody need try to sign in to find out."""
        try:
            async with self._client():
                log.info("sign_on_ready", issuer=self.options.issuer)
        except ProviderFault as fault:
            log.warning("sign_on_unavailable", cause=str(fault))

    async def authorization_url(self, flow: Flow, redirect_uri: str, *, wants_groups: bool) -> str:
        async with self._client() as client:
            # Okta sends groups only for this scope, and Google and Entra refuse it.
            asks = wants_groups and "groups" in client.server_metadata.get("scopes_supported", ())
            made = await client.create_authorization_url(
                redirect_uri,
                scope=f"openid email profile{' groups' if asks else ''}",
                state=flow.state,
                nonce=flow.nonce,
                code_verifier=flow.verifier,
            )
            return str(made["url"])

    async def identify(
        self, flow: Flow, redirect_uri: str, code: str, *, wants_groups: bool
    ) -> tuple[str, PersonClaims]:
        """Redeems the code. Gives the person's subject, and what the provider says of them."""
        async with self._client() as client:
            issuer = client.server_metadata["issuer"]
            token = await client.fetch_access_token(redirect_uri, code=code, code_verifier=flow.verifier)
            signed = await client.parse_id_token(
                token,
                flow.nonce,
                {"iss": {"values": [issuer, *_OTHER_SPELLINGS.get(issuer, [])]}},
                leeway=_LEEWAY_SECONDS,
            )
            if signed is None or (subject := text_of(signed["sub"])) is None:
                raise ProviderFault("The provider sent no ID token that says who you are.")
            claims = read_claims(signed)
            is_thin = not claims.email_verified or (wants_groups and claims.groups is None)
            if is_thin and client.server_metadata.get("userinfo_endpoint"):
                # Given the ID token's claims, Authlib checks that the answer is about the same subject.
                claims = read_claims(signed, await client.userinfo(token={**token, "userinfo": signed}))
            return subject, claims

    @asynccontextmanager
    async def _client(self) -> AsyncIterator["StarletteOAuth2App"]:
        try:
            self._tls = self._tls or await asyncio.to_thread(_load_libraries)
            async with asyncio.timeout(_PATIENCE_SECONDS), self._turns:
                yield await self._discover()
        except ProviderFault:
            raise
        except Exception as error:
            # The libraries raise many kinds of error for an answer of the wrong shape.
            raise faults.of_error(error, self.options.issuer) from None

    async def _discover(self) -> "StarletteOAuth2App":
        from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App

        options = self.options
        # A proxy from the environment can't reach this machine's loopback.
        http = {"verify": self._tls, "trust_env": not is_loopback(options.issuer), "timeout": None}
        client = StarletteOAuth2App(
            StarletteIntegration("provider"),
            client_id=options.client_id,
            client_secret=options.client_secret,
            client_kwargs={**http, "code_challenge_method": "S256"},
        )
        # Authlib's own discovery would refuse an issuer that differs by a trailing slash.
        reply = await client.get(options.issuer + DISCOVERY_PATH, withhold_token=True)
        if reply.status_code >= 500 or reply.status_code == 429:
            reply.raise_for_status()
        metadata = None
        with suppress(ValueError):
            metadata = reply.json()
        client.server_metadata.update(_checked(metadata, options.issuer, reply.status_code))
        methods = client.server_metadata.get("token_endpoint_auth_methods_supported", ())
        if "client_secret_post" in methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        return client


def _checked(metadata: Any, issuer: str, status: int) -> dict[str, Any]:
    advice = "Check TASKWARD_OIDC_ISSUER."
    if not isinstance(metadata, dict) or not all(
        text_of(metadata.get(key)) for key in ("issuer", *_ENDPOINTS)
    ):
        found = "no OpenID configuration" if status == 200 else f"status {status}"
        raise ProviderFault(f"{issuer}{DISCOVERY_PATH} answers with {found}. {advice}")
    if not _names(metadata["issuer"], issuer):
        raise ProviderFault(
            f"The provider at {issuer} says that its issuer is {metadata['issuer']}. {advice}"
        )
    for key in (*_ENDPOINTS, "userinfo_endpoint"):
        if (url := metadata.get(key)) and not is_protected(url):
            raise ProviderFault(f"The provider's {key} is {quoted(url)}, which does not use https.")
    return metadata


def _names(spelling: str, issuer: str) -> bool:
    try:
        return clean_issuer(spelling) == issuer
    except ValueError:
        return False


def _load_libraries() -> ssl.SSLContext:
    """Imports and certificates take a good part of a second, which the event loop does not have."""
    import httpx
    from authlib.integrations.starlette_client import StarletteOAuth2App

    tls = httpx.create_ssl_context()
    # A company's own certificate authority is in the system's store.
    tls.load_default_certs()
    # The first client imports its transport.
    StarletteOAuth2App.client_cls(verify=tls, trust_env=False)
    return tls
