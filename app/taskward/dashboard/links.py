"""A link says which workspace its page is in with `?workspace=NAME`. That grants nothing."""

import re
from urllib.parse import parse_qsl, urlencode

from taskward.wire.workspaces.names import NAME

_PARAMETER = "workspace"


def workspace_in(address: str) -> str | None:
    query = address.partition("#")[0].partition("?")[2]
    name = dict(parse_qsl(query)).get(_PARAMETER, "")
    return name if re.fullmatch(NAME, name) else None


def can_be_in(address: str, workspace: str) -> bool:
    return workspace_in(address) in (None, workspace)


def into(workspace: str, address: str) -> str:
    """That page in the workspace, or its first page if the address names another."""
    address, mark, place = (address if can_be_in(address, workspace) else "").partition("#")
    path, _, query = address.partition("?")
    kept = [(name, value) for name, value in parse_qsl(query) if name != _PARAMETER]
    return f"{path or '/'}?{urlencode([*kept, (_PARAMETER, workspace)])}{mark}{place}"
