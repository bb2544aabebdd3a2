"""Reads the URLs of `TASKWARD_NOTIFY`, without loading Apprise. Each is a secret."""

import hashlib
import re
from collections.abc import Mapping

from taskward.wire.workspaces import variables
from taskward.wire.workspaces.names import DEFAULT

VARIABLE = "TASKWARD_NOTIFY"

# Apprise's own documentation also puts commas between URLs.
_BETWEEN = re.compile(r",?\s+|,(?=[\"']?[A-Za-z][A-Za-z0-9+]*://)")


class BadUrl(Exception):
    """The message gives the URL's position and the cause, and no secret."""


def split(value: str) -> list[str]:
    """Each URL once, in order."""
    urls = (part.strip("\"',") for part in _BETWEEN.split(value))
    return list(dict.fromkeys(filter(None, urls)))


def variable_of(workspace: str) -> str:
    return variables.named_for(VARIABLE, workspace)


def is_variable_of(name: str, workspace: str) -> bool:
    plain, suffix = variables.split(name)
    return plain == VARIABLE and (DEFAULT if suffix is None else suffix) == workspace


def set_in(environment: Mapping[str, str], workspace: str = DEFAULT) -> list[str]:
    if own := variables.by_workspace(VARIABLE, environment).get(workspace):
        return split(own)
    return split(" ".join(value for name, value in environment.items() if is_variable_of(name, workspace)))


def of_all_workspaces(environment: Mapping[str, str]) -> list[str]:
    """Also those under a suffix that is mistyped, which are as secret."""
    return split(
        " ".join(value for name, value in environment.items() if variables.split(name)[0] == VARIABLE)
    )


def fingerprint(url: str) -> str:
    """What stands for a URL in the database. It is slow to compute, since a URL may hold a weak password."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), b"taskward notify", 100_000, 16).hex()
