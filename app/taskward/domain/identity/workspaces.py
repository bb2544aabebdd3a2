"""What may be asked about workspaces, and by whom."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator, WithJsonSchema

from taskward.domain.fields import Request
from taskward.domain.identity.caller import Caller
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Refusal
from taskward.wire import Code
from taskward.wire.workspaces.names import DEFAULT, NAME


def _name(typed: Any) -> str:
    if not isinstance(typed, str) or not typed.isascii() or not re.fullmatch(NAME, typed.lower()):
        raise ValueError("must be 1 to 40 of the letters a to z, digits and `-`, and not start with `-`")
    return typed.lower()


class NewWorkspace(Request):
    """A workspace to make. Its name is kept in lower case."""

    name: Annotated[
        str,
        PlainValidator(_name),
        WithJsonSchema(
            {"type": "string", "pattern": f"^{NAME.replace('a-z', 'A-Za-z')}$", "examples": ["payments"]}
        ),
    ]


def require_built_in_admin(caller: Caller, workspace: str) -> None:
    """Any operator can issue a token in the name of `admin`, so only the configured one counts."""
    if (workspace, caller.name, caller.token_id) != (DEFAULT, ADMIN, None):
        advice = "Use the server's own admin token, from TASKWARD_ADMIN_TOKEN or its home's `admin.token`."
        raise Refusal(Code.FORBIDDEN, f"Only the built-in `admin` may manage workspaces. {advice}")
