"""Keeps push notifications out of the server's own network. A caller chooses the URL, so none is trusted."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

Resolve = Callable[[str, int], Awaitable[Sequence[str]]]

_NAT64 = ip_network("64:ff9b::/96")


class Barred(ValueError):
    """Its message completes a sentence about the URL."""


def host_and_port(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and " " not in url:
            return parts.hostname.encode("idna").decode(), parts.port or (
                443 if parts.scheme == "https" else 80
            )
    except ValueError:
        pass
    raise Barred("must be an http or https URL")


def check_literal(url: str, allow: Sequence[str]) -> None:
    """What can be said with no look-up, so that the caller hears of it at once."""
    host, _ = host_and_port(url)
    try:
        ip_address(host)
    except ValueError:
        return
    _check(host, host, allow)


async def vet(url: str, allow: Sequence[str], resolve: Resolve) -> Sequence[str]:
    """The addresses to connect to. Connecting to the name instead would let a second look-up lie."""
    host, port = host_and_port(url)
    addresses = await resolve(host, port)
    for address in addresses:
        _check(host, address, allow)
    return addresses


async def resolve_by_system(host: str, port: int) -> Sequence[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


def _check(host: str, text: str, allow: Sequence[str]) -> None:
    address = _unwrapped(ip_address(text))
    if host in allow or (address.is_global and not (address.is_multicast or address.is_reserved)):
        return
    for entry in allow:
        with suppress(ValueError):
            if address in ip_network(entry, strict=False):
                return
    raise Barred("is not a public address; an operator can list it in TASKWARD_PUSH_ALLOW")


def _unwrapped(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """An IPv6 address may only be an IPv4 address in disguise."""
    if isinstance(address, IPv4Address):
        return address
    translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
    return address.ipv4_mapped or address.sixtofour or translated or address
