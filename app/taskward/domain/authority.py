"""Which kind of identity may ask for what. Every service names its action, and is checked here."""

from enum import Enum

from taskward.domain.identity import Caller
from taskward.domain.refusals import Refusal
from taskward.wire import Code, Kind


class Action(Enum):
    """Each value completes the sentence "you may not …"."""

    READ_SELF = "read your own identity"
    READ_AGENTS = "read identities"
    MANAGE_AGENTS = "manage identities and tokens"
    READ_QUEUES = "read queues"
    MANAGE_QUEUES = "set a queue's defaults"
    READ_TASK = "read a task"
    LIST_TASKS = "list tasks"
    SEND_TASK = "send tasks"
    CHANGE_TASK = "change tasks"
    CLAIM = "claim tasks"
    HEARTBEAT = "renew a lease"
    READ_EVENTS = "read events"
    READ_METRICS = "read metrics"


_READING = {
    Action.READ_SELF,
    Action.READ_AGENTS,
    Action.READ_QUEUES,
    Action.READ_TASK,
    Action.LIST_TASKS,
    Action.READ_EVENTS,
}

# What is not listed is refused, so a new action starts closed to all but operators. What a caller may do
# to one particular task is decided afterwards, in `transitions`.
ALLOWED: dict[Kind, frozenset[Action]] = {
    Kind.AGENT: frozenset({*_READING, Action.SEND_TASK, Action.CHANGE_TASK, Action.CLAIM, Action.HEARTBEAT}),
    Kind.OBSERVER: frozenset({*_READING, Action.READ_METRICS}),
    Kind.OPERATOR: frozenset(Action),
}


def require(caller: Caller, action: Action) -> None:
    if action not in ALLOWED[caller.kind]:
        who = " or ".join(f"an {kind}" for kind in Kind if action in ALLOWED[kind])
        raise Refusal(Code.FORBIDDEN, f"An {caller.kind} may not {action.value}. Use the token of {who}.")
