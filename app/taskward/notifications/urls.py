"""Reads the URLs of `TASKWARD_NOTIFY`, without loading Apprise. Each is a secret."""

import hashlib
import re
from collections.abc import Mapping

VARIABLE = "TASKWARD_NOTIFY"

# Apprise's own documentation also puts commas between URLs.
_BETWEEN = re.compile(r",?\s+|,(?=[\"']?[A-Za-z][A-Za-z0-9+]*://)")


class BadUrl(Exception):
    """The message gives the URL's position and the cause, and no secret."""


def split(value: str) -> list[str]:
    """Each URL once, in order."""
    urls = (part.strip("\"',") for part in _BETWEEN.split(value))
    return list(dict.fromkeys(filter(None, urls)))


def set_in(environment: Mapping[str, str]) -> list[str]:
    # The server reads its settings in any letter case.
    return split(" ".join(value for name, value in environment.items() if name.upper() == VARIABLE))


def fingerprint(url: str) -> str:
    """What stands for a URL in the database. It is slow to compute, since a URL may hold a weak password."""
    return hashlib.pbkdf2_hmac("sha256", url.encode(errors="replace"), b"taskward notify", 100_000, 16).hex()
