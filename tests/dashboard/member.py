"""A worker's command, which does what its task's subject says."""

import json
import os
import signal
import sys
from pathlib import Path

with open(os.environ["TASKWARD_TASK_FILE"]) as file:
    task = json.load(file)


def taskward(*arguments):
    os.execv(sys.executable, [sys.executable, "-m", "taskward", *arguments])


if task["requiresPlan"] and not task["approved"]:
    taskward("plan", "--human", "Paint the door first")
elif task["requiresPlan"] and task["conversation"][-1]["question"] != "Which colour?":
    taskward("ask", "--human", "Which colour?")
elif task["subject"].startswith("Slow") and task["attempt"] == 1:
    Path(task["subject"]).touch()
    signal.pause()
else:
    print("Finished:", *(exchange["answer"] for exchange in task["conversation"][-1:]))
