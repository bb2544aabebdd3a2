"""The environment variables that a runner passes to its command."""

import os
import sysconfig
from collections.abc import Mapping, Sequence
from urllib.parse import urlsplit

from taskward.client.endpoint import Address
from taskward.client.proxies import proxy_for
from taskward.home import Home, read_line
from taskward.variables import read_variable
from taskward.wire import Lock
from taskward.wire.workspaces.variables import split

# The ids of the lock grants that a command runs under.
LOCKS = "TASKWARD_LOCK_IDS"
_SECRETS = (
    "TASKWARD_TOKEN",
    "TASKWARD_ADMIN_TOKEN",
    "TASKWARD_DATABASE_URL",
    "TASKWARD_OIDC_CLIENT_SECRET",
    "TASKWARD_NOTIFY",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
)
# Without their secret, these would keep a server that the command starts from starting.
_SIGN_ON = tuple(f"TASKWARD_OIDC_{name}" for name in ("ISSUER", "CLIENT_ID", "OPERATORS", "OBSERVERS"))
_RUNNER_VARIABLES = (
    "TASKWARD_TASK_ID",
    "TASKWARD_CHAIN_ID",
    "TASKWARD_FENCE",
    "TASKWARD_TASK_FENCE",
    "TASKWARD_TASK_FILE",
    "TASKWARD_OUTCOME_FILE",
    "TASKWARD_DENIALS_FILE",
    "TASKWARD_GATE",
    "TASKWARD_UNMETERED",
    "TASKWARD_RUN_ID",
    "TASKWARD_TURN_ID",
    "TASKWARD_OBSERVATION_FILE",
)
_SHORTEST_SECRET = 12


def inherited(url: str, own_token: str) -> dict[str, str]:
    """This process's environment, without any variable whose value contains a Taskward secret."""
    # Imported late, since `--help` loads this module.
    from taskward.notifications import urls

    known = [own_token, _admin_token(), *map(read_variable, _SECRETS), *urls.of_all_workspaces(os.environ)]
    secrets = [secret for secret in known if len(secret) >= _SHORTEST_SECRET]
    withheld = (*_SECRETS, *_SIGN_ON, *_RUNNER_VARIABLES)
    kept = {
        name: value
        for name, value in os.environ.items()
        if split(name)[0] not in withheld and not any(s in value for s in secrets)
    }
    # A command calls `taskward ask` and `taskward guard`, also where no virtual environment is active.
    # That this process finds it proves nothing: an entry may be relative, and --setup changes the folder.
    path = (kept.get("PATH") or os.defpath).split(os.pathsep)
    if (scripts := sysconfig.get_path("scripts")) not in path:
        kept["PATH"] = os.pathsep.join([*path, scripts])
    if "TASKWARD_HOME" in kept:
        kept["TASKWARD_HOME"] = str(Home.locate().path)
    return kept | _past_the_proxy(url, kept) | {"TASKWARD_URL": url}


def _past_the_proxy(url: str, variables: Mapping[str, str]) -> dict[str, str]:
    """If the runner goes around a proxy, so must its command. Few programs exempt loopback or a range."""
    has_proxy = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in variables)
    if not has_proxy or proxy_for(Address.parse(url)):
        return {}
    host, extended = urlsplit(url).hostname or "", {}
    # Programs differ in which spelling they read first, so each gets the host.
    for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
        listed = (variables.get(name) or variables.get(other) or "").strip()
        extended[name] = listed if {"*", host} & set(listed.split(",")) else f"{listed},{host}".lstrip(",")
    return extended


def under_lock(lock: Lock) -> dict[str, str]:
    """Adds the lock's fence. An enclosing task's fence moves to TASKWARD_TASK_FENCE."""
    kept = dict(os.environ)
    if kept.get("TASKWARD_TASK_ID") and "TASKWARD_FENCE" in kept:
        kept.setdefault("TASKWARD_TASK_FENCE", kept["TASKWARD_FENCE"])
    grants = " ".join([*kept.get(LOCKS, "").split(), lock.id])
    return kept | {"TASKWARD_FENCE": str(lock.fence), LOCKS: grants}


def with_absolute_program(argv: Sequence[str]) -> list[str]:
    """Makes a path such as `./agent.sh` absolute, because the command may run in another folder."""
    here = os.sep in argv[0] and os.path.isfile(argv[0])
    return [os.path.join(os.getcwd(), argv[0]) if here else argv[0], *argv[1:]]


def _admin_token() -> str:
    try:
        return read_line(Home.locate().admin_token) or ""
    except (OSError, ValueError):
        return ""
