"""Which version of A2A a request asks for."""

import re

from fastapi import Request

SERVED = ("1.0", "0.3")
_NAME = "a2a-version"
_NUMBER = re.compile(r"([0-9]+\.[0-9]+)(?:\.[0-9]+)?")


def requested(request: Request) -> str | None:
    """Its major and minor number, or None if it is not a version. A request that names none is 0.3."""
    named = request.headers.get(_NAME) or next(
        (value for name, value in request.query_params.items() if name.lower() == _NAME), ""
    )
    found = _NUMBER.fullmatch(named.strip() or "0.3")
    return found[1] if found else None
