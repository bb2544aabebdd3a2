"""How single sign-on is set up."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from taskward.domain.identity.admission import Lists
from taskward.wire.workspaces.names import DEFAULT

DISCOVERY_PATH = "/.well-known/openid-configuration"
_BRANDS = {
    r"accounts\.google\.com": "Google",
    r"login\.microsoftonline\.(com|us)": "Microsoft",
    r".+\.okta(preview|-emea)?\.com": "Okta",
}


@dataclass(frozen=True)
class SignOnOptions:
    # As `clean_issuer` gives it.
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    # Those of `default`.
    lists: Lists
    other_lists: Mapping[str, Lists] = field(default_factory=dict)

    @property
    def workspaces(self) -> list[str]:
        return [DEFAULT, *sorted(self.other_lists)]

    def lists_of(self, workspace: str) -> Lists:
        return self.lists if workspace == DEFAULT else self.other_lists.get(workspace, Lists())

    @property
    def name_groups(self) -> bool:
        return any(self.lists_of(each).name_groups for each in self.workspaces)

    @property
    def provider_name(self) -> str:
        host = urlsplit(self.issuer).hostname or ""
        return next((brand for hosts, brand in _BRANDS.items() if re.fullmatch(hosts, host)), host)


def clean_issuer(typed: str) -> str:
    """One spelling of an issuer, since people are known by it. Its discovery URL is taken for it too."""
    try:
        url = urlsplit(typed)
        is_url = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_url = False
    if not is_url or not typed.isprintable() or " " in typed:
        raise ValueError("must be the provider's URL, such as https://accounts.google.com")
    if "@" in url.netloc or re.search("[?#]", typed):
        raise ValueError("can't have a user, a password, a query or a fragment")
    if re.search("[{}<>]", typed):
        raise ValueError("still has a placeholder in brackets")
    if not is_protected(typed):
        raise ValueError("must start with https://, unless the provider is on this machine")
    if url.hostname == "login.microsoftonline.com" and re.match("/(common|organizations)(/|$)", url.path):
        raise ValueError("must name your own tenant, as in https://login.microsoftonline.com/TENANT_ID/v2.0")
    host = url.netloc.lower().removesuffix(":443" if url.scheme == "https" else ":80")
    return f"{url.scheme}://{host}{url.path.rstrip('/').removesuffix(DISCOVERY_PATH).rstrip('/')}"


def is_protected(url: str) -> bool:
    """Whether what is sent there is safe from the network."""
    return (scheme := urlsplit(url).scheme) == "https" or (scheme == "http" and is_loopback(url))


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
