"""Where a client connects, and as whom."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from taskward.client.errors import BadSettings
from taskward.home import DEFAULT_HOST, DEFAULT_PORT, Home, read_line
from taskward.variables import read_task_id, read_variable
from taskward.wire.traces.traceparent import VARIABLE, Traceparent

_THIS_MACHINE = {"localhost", "127.0.0.1", "::1", "0.0.0.0", "::"}
# How long a runner's command can outlive the server's absence, in seconds. It is the length of the lease.
OUTAGE = "TASKWARD_OUTAGE_SECONDS"


def outage_seconds() -> float:
    """How long a runner's command should wait for a server that is away. Elsewhere it is 0."""
    with suppress(ValueError):
        return float(read_variable(OUTAGE))
    return 0


def under_runner() -> bool:
    return bool(read_task_id() or read_variable("TASKWARD_RUN_ID"))


def trace_headers() -> dict[str, str]:
    """Passes on the trace that this process runs in, as under a runner or in a traced CI job."""
    parent = Traceparent.parse(read_variable(VARIABLE))
    return {"traceparent": str(parent)} if parent else {}


def coordinated_run() -> str | None:
    """The run whose turn this process is, under `taskward coordinate`."""
    return None if read_task_id() else read_variable("TASKWARD_RUN_ID") or None


@dataclass(frozen=True)
class Address:
    """A server's URL. Two spellings of one server are equal."""

    url: str = field(compare=False)
    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        url = url.strip().rstrip("/")
        with suppress(ValueError):
            parts = urlsplit(url)
            plain = url.isprintable() and " " not in url and not (parts.query or parts.fragment)
            if plain and parts.username is None and parts.scheme in ("http", "https") and parts.hostname:
                parts.hostname.encode("idna")
                host = "localhost" if parts.hostname in _THIS_MACHINE else parts.hostname
                port = parts.port or (443 if parts.scheme == "https" else 80)
                return cls(url, parts.scheme, host, port, parts.path)
        raise BadSettings(
            f"The server's URL must look like http://{DEFAULT_HOST}:{DEFAULT_PORT}, with no user, password "
            "or query. Check TASKWARD_URL."
        )

    @classmethod
    def locate(cls, url: str | None = None) -> "Address":
        chosen = url or read_variable("TASKWARD_URL")
        return cls.parse(chosen) if chosen else cls.of_home()

    @classmethod
    def of_home(cls) -> "Address":
        return cls.parse(read_line(Home.locate().server_url) or f"http://{DEFAULT_HOST}:{DEFAULT_PORT}")

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"


def locate_token(address: Address, token: str | None = None) -> str:
    """The given token, else `TASKWARD_TOKEN`, else the admin's, where that is safe to send."""
    found = (token if token is not None else read_variable("TASKWARD_TOKEN") or _admin_token(address)).strip()
    if not found or not found.isprintable():
        raise BadSettings("The token is blank or holds a control character. Check TASKWARD_TOKEN.")
    return found


def _admin_token(address: Address) -> str:
    if under_runner():
        raise BadSettings("TASKWARD_TOKEN is not set, and under a runner the admin token is never used.")
    # Another port of this machine may be a tunnel, or another user's server.
    own_server = address == Address.of_home()
    if (own_server or address.loopback) and (given := read_variable("TASKWARD_ADMIN_TOKEN")):
        return given
    if not own_server:
        raise BadSettings(
            f"Set TASKWARD_TOKEN for {address.url}; the admin token goes only to the local server."
        )
    file = Home.locate().admin_token
    if token := read_line(file):
        return token
    raise BadSettings(
        f"There is no token in {file}. Start a server with `taskward serve`, "
        "or set TASKWARD_URL and TASKWARD_TOKEN."
    )
