"""What an event says, and whom it reaches."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any

from msgspec.structs import replace
from pydantic import Field

from taskward import wire
from taskward.domain.fields import Label, PageRequest, Request, Wait
from taskward.domain.identity.caller import Caller
from taskward.domain.names import AgentName
from taskward.domain.tasks.task import Offer, Task
from taskward.wire import BROADCAST, EventType, State
from taskward.wire.shapes import Shape

NOW = "now"
Cursor = Annotated[Label | None, Field(description=f"A `nextCursor`, an event's id, or `{NOW}`.")]


class RoutedEvent(Shape, frozen=True, omit_defaults=True):
    """An event, with what the server needs to route it."""

    event: wire.Event
    # Names, or `AGENT:*`. Operators and observers see every event.
    audience: tuple[str, ...]
    # Set when the event makes a task claimable.
    offer: Offer | None = None
    # The idempotency key of the waiting claim that made it. A retry of that claim may be waiting too.
    claim_key: str | None = None
    # Set when the event was added to the outbox, so that the senders wake up.
    pushed: bool = False


class EventPageRequest(PageRequest):
    cursor: Cursor = None
    wait: Wait = 0


class EventStreamRequest(Request):
    cursor: Cursor = None


def audiences_of(caller: Caller) -> tuple[str, ...] | None:
    """The audiences that the caller is in, or None for one who sees everything."""
    return None if caller.reads_everything else (caller.name, BROADCAST)


_NO_FIELDS: dict[str, Any] = dict.fromkeys(wire.Event.__struct_fields__)
_NO_SUBJECT = wire.Event(**_NO_FIELDS)
_OPENINGS = EventType.TASK_CREATED, EventType.TASK_UNBLOCKED


def new_event(
    event_id: int,
    kind: EventType,
    actor: AgentName,
    now: datetime,
    audience: Iterable[str | None],
    *,
    offer: Offer | None = None,
    claim_key: str | None = None,
    pushed: bool = False,
    **subject: Any,
) -> RoutedEvent:
    event = replace(_NO_SUBJECT, id=event_id, type=kind, at=now, actor=actor, **subject)
    return RoutedEvent(event, _each_once(audience), offer, claim_key, pushed)


def about_task(
    event_id: int,
    kind: EventType,
    task: Task,
    actor: AgentName,
    now: datetime,
    previous: State | None = None,
    claim_key: str | None = None,
) -> RoutedEvent:
    envelope, status = task.envelope, task.status
    opens = kind in _OPENINGS and not status.awaiting_pickup
    audience = (*envelope.originators, *(envelope.audience if opens else [status.assignee]))
    event = replace(
        _NO_SUBJECT,
        id=event_id,
        type=kind,
        at=now,
        actor=actor,
        task_id=envelope.id,
        run_id=envelope.run_id,
        handoff_id=status.handoff_id,
        previous_state=previous,
        state=status.state,
        assignee=status.assignee,
        version=task.version,
        last_modified_at=status.last_modified_at,
    )
    return RoutedEvent(event, _each_once(audience), task.offer, claim_key, status.pushed)


def _each_once(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, names)))
