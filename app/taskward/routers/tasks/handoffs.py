"""Handoffs and their receipts."""

from fastapi import Response

from taskward import wire
from taskward.domain.identity.authority import Action
from taskward.domain.tasks.handoffs import DecisionRequest, HandoffRequest, ReceiptPageRequest, StopReport
from taskward.routers.table import Routes
from taskward.services.tasks import handoffs
from taskward.web.identity import Authenticated
from taskward.wire import Code

route = Routes("Handoffs")


@route(
    "POST",
    "/v1/tasks/{id:text}/handoffs",
    body=HandoffRequest,
    reply=wire.Receipt,
    status=201,
    headers={"If-Match": "Refuse unless this is still the task's `ETag`."},
    refusals=[
        *(Code.VERSION_MISMATCH, Code.NOT_ORIGINATOR, Code.INVALID_TRANSITION, Code.ALREADY_REPLACED),
        *(Code.RUN_CLOSED, Code.UNKNOWN_RECIPIENT),
    ],
    action=Action.HAND_OFF,
)
async def hand_off_task(http: Authenticated) -> Response:
    """Cancels, reassigns or retries a task. A replacement can't be claimed until the receipt closes."""
    request = await http.body(HandoffRequest)
    return http.reply(await http.run(handoffs.hand_off, http.path("id"), request, http.versions()), 201)


@route("GET", "/v1/handoffs", query=ReceiptPageRequest, reply=wire.Page[wire.Receipt])
async def list_receipts(http: Authenticated) -> Response:
    """Lists the receipts that the caller may see, newest first."""
    return http.reply(await http.run(handoffs.list_receipts, http.query(ReceiptPageRequest)))


@route("GET", "/v1/handoffs/{id:text}", reply=wire.Receipt)
async def get_receipt(http: Authenticated) -> Response:
    """Reads a receipt."""
    return http.reply(await http.run(handoffs.get_receipt, http.path("id")))


@route(
    "PATCH",
    "/v1/handoffs/{id:text}",
    body=StopReport,
    reply=wire.Receipt,
    refusals=[Code.NOT_ASSIGNEE, Code.FENCED, Code.INVALID_TRANSITION],
)
async def report_stop(http: Authenticated) -> Response:
    """Records the holder's progress in stopping. A late `released` is kept, but still needs a decision."""
    return http.reply(await http.run(handoffs.report_stop, http.path("id"), await http.body(StopReport)))


@route(
    "POST",
    "/v1/handoffs/{id:text}/resolution",
    body=DecisionRequest,
    reply=wire.Receipt,
    refusals=[Code.NOT_ORIGINATOR, Code.PROOF_REQUIRED, Code.INVALID_TRANSITION],
)
async def resolve_receipt(http: Authenticated) -> Response:
    """Lets the replacement go on, or cancels it. In a run only an operator decides."""
    return http.reply(await http.run(handoffs.resolve, http.path("id"), await http.body(DecisionRequest)))
