"""Hooks that schemathesis loads, so that generated requests get past the door and into real tasks."""

import json
import os
import zlib

import schemathesis

TOKENS = json.loads(os.environ["FUZZ_TOKENS"])
PLANNER, WORKER = "fuzz-planner", "fuzz-worker"


def identity(case, dice):
    """Mostly whoever may make the request, and now and then somebody else."""
    if dice % 8 == 0:
        return list(TOKENS)[dice // 8 % len(TOKENS)]
    if case.path.startswith(("/v1/agents", "/v1/queues", "/metrics")):
        return "admin"
    return PLANNER if (case.method.upper(), case.path) == ("POST", "/v1/tasks") else WORKER


@schemathesis.hook
def before_call(context, case, kwargs):
    dice = zlib.crc32(ascii((case.path, case.query, case.body)).encode())
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {TOKENS[identity(case, dice)]}"}
    for values in (case.query, case.body):
        if isinstance(values, dict) and is_long_wait(values.get("wait")):
            values["wait"] = 0.01
    if isinstance(case.body, dict) and isinstance(case.body.get("to"), str) and dice % 5:
        case.body["to"] = WORKER if dice % 2 else "*"
    if case.method.upper() == "DELETE" and (case.path_parameters or {}).get("name") in (PLANNER, WORKER):
        case.path_parameters["name"] = "fuzz-spare"


def is_long_wait(value):
    try:
        return (
            not isinstance(value, bool) and 0 < float(value[-1] if isinstance(value, list) else value) <= 60
        )
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


@schemathesis.hook
def after_call(context, case, response):
    with open("replies.txt", "a") as replies:
        print(case.method.upper(), case.path, response.status_code, file=replies)
