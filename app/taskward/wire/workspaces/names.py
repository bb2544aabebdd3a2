"""A workspace's name, and how a secret says which workspace it is for."""

import re
from typing import Final

DEFAULT: Final = "default"
# It is also part of a schema's name, a file's name and a variable's name.
NAME: Final = "[a-z0-9][a-z0-9-]{0,39}"

_MARKED = re.compile(rf"(?:tw_)?[A-Za-z0-9_-]{{43}}\.({NAME})")


def marked(secret: str, workspace: str) -> str:
    """The mark only says where to look. The workspace knows the hash of the whole, mark included."""
    return secret if workspace == DEFAULT else f"{secret}.{workspace}"


def in_workspace(workspace: str) -> str:
    """Words to follow a name. A person with one team never sees them."""
    return "" if workspace == DEFAULT else f" in workspace {workspace}"


def workspace_of(secret: str) -> str:
    """Of a token, a session or a sign-in link."""
    found = _MARKED.fullmatch(secret) if "." in secret else None
    return found[1] if found else DEFAULT
