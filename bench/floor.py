"""The floor: the three requests of a lifecycle on FastAPI, with no database and no rules.

It checks a bearer token, validates each body with Pydantic, and answers a whole task, encoded as the real
server encodes it. Nothing here is slower than it needs to be, since a slow floor would flatter the ratios:
like the real server, it reads its bodies itself, which is quicker than having FastAPI hand them in.
"""

import os
import uuid
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from bench import collector
from taskward.wire import AUTHORITY, BROADCAST, Claims, Lease, Priority, State, Task

AUTHORIZATION = f"Bearer {os.environ['FLOOR_TOKEN']}"
BLANK = Task(
    **{field.name: None for field in msgspec.structs.fields(Task)}
    | {"to": BROADCAST, "queue": "default", "priority": Priority.NORMAL, "version": 1, "attempt": 1}
    | {"task_assignment_authority": AUTHORITY, "depends_on": [], "artifacts": [], "blocked_by": []}
)

app = FastAPI()


class Body(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class NewTask(Body):
    to: str
    subject: str | None = None
    input: Any = None


class Claim(Body):
    worker_id: str | None = None
    lease_seconds: int = 60


class Change(Body):
    state: State
    fence: int | None = None
    output: Any = None


def identify(request: Request) -> str:
    if request.headers.get("authorization") != AUTHORIZATION:
        raise HTTPException(401)
    return "worker-1"


def task(**fields: Any) -> Task:
    return msgspec.structs.replace(BLANK, sent_at=datetime.now(UTC), **fields)


def reply(value: Task | Claims, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


@app.post("/v1/tasks")
async def create(request: Request) -> Response:
    caller, new = identify(request), NewTask.model_validate_json(await request.body())
    sent = task(
        id=str(uuid.uuid4()), state=State.SUBMITTED, originator=caller, subject=new.subject, input=new.input
    )
    return reply(sent, 201)


@app.post("/v1/claims")
async def claim(request: Request) -> Response:
    caller, wanted = identify(request), Claim.model_validate_json(await request.body())
    lease = Lease(datetime.now(UTC) + timedelta(seconds=wanted.lease_seconds), wanted.worker_id, None)
    won = task(id=str(uuid.uuid4()), state=State.WORKING, assignee=caller, fence=1, lease=lease)
    return reply(Claims([won]))


@app.patch("/v1/tasks/{task_id}")
async def complete(request: Request) -> Response:
    caller, change = identify(request), Change.model_validate_json(await request.body())
    task_id = request.path_params["task_id"]
    done = task(id=task_id, state=change.state, assignee=caller, fence=change.fence, output=change.output)
    return reply(done)


collector.tune()
