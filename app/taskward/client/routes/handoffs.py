"""Handoffs and their receipts."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from taskward.client.calls import Requester, Routes
from taskward.client.encoding import Fields, segment
from taskward.client.plans import Feed, Plan, feed, route
from taskward.client.routes.work import change_task
from taskward.wire import Decision, Page, Receipt, ReceiptState


class Handoff(TypedDict, total=False):
    reason: str | None
    expected_version: int | None
    idempotency_key: str | None


class Replacement(Handoff, total=False):
    """What is left out is copied from the old task."""

    body: str | None
    input: Any


class ReceiptFilters(TypedDict, total=False):
    open: bool | None
    state: ReceiptState | str | Sequence[ReceiptState | str] | None
    task_id: str | None
    run_id: str | None
    holder: str | None
    worker_id: str | None
    short_id: str | None


class HandoffRoutes(Routes):
    @route
    def reassign(self, task_id: str, to: str | None = None, **new: Unpack[Replacement]) -> Plan[Receipt]:
        """Ends a task, or retries an ended one. The replacement waits until the old work has stopped."""
        return self._hand_off(task_id, {"action": "reassign", "to": to, **new})

    @route
    def cancel_with_receipt(self, task_id: str, **handoff: Unpack[Handoff]) -> Plan[Receipt]:
        """Cancels as `cancel` does, but returns the receipt, and also takes a task that has ended."""
        return self._hand_off(task_id, {"action": "cancel", **handoff})

    @route
    def remove_from_scope(self, task_id: str, **handoff: Unpack[Handoff]) -> Plan[Receipt]:
        """Ends a task, and lets its run be delivered without it. For operators."""
        return self._hand_off(task_id, {"action": "remove_from_scope", **handoff})

    @route
    def get_receipt(self, receipt_id: str) -> Plan[Receipt]:
        return self._api.call("GET", f"/v1/handoffs/{segment(receipt_id)}", Receipt)

    @feed
    def list_receipts(self, *, limit: int | None = None, **filters: Unpack[ReceiptFilters]) -> Feed[Receipt]:
        """Every receipt that matches, newest first, or the first `limit` of them."""
        return self._api.pages("/v1/handoffs", Page[Receipt], filters, limit)

    @route
    def report_stop(
        self, receipt_id: str, state: ReceiptState | str, fence: int, *, proof: Any = None
    ) -> Plan[Receipt]:
        """The holder says `yielding`, `released`, `unknown` or `failed`."""
        return report_stop(self._api, receipt_id, state, fence, proof)

    @route
    def resolve(
        self, receipt_id: str, decision: Decision | str, *, attest_stopped: bool | None = None
    ) -> Plan[Receipt]:
        """Decides a receipt that did not close by itself: `continue_replacement` or `keep_stopped`."""
        body = {"decision": decision, "attest_stopped": attest_stopped}
        return self._api.call("POST", f"/v1/handoffs/{segment(receipt_id)}/resolution", Receipt, body)

    def _hand_off(self, task_id: str, body: Fields) -> Plan[Receipt]:
        return change_task(self._api, "POST", f"/v1/tasks/{segment(task_id)}/handoffs", Receipt, body)


def report_stop(
    api: Requester, receipt_id: str, state: ReceiptState | str, fence: int, proof: Any = None
) -> Plan[Receipt]:
    body = {"state": state, "fence": fence, "proof": proof}
    return api.call("PATCH", f"/v1/handoffs/{segment(receipt_id)}", Receipt, body)
