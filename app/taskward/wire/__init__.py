"""What travels over HTTP. The server, its OpenAPI document and the client share these types."""

from taskward.wire.agents import Agent, IssuedToken, Kind, RegisteredAgent, Skill, Token
from taskward.wire.events import Event, EventType
from taskward.wire.problems import Code, FieldError, Problem
from taskward.wire.queues import Queue
from taskward.wire.shapes import Health, Page
from taskward.wire.tasks import (
    AUTHORITY,
    BROADCAST,
    Artifact,
    Block,
    Check,
    Claims,
    Counts,
    HistoryEntry,
    Lease,
    Priority,
    Pulse,
    State,
    Task,
)

__all__ = [
    "AUTHORITY",
    "BROADCAST",
    "Agent",
    "Artifact",
    "Block",
    "Check",
    "Claims",
    "Code",
    "Counts",
    "Event",
    "EventType",
    "FieldError",
    "Health",
    "HistoryEntry",
    "IssuedToken",
    "Kind",
    "Lease",
    "Page",
    "Priority",
    "Problem",
    "Pulse",
    "Queue",
    "RegisteredAgent",
    "Skill",
    "State",
    "Task",
    "Token",
]
