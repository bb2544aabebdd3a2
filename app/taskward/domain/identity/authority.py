"""Which kind of identity may ask for what. Every service names its action, and is checked here."""

from collections.abc import Collection
from enum import Enum

from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal
from taskward.wire import Code, Kind


class Action(Enum):
    """Each value completes the sentence "you may not …"."""

    # Every call looks its action up in a set, and `Enum` would hash the name in Python.
    __hash__ = object.__hash__

    READ_SELF = "read your own identity"
    READ_AGENTS = "read identities"
    MANAGE_AGENTS = "manage identities and tokens"
    MANAGE_WORKSPACES = "manage workspaces"
    READ_QUEUES = "read queues"
    MANAGE_QUEUES = "set a queue's defaults"
    READ_TASK = "read a task"
    READ_HISTORY = "read a task's history"
    LIST_TASKS = "list tasks"
    SEND_TASK = "send tasks"
    CHANGE_TASK = "change tasks"
    CLAIM = "claim tasks"
    HEARTBEAT = "renew a lease"
    ISSUE_TASK_TOKEN = "issue tokens"
    HAND_OFF = "cancel or reassign tasks"
    READ_RECEIPTS = "read receipts"
    REPORT_STOP = "report on a receipt"
    RESOLVE_RECEIPT = "resolve a receipt"
    READ_RUNS = "read runs"
    MANAGE_RUNS = "start or steer a run"
    READ_TEAMS = "read teams"
    MANAGE_TEAMS = "set up or remove a team"
    READ_SCHEDULES = "read schedules"
    MANAGE_SCHEDULES = "set up or steer a schedule"
    TAKE_TURNS = "open or end a turn"
    OBSERVE = "observe a run"
    REQUEST_COMPLETION = "ask for a run's completion"
    READ_TRANSCRIPT = "read a transcript"
    WRITE_TRANSCRIPT = "add to a transcript"
    REPORT_USAGE = "report what a model call cost"
    READ_USAGE = "read what was spent"
    DEFER = "defer a task or a turn"
    READ_ATTENTION = "read what needs a person"
    MANAGE_NOTIFICATIONS = "read or send notifications"
    SEND_MESSAGE = "send messages"
    READ_MESSAGES = "read the mailbox"
    CHANGE_MESSAGE = "mark or retract messages"
    UPLOAD_FILE = "upload files"
    READ_FILE = "read a file"
    READ_BOARDS = "read boards"
    WRITE_BOARDS = "write on boards"
    READ_LOCKS = "read locks"
    HOLD_LOCKS = "hold locks"
    CONVERSE = "send, answer or cancel by A2A"
    OVERSEE = "use the dashboard"
    WAIT = "wait for news"
    READ_EVENTS = "read events"
    READ_METRICS = "read metrics"


_READING = {
    Action.READ_SELF,
    Action.READ_AGENTS,
    Action.READ_QUEUES,
    Action.READ_TASK,
    Action.LIST_TASKS,
    Action.READ_EVENTS,
    Action.READ_HISTORY,
    Action.READ_RECEIPTS,
    Action.READ_RUNS,
    Action.READ_MESSAGES,
    Action.READ_FILE,
    Action.READ_BOARDS,
    Action.READ_LOCKS,
    Action.READ_TRANSCRIPT,
    Action.READ_USAGE,
    Action.WAIT,
}
_WORKING = {
    Action.SEND_TASK,
    Action.CHANGE_TASK,
    Action.HEARTBEAT,
    Action.CONVERSE,
    Action.HAND_OFF,
    Action.RESOLVE_RECEIPT,
    Action.SEND_MESSAGE,
    Action.CHANGE_MESSAGE,
    Action.UPLOAD_FILE,
    Action.WRITE_BOARDS,
    Action.HOLD_LOCKS,
    Action.REPORT_USAGE,
}
# These need the agent's own token. A model that had them could declare its own work finished or stopped.
_SUPERVISING = {
    Action.CLAIM,
    Action.ISSUE_TASK_TOKEN,
    Action.REPORT_STOP,
    Action.TAKE_TURNS,
    Action.OBSERVE,
    Action.WRITE_TRANSCRIPT,
    Action.DEFER,
    Action.REQUEST_COMPLETION,
}

# What is not listed is refused, so a new action starts closed to all but operators. What a caller may do
# to one particular task is decided afterwards, in `transitions`.
ALLOWED: dict[Kind, frozenset[Action]] = {
    Kind.AGENT: frozenset({*_READING, *_WORKING, *_SUPERVISING, Action.READ_TEAMS}),
    Kind.OBSERVER: frozenset(
        {
            *_READING,
            Action.READ_METRICS,
            Action.READ_TEAMS,
            Action.READ_SCHEDULES,
            Action.READ_ATTENTION,
            Action.OVERSEE,
        }
    ),
    Kind.OPERATOR: frozenset(Action),
}
TASK_TOKEN_ALLOWED = frozenset({*_READING, *_WORKING})

_RECORD = {"insert history", "insert events"}
_NEW_TASK = {"insert intake", "insert tasks", "insert dependencies", "update tasks", "update runs", *_RECORD}
_END_TASK = {"update tasks", "insert handoffs", "update handoffs", "update runs", *_RECORD}
_END_TURN = {"update turns", "update runs", "insert events"}

# All that a turn's token opens: each action, with the writes that it may make. Routes and services check
# the action, and the repository checks each write, so whatever is added later starts out refused.
TURN_ALLOWED: dict[Action, frozenset[str]] = {
    Action.OBSERVE: frozenset(_END_TURN),
    Action.READ_TASK: frozenset(_END_TURN),
    Action.READ_FILE: frozenset(),
    Action.REPORT_USAGE: frozenset({"insert model_calls", "update turns", "update runs"}),
    Action.SEND_MESSAGE: frozenset({"insert intake", "insert messages", "insert events"}),
    Action.SEND_TASK: frozenset(_NEW_TASK),
    Action.CHANGE_TASK: frozenset(_END_TASK),
    Action.HAND_OFF: frozenset({*_END_TASK, *_NEW_TASK, "insert attempts"}),
    Action.REQUEST_COMPLETION: frozenset({*_END_TASK, *_END_TURN, "insert certificates", "update ledger"}),
}


def actions_of(caller: Caller) -> Collection[Action]:
    if caller.grant is None:
        return ALLOWED[caller.kind]
    return TURN_ALLOWED if caller.turn else TASK_TOKEN_ALLOWED


def require(caller: Caller, action: Action | None) -> None:
    """An action of None stands for a route that names none."""
    if action in actions_of(caller):
        return
    what = "do that" if action is None else action.value
    if caller.turn:
        raise coordinator_forbidden(what)
    if caller.grant is not None:
        raise Refusal(
            Code.FORBIDDEN, f"A task's token may not {what}. Leave that to the worker that issued it."
        )
    who = " or ".join(f"an {kind}" for kind in Kind if action in ALLOWED[kind])
    raise Refusal(Code.FORBIDDEN, f"An {caller.kind} may not {what}. Use the token of {who}.")


def coordinator_forbidden(what: str) -> Refusal:
    advice = "It manages: it sends tasks to members, answers, reassigns and asks for completion."
    return Refusal(Code.COORDINATOR_FORBIDDEN, f"A coordinator may not {what}. {advice}")
