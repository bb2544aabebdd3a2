"""The failed checks that are no fault of the server or the schema, each with its reason."""

import re
from urllib.parse import unquote

from schemathesis.core.failures import AcceptedNegativeData
from schemathesis.openapi.checks import (
    AllowHeaderMismatch,
    RejectedPositiveData,
    UnsupportedMethodResponse,
    UseAfterFree,
)

# Patterns for the code of a refusal, or for each `field message` of an `invalid_request`.
REFUSALS = {
    "A schema can't say which agents, tasks, messages, posts and files exist": (
        r"unknown_recipient|(dependsOn|taskId|replyTo) names .*|(artifacts|files) cites .*"
    ),
    "A cursor is opaque, and only the server makes one": r"cursor_expired|cursor is not .*",
    "A schema can't say which cron lines fire, or which zones exist": (
        r"cron (has|is not one of|starts with|never fires).*|timezone .* is not a time zone.*"
    ),
    "It depends on an earlier request": r"idempotency_key_reused|version_mismatch",
    "It depends on the task or its run": (
        r"check_required|output_required|approved .*|action .* is in no run.*|\w+ comes from the run.*"
        r"|(landing|unchanged) is only for a task of a run that has a repository.*"
    ),
    "A schema can't compare two values": (
        r"(request|run) has its `coordinator` among .*|record\.(claimant|from) must be the poster.*"
    ),
}


def reason_for(failure, case, response):
    """Why this failure is excepted, or None if it is a fault."""
    if isinstance(failure, RejectedPositiveData):
        problem = response.json()
        faults = [f"{e['field']} {e['message']}" for e in problem.get("errors") or []] or [problem["code"]]
        reasons = [_reason_to_refuse(fault, case) for fault in faults]
        return reasons[0] if all(reasons) else None
    if isinstance(failure, UseAfterFree) and case.path.startswith(("/v1/messages/", "/v1/agents/")):
        return "DELETE retracts a message and disables an agent, and each can still be read as such"
    if isinstance(failure, AcceptedNegativeData) and case.path == "/v1/tasks/batch":
        if any(result["status"] >= 400 for result in response.json()["results"]):
            return "A batch answers 200, and refuses each bad item in that item's own result"
    elif isinstance(failure, AllowHeaderMismatch | UnsupportedMethodResponse) and case.path in (
        "/v1/tasks/batch",
        "/v1/tasks/counts",
    ):
        return "Other methods on this path go to /v1/tasks/{id}, since an imported id can be any word"
    return None


def _reason_to_refuse(fault, case):
    field, _, message = fault.partition(" ")
    if message.startswith("is not a name") and not _value_at(field, case).isascii():
        return (
            'Regex engines share no way to say "any letter", so the pattern of a name is exact only for ASCII'
        )
    return next((reason for reason, pattern in REFUSALS.items() if re.fullmatch(pattern, fault, re.S)), None)


def _value_at(field, case):
    if case.path in ("/v1/teams/{name}", "/v1/schedules/{name}") and field == "name":
        return unquote(case.path_parameters["name"])
    value = case.body if isinstance(case.body, dict) else case.query
    for key in field.split("."):
        value = value[int(key) if isinstance(value, list) else key]
    return value
