"""Hooks that schemathesis loads, so that generated requests reach real tasks, runs, boards and locks."""

import gc
import json
import os
import random
import re
from collections import Counter

import schemathesis

from harness.boards import Forum, hold, ownership_claim, tell, upload
from harness.servers import Server, unique
from harness.teams import Team, finish, reassign, task_token
from taskward.wire.workspaces.names import NAME as WORKSPACE_NAME
from tests.support.contract_exceptions import reason_for

TOKENS = json.loads(os.environ["FUZZ_TOKENS"])
PLANNER, WORKER = "fuzz-planner", "fuzz-worker"
TASK_ROUTES_OF_A_SCENE = ("/v1/tasks/{id}/handoffs", "/v1/tasks/{id}/tokens")
STAND_IN = "Bearer stand-in"
SHARING_ROUTES = ("messages", "files", "boards", "topics", "search", "ownership", "locks")
SPARE_WORKSPACE, NEW_WORKSPACES = "fuzz-spare", ("fuzz-1", "fuzz-2")

dice = random.Random(1)
live_tasks = {task["id"]: task for task in json.loads(os.environ["FUZZ_TASKS"])}
server = Server(".")
server.url = os.environ["FUZZ_URL"]
server.admin = server.client(TOKENS["admin"], "admin")
planner, worker = (server.client(TOKENS[name], name) for name in (PLANNER, WORKER))
server.workspace(SPARE_WORKSPACE)
forum, file = Forum(worker, planner), upload(worker)
forum.post(worker, "A needle", files=[file], record=ownership_claim(worker, "needle"))
replies = open("replies.txt", "w", buffering=1)  # noqa: SIM115
listed, succeeded = Counter(), set()
# Generating cases makes many short-lived objects, and the collector would keep searching among them.
gc.freeze()
gc.set_threshold(50_000, 20, 20)


class Scene:
    """A new run, brought to where one operation can succeed, and the callers who might try it."""

    def __init__(self, operation):
        self.spent = False
        team = Team(server)
        self.ids, self.fitting, self.callers = (
            {"id": team.id},
            {},
            [team.admin, team.coordinator, team.worker],
        )
        last = operation.rpartition("/")[2]
        self.rightful = team.coordinator if "/turns" in operation else team.admin
        if last == "repository":
            return
        task = team.working()
        if last != "turns":
            turn, model = team.turn()
            self.ids["turnId"] = turn["id"]
            self.callers += [model, task_token(server, team.worker, task)]
        if last in ("observation", "completion", "handoffs"):
            self.rightful = model
        if "/v1/runs/" in operation:
            if last != "stop":
                finish(team.worker, task)
            if last == "completion":
                self.fitting = {"workRevision": team.run["workRevision"]}
        else:
            self.ids["id"] = task["id"] if "/v1/tasks/" in operation else reassign(team.admin, task)["id"]
            if last == "tokens" or operation.startswith("PATCH"):
                self.rightful, self.fitting = team.worker, {"fence": task["fence"]}
            elif last == "handoffs":
                self.fitting = {"to": None}
        if last == "certificate":
            team.steer("archive")

    def stage(self, case):
        """Points a case at this scene, and returns the token to send it with."""
        path = case.path_parameters or {}
        path |= {name: value for name, value in self.ids.items() if name in path}
        case.headers.pop("If-Match", None)
        if isinstance(case.body, dict):
            case.body |= self.fitting
        return (self.rightful if mostly(case) else dice.choice(self.callers)).token


scenes = {}


def scene_for(case):
    operation = operation_of(case)
    in_a_run = case.path.startswith(("/v1/runs/", "/v1/handoffs/")) or case.path in TASK_ROUTES_OF_A_SCENE
    if not in_a_run or case.method.upper() != case.operation.method.upper() or not mostly(case):
        return None
    if operation not in scenes or scenes[operation].spent:
        scenes[operation] = Scene(operation)
    return scenes[operation]


def operation_of(case):
    return f"{case.method.upper()} {case.path}"


def mostly(case):
    """True for most cases, and for all until the operation has succeeded once.

    In a chain of requests it is always true, since a stranger would not find what the chain has just made.
    """
    chained = case.meta.phase.name.value == "stateful"
    return chained or dice.random() < 0.85 or operation_of(case) not in succeeded


def rightful_caller(case):
    operated = ("agents", "queues", "teams", "schedules", "runs", "attention", "workspaces")
    if case.path.startswith(("/metrics", *(f"/v1/{kind}" for kind in operated))):
        return "admin"
    return PLANNER if (case.method.upper(), case.path) == ("POST", "/v1/tasks") else WORKER


def is_long_wait(value):
    try:
        return value is not True and 0 < float(value[-1] if isinstance(value, list) else value) <= 60
    except (TypeError, ValueError, IndexError, OverflowError):
        return False


def make_plausible(case, task):
    """A schema can't say which agents exist, or which change fits a task. The rest stays as generated.

    It must not make a valid body invalid, since schemathesis would blame the server for the refusal.
    """
    body = case.body
    if case.path not in ("/v1/tasks/{id}", "/v1/tasks/{id}/heartbeat", "/v1/tasks/{id}/tokens"):
        task = None
    if case.path == "/v1/tasks" and isinstance(body.get("to"), str):
        body["to"] = dice.choice([WORKER, "*"])
        body["subject"] = body.get("subject") or "Fuzzed"
        body |= {
            "runId": None,
            "dependsOn": dice.sample(list(live_tasks), min(len(live_tasks), dice.randrange(2))),
        }
    if case.path == "/v1/claims":
        body["runId"] = None
    if case.path in ("/v1/runs", "/v1/teams/{name}"):
        body |= {"coordinator": PLANNER, "members": [WORKER]}
    if case.path == "/v1/runs":
        body["team"] = None
    if task and isinstance(body.get("fence", 0), int):
        body["fence"] = task["fence"] or None
    if task and case.method.upper() == "PATCH":
        case.headers.pop("If-Match", None)
        body["message"] = body.get("message") or "Fuzzed"
        following = {"Submitted": ["Working"], "Working": [None, None, "InputRequired", "Completed"]}
        body |= {"state": dice.choice(following.get(task["state"], ["Failed"])), "expectedState": None}
        body |= {"approved": None, "landing": None, "unchanged": None}
        if body["state"] != "InputRequired":
            body |= {"plan": None, "needsHuman": None}


def point_at_what_is_shared(case):
    """Names a real message, file, board, topic or lock wherever the case names one."""
    kind, operation = case.path.split("/")[2], operation_of(case)
    path, query = case.path_parameters or {}, case.query or {}
    body = case.body if isinstance(case.body, dict) else {}
    subjects = {
        "messages": lambda: tell(worker, planner)["id"],
        "locks": lambda: hold(worker, unique("lock"))["id"],
        "files": lambda: file,
        "topics": lambda: forum.topic["id"],
        "boards": lambda: forum.name,
    }
    for name in path:
        path[name] = "fuzz-spare" if name == "agent" else subjects[kind]()
    if "board" in query:
        query["board"] = forum.name
    for name in query.keys() & {"q", "taskKey"}:
        query[name] = dice.choice([query[name], "needle"])
    if operation == "POST /v1/messages":
        body |= {"to": dice.choice([PLANNER, "*"]), "replyTo": None, "runId": None, "taskId": None}
    elif operation == "POST /v1/topics/{id}/posts":
        record = ownership_claim(worker, body.get("body") or "needle")
        body |= {"replyTo": None, "files": [file], "requestId": None, "record": dice.choice([None, record])}
    elif operation == "PATCH /v1/topics/{id}":
        body["version"] = worker.get(forum.topic_path).json()["version"]
    elif case.path.endswith("{agent}") and case.method.upper() == "DELETE":
        forum.appoint(worker, server.client(name="fuzz-spare"), "reader")


def point_at_a_schedule(case):
    """A schema can't say what a cron line or a zone is, so most cases get real ones."""
    path, body = case.path_parameters or {}, case.body if isinstance(case.body, dict) else {}
    if case.method.upper() != "PUT" and "name" in path:
        path["name"] = unique("schedule")
        settings = {"cron": "@yearly", "task": {"to": WORKER, "subject": "Fuzzed"}}
        server.admin.put(f"/v1/schedules/{path['name']}", json=settings).raise_for_status()
    for name, real in {"cron": "0 2 29 2 *", "timezone": "Asia/Tokyo"}.items():
        if isinstance(body.get(name), str) and len(body[name]) <= 100:
            body[name] = real
    if isinstance(task := body.get("task"), dict) and isinstance(task.get("to"), str):
        task["to"] = WORKER if case.meta.generation.mode.is_positive else task["to"]


def point_at_a_workspace(case):
    """Each new one costs a migration, so every valid name becomes one of a few."""
    for values in (case.path_parameters, case.body):
        name = values.get("name") if isinstance(values, dict) else None
        if isinstance(name, str) and re.fullmatch(WORKSPACE_NAME, name.lower()):
            values["name"] = dice.choice(NEW_WORKSPACES) if values is case.body else SPARE_WORKSPACE
    if case.path.endswith("/tokens"):
        server.admin.post(f"/v1/workspaces/{SPARE_WORKSPACE}/restore").raise_for_status()


@schemathesis.hook
def before_load_schema(context, raw_schema):
    """Spells "not blank" in a way that means the same, but that schemathesis does not merge with `maxLength`.

    It would make `^\\S{1,100000}$` of the two, and spend a second on each attempt to compile that.
    """
    if isinstance(raw_schema, dict):
        if raw_schema.get("pattern") == r"\S" and raw_schema.get("maxLength", 0) > 10_000:
            raw_schema["pattern"] = r"\S|\S\S"
        parts = raw_schema.values()
    else:
        parts = raw_schema if isinstance(raw_schema, list) else []
    for part in parts:
        before_load_schema(context, part)


@schemathesis.hook
def filter_case(context, case):
    """The coverage phase lists the same cases for both databases, and each takes every other one."""
    if case.meta.phase.name.value != "coverage":
        return True
    # Most routes take these, and read them with the same code, so a sample will do. The same goes for a
    # batch and a count, which take the fields of other routes.
    common = ("Authorization", "Idempotency-Key", "cursor", "limit", "wait")
    shared = case.meta.phase.data.parameter in common or case.path in ("/v1/tasks/batch", "/v1/tasks/counts")
    listed[shared] += 1
    return listed[shared] % (20 if shared else 2) == int(os.environ["FUZZ_HALF"])


@schemathesis.auth(retry_on=[])
class Token:
    """Marks the cases that are to have a valid token, which `before_call` then chooses."""

    def get(self, case, context):
        return STAND_IN

    def set(self, case, data, context):
        case.headers["Authorization"] = data


@schemathesis.hook
def filter_failure(context, failure, case, response):
    return reason_for(failure, case, response) is None


@schemathesis.hook
def before_call(context, case, kwargs):
    if case.headers.get("Authorization") != STAND_IN:
        return
    caller = rightful_caller(case) if mostly(case) else dice.choice(list(TOKENS))
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {TOKENS[caller]}"}
    # A made-up cursor or a used key would be refused, whatever else the case is meant to try.
    tried = getattr(case.meta.phase.data, "parameter", None)
    if tried != "cursor":
        (case.query or {}).pop("cursor", None)
    if tried != "Idempotency-Key" and "Idempotency-Key" in case.headers:
        case.headers["Idempotency-Key"] = unique("key")
    for values in (case.query, case.body):
        if isinstance(values, dict) and is_long_wait(values.get("wait")):
            values["wait"] = 0.01
    if scene := scene_for(case):
        case.headers["Authorization"] = f"Bearer {scene.stage(case)}"
        return
    if case.path.startswith(tuple(f"/v1/{kind}" for kind in SHARING_ROUTES)):
        if mostly(case):
            point_at_what_is_shared(case)
        return
    if case.path.startswith("/v1/schedules"):
        if mostly(case):
            point_at_a_schedule(case)
        return
    if case.path.startswith("/v1/workspaces"):
        point_at_a_workspace(case)
        return
    path = case.path_parameters or {}
    fitting = [id for id, task in live_tasks.items() if task["lease"] or "heartbeat" not in case.path]
    if "id" in path and fitting and path["id"] not in fitting and mostly(case):
        path["id"] = dice.choice(fitting)
    if isinstance(case.body, dict) and mostly(case):
        make_plausible(case, live_tasks.get(str(path.get("id"))))
    # The run must not lock itself out by disabling one of its own callers.
    if case.path.startswith("/v1/agents/") and (path.get("name") in list(TOKENS) or dice.random() < 0.5):
        path["name"] = "fuzz-spare" if case.path.endswith("/tokens") else "fuzz-doomed"


@schemathesis.hook
def after_call(context, case, response):
    operation, status = operation_of(case), response.status_code
    if status < 300:
        succeeded.add(operation)
    if operation in scenes:
        # A changed scene is kept for a while, so that requests also meet the state that others left.
        scenes[operation].spent |= (status < 300 or status == 401) and (
            dice.random() < 0.1 or operation not in succeeded
        )
    elif case.path.startswith(("/v1/tasks", "/v1/claims")) and status in (200, 201):
        reply = response.json()
        for task in reply.get("tasks", [reply] if "lease" in reply else []):
            live_tasks[task["id"]] = task
            if task["state"] not in ("Submitted", "Working", "InputRequired"):
                del live_tasks[task["id"]]
    print(operation, status, file=replies)
