"""Finds out who sent a request, from its bearer token."""

from typing import Annotated

from fastapi import Depends, Request

from taskward.domain.refusals import Refusal
from taskward.web.context import RequestContext
from taskward.web.workspaces import METRICS, workspaces_of
from taskward.wire import Code


async def authenticate(request: Request) -> RequestContext:
    """Identifies the caller and its workspace for REST, A2A and MCP, from the token alone."""
    headers = dict(request.scope["headers"])
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not token.strip():
        raise Refusal(Code.UNAUTHORIZED, "Send your token in the header `Authorization: Bearer tw_…`.")
    runtime = await workspaces_of(request).of_secret(token.strip().decode("latin-1"))
    # Here already, so that a refusal of the token or of its rate is not counted in `default`.
    request.scope[METRICS] = runtime.metrics
    action = request.app.state.actions.get(request.scope["endpoint"])
    caller = await runtime.authenticate(token.strip(), action)
    return RequestContext(request, runtime, caller, headers)


Authenticated = Annotated[RequestContext, Depends(authenticate)]
