"""The controls of runs."""

import re
from typing import Any

from starlette.datastructures import MultiDict

from taskward.calls.service import Call
from taskward.dashboard.actions.controls import Control, given, on
from taskward.domain.refusals import Refusal, quoted
from taskward.domain.runs.run import CompletionRequest, NewRun, RunMessage
from taskward.domain.spending.money import LARGEST_BUDGET
from taskward.domain.spending.usage import BudgetChange
from taskward.services import messages
from taskward.services.dashboard.runs import budgets, delivery
from taskward.services.runs import certificates, runs
from taskward.web.context import RequestContext
from taskward.wire import Code
from taskward.wire.text.sums import read_dollars


def budget_in(form: MultiDict) -> float | None:
    if not (typed := form.get("budget", "").strip()):
        return None
    amount = read_dollars(typed)
    if amount is None or not 0 < amount <= LARGEST_BUDGET:
        rule = f"Give dollars above 0 and up to {LARGEST_BUDGET:,}, such as 25 or 2.50."
        raise Refusal(Code.INVALID_REQUEST, f"“{quoted(typed)}” is not a budget. {rule}")
    return amount


def _new_run(form: MultiDict) -> NewRun:
    if "team" in form:
        return NewRun.parse(given(form, "goal", "team", "follows", budgetUsd=budget_in(form)))
    if not (members := form.getlist("members")):
        raise Refusal(Code.INVALID_REQUEST, "Choose at least one member.")
    flags = {"requireCheck": "requireCheck" in form, "acceptLateRelease": "acceptLateRelease" in form}
    return NewRun.parse(given(form, "goal", "coordinator", members=members, **flags))


def _change_budget(http: RequestContext, form: MultiDict) -> Call[Any]:
    if (amount := budget_in(form)) is None:
        raise Refusal(Code.INVALID_REQUEST, "Give the new budget in dollars, such as 25 or 2.50.")
    # Only a button that said so resumes, since a run that a person paused can reach its budget afterwards.
    request, resume = BudgetChange(budget_usd=amount), "resume" in form
    return budgets.change_budget.bind(http.caller, form.get("id", ""), request, resume=resume)


def _archive(http: RequestContext, form: MultiDict) -> Call[Any]:
    if "sure" not in form:
        raise Refusal(Code.INVALID_REQUEST, "Tick the box first, since an archived run never opens again.")
    return on(certificates.archive_run)(http, form)


def _completion(form: MultiDict) -> CompletionRequest:
    """Here `seen` is the revision of the run's work, which the server compares as it does for the API."""
    if not re.fullmatch("[0-9]{1,15}", seen := form.get("seen", "")):
        raise Refusal(Code.INVALID_REQUEST, "This form is out of date. Load the page again.")
    return CompletionRequest.parse(given(form, "summary", workRevision=int(seen)))


def _start(http: RequestContext, form: MultiDict) -> Call[Any]:
    return runs.start_run.bind(http.caller, _new_run(form))


CONTROLS = {
    "pause": Control(on(runs.pause_run), "run"),
    "stop": Control(on(runs.stop_run), "run"),
    "resume": Control(on(runs.resume_run), "run"),
    "budget": Control(_change_budget, "run"),
    "deliver": Control(on(delivery.deliver, _completion), leads_to=lambda proof: ("runs", proof.run_id)),
    "archive": Control(_archive, "run"),
    "message-run": Control(on(messages.message_run, lambda form: RunMessage.parse(given(form, "body")))),
    "start-run": Control(_start, leads_to=lambda run: ("runs", run.id)),
}
