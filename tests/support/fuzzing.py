"""Hooks that schemathesis loads, so that generated requests reach real tasks, receipts and runs."""

import json
import os
import random

import schemathesis

from tests.support.servers import Server
from tests.support.teams import Team, finish, reassign, task_token

TOKENS = json.loads(os.environ["FUZZ_TOKENS"])
PLANNER, WORKER = "fuzz-planner", "fuzz-worker"
TASK_ROUTES_OF_A_SCENE = ("/v1/tasks/{id}/handoffs", "/v1/tasks/{id}/tokens")

dice = random.Random(1)
live_tasks = {task["id"]: task for task in json.loads(os.environ["FUZZ_TASKS"])}
server = Server(".")
server.url = os.environ["FUZZ_URL"]
server.admin = server.client(TOKENS["admin"], "admin")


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
        return (self.rightful if mostly() else dice.choice(self.callers)).token


scenes = {}


def scene_for(case):
    operation = f"{case.method.upper()} {case.path}"
    in_a_run = case.path.startswith(("/v1/runs/", "/v1/handoffs/")) or case.path in TASK_ROUTES_OF_A_SCENE
    if not in_a_run or case.method.upper() != case.operation.method.upper() or not mostly():
        return None
    if operation not in scenes or scenes[operation].spent:
        scenes[operation] = Scene(operation)
    return scenes[operation]


def mostly():
    return dice.random() < 0.85


def rightful_caller(case):
    if case.path.startswith(("/v1/agents", "/v1/queues", "/v1/runs", "/v1/attention", "/metrics")):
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
        body |= {
            "runId": None,
            "dependsOn": dice.sample(list(live_tasks), min(len(live_tasks), dice.randrange(2))),
        }
    if case.path == "/v1/claims":
        body["runId"] = None
    if case.path == "/v1/runs":
        body |= {"coordinator": PLANNER, "members": [WORKER]}
    if task and isinstance(body.get("fence", 0), int):
        body["fence"] = task["fence"] or None
    if task and case.method.upper() == "PATCH":
        case.headers.pop("If-Match", None)
        following = {"Submitted": ["Working"], "Working": [None, None, "InputRequired", "Completed"]}
        body |= {"state": dice.choice(following.get(task["state"], ["Failed"])), "expectedState": None}
        body |= {"approved": None} if body["state"] == "InputRequired" else {"approved": None, "plan": None}


@schemathesis.hook
def before_call(context, case, kwargs):
    caller = rightful_caller(case) if mostly() else dice.choice(list(TOKENS))
    case.headers = {**(case.headers or {}), "Authorization": f"Bearer {TOKENS[caller]}"}
    for values in (case.query, case.body):
        if isinstance(values, dict) and is_long_wait(values.get("wait")):
            values["wait"] = 0.01
    if scene := scene_for(case):
        case.headers["Authorization"] = f"Bearer {scene.stage(case)}"
        return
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
    operation, status = f"{case.method.upper()} {case.path}", response.status_code
    if operation in scenes:
        # A scene is kept for a while after it has changed, so that requests also meet what they left behind.
        scenes[operation].spent |= (status < 300 or status == 401) and dice.random() < 0.2
    elif case.path.startswith(("/v1/tasks", "/v1/claims")) and status in (200, 201):
        reply = response.json()
        for task in reply.get("tasks", [reply] if "lease" in reply else []):
            live_tasks[task["id"]] = task
            if task["state"] not in ("Submitted", "Working", "InputRequired"):
                del live_tasks[task["id"]]
    with open("replies.txt", "a") as replies:
        print(operation, status, file=replies)
