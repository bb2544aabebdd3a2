"""Claiming tasks, keeping their leases, and checking for work."""

from fastapi import Response

from taskward import wire
from taskward.domain.tasks.requests import (
    ClaimRequest,
    Heartbeat,
    TokenRequest,
)
from taskward.routers.table import Routes
from taskward.services.tasks import claims
from taskward.web.identity import Authenticated
from taskward.web.waiting.claims import wait_for_claim
from taskward.wire import Code

route = Routes("Tasks")

CLAIM_REFUSALS = [
    *(Code.NOT_FOUND, Code.OWNER_UNKNOWN, Code.ALREADY_CLAIMED, Code.NOT_ASSIGNEE, Code.OWN_BROADCAST),
    *(Code.INVALID_TRANSITION, Code.FENCED, Code.BLOCKED, Code.RUN_PAUSED, Code.RUN_CLOSED),
    Code.ACCOUNT_WAITING,
]


@route("POST", "/v1/claims", body=ClaimRequest, reply=wire.Claims, refusals=CLAIM_REFUSALS)
async def claim_tasks(http: Authenticated) -> Response:
    """Takes the caller's next tasks, direct or broadcast. Each comes Working, with a lease and a fence."""
    request = await http.body(ClaimRequest)
    call = http.bind(claims.claim, request)
    call.count = request.limit
    return http.reply(await http.while_connected(wait_for_claim(http.runtime, call, request)))


@route("POST", "/v1/tasks/{id:text}/heartbeat", body=Heartbeat, reply=wire.Task, refusals=[Code.FENCED])
async def send_heartbeat(http: Authenticated) -> Response:
    """Extends the lease. It is also the check to make before a side effect."""
    return http.reply(await http.run(claims.heartbeat, http.path("id"), await http.body(Heartbeat)))


@route(
    "POST",
    "/v1/tasks/{id:text}/tokens",
    body=TokenRequest,
    reply=wire.TaskToken,
    status=201,
    refusals=[Code.FENCED],
)
async def issue_task_token(http: Authenticated) -> Response:
    """Gives the holder a token for the process that does the work. It can't end the task, or claim."""
    return http.reply(
        await http.run(claims.issue_task_token, http.path("id"), await http.body(TokenRequest)), 201
    )


@route("GET", "/v1/pulse", reply=wire.Pulse)
async def get_pulse(http: Authenticated) -> Response:
    """Says cheaply whether anything waits for the caller."""
    return http.reply(await http.run(claims.pulse))
