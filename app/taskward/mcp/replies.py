"""Formats tools' replies for a model, as JSON of a limited size with empty fields left out."""

import re
from datetime import datetime
from typing import Any, Final, NamedTuple

import msgspec

from taskward import wire
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal
from taskward.wire import State

LONGEST: Final = 40_000
# Limits on the characters of a value and the items of a list, tried in turn until the reply fits.
_CUTS: Final = (
    (LONGEST, 1000),
    (30_000, 1000),
    (12_000, 500),
    (4000, 500),
    (1000, 200),
    (255, 100),
    (255, 30),
)
_MOST_ITEMS: Final = _CUTS[0][1]
_BRIEF: Final = ("id", "from", "to", "subject", "state", "assignee", "reason", "replacedBy", "handoffId")
_STATUS: Final = ("version", "lease", "awaitingPickup", "needsHuman", "blockedBy", "notBefore", "expiresAt")
# A field of a task is left out while it has its default value.
_DEFAULTS: Final = {
    "queue": "default",
    "priority": "normal",
    "attempt": 1,
    "maxAttempts": 1,
    "stops": 0,
    "fence": 0,
}
# In these fields, false and an empty list carry meaning.
_KEPT_IF_EMPTY: Final = frozenset(
    {"input", "data", "output", "plan", "proof", "text", "approved", "open", "hasMore"}
)


class Reply(dict[str, Any]):
    """Fields that the server wrote. A plain dict is a caller's content, and keeps its empty values."""


def fields(value: msgspec.Struct, *names: str) -> Reply:
    """The struct's fields that are not empty, limited to `names` if any are given."""
    pairs = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
    return Reply(
        (name, part)
        for name, part in pairs
        if (name in names or not names)
        and part is not None
        and (name in _KEPT_IF_EMPTY or not (part is False or part == []))
    )


def brief(task: wire.Task) -> Reply:
    return fields(task, *_BRIEF)


def status(task: wire.Task, caller: Caller) -> Reply:
    """The task without its content, for a caller who already has that."""
    return _with_next_step(fields(task, *_BRIEF, *_STATUS), task, caller)


def whole(task: wire.Task, caller: Caller) -> Reply:
    usual = _DEFAULTS | {"chainId": task.id, "taskAssignmentAuthority": wire.AUTHORITY}
    unusual = Reply((name, part) for name, part in fields(task).items() if usual.get(name, ...) != part)
    return _with_next_step(unusual, task, caller)


def _with_next_step(reply: Reply, task: wire.Task, caller: Caller) -> Reply:
    own = task.assignee == caller.name
    # A receipt alone is not enough: a retry also adds one to a task that was unclaimed or had ended.
    taken = task.handoff_id and task.fence and (task.reason or task.state is State.CANCELED)
    if task.state is State.INPUT_REQUIRED and own:
        reply["next"] = "Stop work on it, and wait for the answer with taskward_wait and this `taskId`."
    elif task.state is State.INPUT_REQUIRED and not task.needs_human:
        reply["next"] = "Its originator answers with taskward_answer."
    elif task.awaiting_pickup and own:
        reply["next"] = "It waits for you. Take it up with taskward_claim_task and this `taskId`."
    elif taken and own and caller.grant is None:
        reply["next"] = "It was taken from you. Stop all work on it, then call taskward_confirm_stop."
    elif task.replaced_by:
        reply["next"] = "The work goes on as the task `replacedBy`."
    return reply


def page(found: wire.Page[Any], items: list[Any] | None = None) -> Reply:
    reply = Reply(items=found.items if items is None else items)
    if found.has_more:
        reply["nextCursor"] = found.next_cursor
    if isinstance(found, wire.AdvisoryPage):
        reply["advisory"] = True
    return reply


def refusal(refused: Refusal, caller: Caller) -> Reply:
    detail = re.sub(r"POST /v1/claims", "taskward_claim_task", refused.detail)
    reply = Reply(code=refused.code, detail=detail)
    reply.update((name, part) for name, part in refused.extras.items() if name != "errors" and part)
    if refused.task is not None:
        # This leaves out the fence, so that a stale holder does not learn the current one from a refusal.
        reply["task"] = status(refused.task, caller)
    return reply


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


class _Content(NamedTuple):
    """A caller's value, encoded once however often it is cut."""

    value: Any
    start: str
    length: int


def text(reply: object) -> str:
    measured = _measured(reply)
    for characters, items in _CUTS:
        if len(written := as_text(_cut(measured, characters, items))) <= LONGEST:
            return written
    return as_text({"cut": written[: LONGEST // 3], "next": "The reply is too long. Ask for less."})


def _measured(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        value = fields(value)
    if isinstance(value, Reply):
        return {name: _measured(part) for name, part in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], msgspec.Struct | Reply):
        return [*map(_measured, value[:_MOST_ITEMS]), *value[_MOST_ITEMS:]]
    if isinstance(value, datetime):
        value = value.replace(microsecond=0)
    written = as_text(value)
    return _Content(value, written[:LONGEST], len(written))


def _cut(value: Any, characters: int, items: int) -> Any:
    if isinstance(value, dict):
        return {name: _cut(part, characters, items) for name, part in value.items()}
    if isinstance(value, list):
        mark = [f"…[cut: {len(value) - items} more items]"] if len(value) > items else []
        return [*(_cut(part, characters, items) for part in value[:items]), *mark]
    if value.length > characters:
        return f"{value.start[:characters]}…[cut at {characters} of {value.length} characters]"
    return value.value
