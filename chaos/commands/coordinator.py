"""One turn of a coordinator that asks for the certificate every time, whatever the state of the work.

The run's goal is JSON with the tasks to send. Each reply is appended to a file in the folder given.
"""

import json
import os
import sys
import time
from http.client import HTTPConnection, HTTPException
from typing import Any

RUN = os.environ["TASKWARD_RUN_ID"]
MOST_ATTEMPTS = 4


def post(kind: str, path: str, body: object, key: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ['TASKWARD_TOKEN']}", "Idempotency-Key": key}
    while True:
        connection = HTTPConnection(os.environ["TASKWARD_URL"].removeprefix("http://"), timeout=patience())
        try:
            connection.request("POST", path, json.dumps(body), headers)
            reply = connection.getresponse()
            if reply.status < 500:
                seen = {"kind": kind, "status": reply.status, "body": json.loads(reply.read())}
                break
        except (OSError, HTTPException, ValueError):
            pass
        finally:
            connection.close()
        time.sleep(0.1)
    with open(os.path.join(sys.argv[1], RUN), "ab", buffering=0) as file:
        file.write(json.dumps(seen).encode() + b"\n")


def patience(began: float = time.monotonic()) -> float:
    return 2 + time.monotonic() - began


def take_turn(seen: dict[str, Any]) -> None:
    turn, goal = os.environ["TASKWARD_TURN_ID"], json.loads(seen["goal"])
    sent = {task["subject"] for task in seen["tasks"]}
    for task in goal["tasks"]:
        if task["subject"] not in sent:
            post("task", "/v1/tasks", task | {"runId": RUN}, task["subject"])
    for task in seen["tasks"]:
        too_slow = task["state"] == "Working" and task["attempt"] == 1 and task["subject"].startswith("slow")
        failed = task["state"] in ("Failed", "Canceled") and task["attempt"] < MOST_ATTEMPTS
        if (too_slow or failed) and not task.get("replacedBy"):
            again = {"action": "reassign", "to": "*"} | ({"input": {"seconds": 0.3}} if too_slow else {})
            post("receipt", f"/v1/tasks/{task['id']}/handoffs", again, f"{turn} {task['id']}")
    post("certificate", f"/v1/runs/{RUN}/completion", {"workRevision": seen["workRevision"]}, turn)


if __name__ == "__main__":
    with open(os.environ["TASKWARD_OBSERVATION_FILE"]) as observation:
        take_turn(json.load(observation))
