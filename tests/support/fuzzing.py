"""Hooks that schemathesis loads, so that generated requests get past the door and into real tasks."""

import json
import os
import random

import schemathesis

TOKENS = json.loads(os.environ["FUZZ_TOKENS"])
PLANNER, WORKER = "fuzz-planner", "fuzz-worker"

dice = random.Random(1)
live_tasks = {task["id"]: task for task in json.loads(os.environ["FUZZ_TASKS"])}


def mostly():
    return dice.random() < 0.85


def rightful_caller(case):
    if case.path.startswith(("/v1/agents", "/v1/queues", "/metrics")):
        return "admin"
    return PLANNER if (case.method.upper(), case.path) == ("POST", "/v1/tasks") else WORKER


def is_long_wait(value):
    try:
        return value is not True and 0 < float(value[-1] if isinstance(value, list) else value) <= 60
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


def make_plausible(case, task):
    """A schema can't say which agents exist, or which change fits a task. The rest stays as generated."""
    body = case.body
    if isinstance(body.get("to"), str):
        body["to"] = dice.choice([WORKER, "*"])
        body.setdefault("subject", "Fuzzed")
    if task and isinstance(body.get("fence", 0), int):
        body["fence"] = task["fence"] or None
    if task and case.method.upper() == "PATCH":
        case.headers.pop("If-Match", None)
        following = {"Submitted": ["Working"], "Working": [None, None, "InputRequired", "Completed"]}
        body |= {"state": dice.choice(following.get(task["state"], ["Failed"])), "expectedState": None}


@schemathesis.hook
def before_call(context, case, kwargs):
    caller = rightful_caller(case) if mostly() else dice.choice(list(TOKENS))
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {TOKENS[caller]}"}
    for values in (case.query, case.body):
        if isinstance(values, dict) and is_long_wait(values.get("wait")):
            values["wait"] = 0.01
    path = case.path_parameters or {}
    fitting = [id for id, task in live_tasks.items() if task["lease"] or "heartbeat" not in case.path]
    if "id" in path and fitting and path["id"] not in fitting and mostly():
        path["id"] = dice.choice(fitting)
    if isinstance(case.body, dict) and mostly():
        make_plausible(case, live_tasks.get(str(path.get("id"))))
    # The run must not lock itself out by disabling one of its own callers.
    if case.path.startswith("/v1/agents/") and (path.get("name") in list(TOKENS) or dice.random() < 0.5):
        path["name"] = "fuzz-spare" if case.path.endswith("/tokens") else "fuzz-doomed"


@schemathesis.hook
def after_call(context, case, response):
    if case.path.startswith(("/v1/tasks", "/v1/claims")) and response.status_code in (200, 201):
        reply = response.json()
        for task in reply.get("tasks", [reply] if "state" in reply else []):
            live_tasks[task["id"]] = task
            if task["state"] not in ("Submitted", "Working", "InputRequired"):
                del live_tasks[task["id"]]
    with open("replies.txt", "a") as replies:
        print(case.method.upper(), case.path, response.status_code, file=replies)
