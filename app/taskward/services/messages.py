"""The mailbox."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.events import new_event
from taskward.domain.identity.authority import Action, coordinator_forbidden
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.messages import MessagePageRequest, NewMessage, StoredMessage
from taskward.domain.names import AgentName
from taskward.domain.refusals import Refusal, invalid, not_found
from taskward.domain.runs.run import Fact, Run, RunMessage, cleared
from taskward.domain.tasks.task import Task
from taskward.repository import events
from taskward.repository.identity import directory
from taskward.repository.messages import messages
from taskward.repository.operations import intake
from taskward.repository.runs import runs
from taskward.repository.tasks import tasks
from taskward.services import access
from taskward.services.runs import run_log
from taskward.storage.transaction import Transaction
from taskward.wire import BROADCAST, Code, EventType, Kind


def _without_text(message: wire.Message) -> wire.Message:
    """An idempotency key stores no message text, so that retracting the message removes every copy."""
    return replace(message, subject=None, body=None, retracted_at=None, read_at=None, task=None)


def _reload(tx: Transaction, caller: Caller, first: wire.Message, *_: object) -> wire.Message:
    stored = messages.get(tx, first.id)
    return shown(tx, caller, [stored])[0] if stored else first


def _preload_sending(tx: Transaction, sent: list[tuple[Caller, NewMessage]]) -> None:
    _preload_cited(tx, [(caller, request.task_id) for caller, request in sent if request.task_id])
    messages.preload(tx, [request.reply_to for _, request in sent if request.reply_to])
    unnamed = {request.to for _, request in sent if not request.run_id} - {BROADCAST}
    led = (run_id for name in unnamed for run_id in runs.teams_of(tx, name).coordinator_of_open)
    runs.preload(tx, [*led, *(request.run_id for _, request in sent if request.run_id)])


def _preload_changing(tx: Transaction, named: list[tuple[Caller, str]]) -> None:
    found = {each.id: each for each in messages.preload(tx, [message_id for _, message_id in named])}
    pairs = [(caller, found[message_id]) for caller, message_id in named if message_id in found]
    messages.preload_marks(tx, ((stored.seq, caller.name) for caller, stored in pairs))
    _preload_cited(tx, [(caller, each.message.task_id) for caller, each in pairs if each.message.task_id])


def _preload_cited(tx: Transaction, cited: list[tuple[Caller, str]]) -> None:
    tasks.preload_light(tx, (task_id for _, task_id in cited))
    access.preload_grants(tx, cited)


_PREFETCH_SENDING = {_preload_sending: lambda caller, request: [(caller, request)]}
_PREFETCH_CHANGE = {_preload_changing: lambda caller, message_id: [(caller, message_id)]}


@writes(Action.SEND_MESSAGE, prefetch=_PREFETCH_SENDING, remember=_without_text, replay=_reload)
def send_message(tx: Transaction, caller: Caller, request: NewMessage) -> wire.Message:
    task = access.load_cited(tx, caller, request.task_id, "taskId")[0] if request.task_id else None
    answered = messages.get(tx, request.reply_to) if request.reply_to else None
    if request.reply_to and not (answered and answered.visible_to(caller)):
        raise invalid("replyTo", "names no message that you may see")
    run = _run_of(tx, caller, request, task)
    if not _is_operator(tx, request.to):
        request = access.with_full_name(request, run)
    to_operator = _check_recipient(tx, caller, request.to, run)
    message = wire.Message(
        id=new_id(tx.now),
        sender=caller.name,
        to=request.to,
        subject=request.subject,
        body=request.body,
        priority=request.priority,
        reply_to=request.reply_to,
        task_id=request.task_id,
        run_id=run.id if run else None,
        sent_at=tx.now,
        read_at=None,
        retracted_at=None,
        task=None,
    )
    audience = run.team.names if run and request.to == BROADCAST else (request.to,)
    stored = StoredMessage(tx.next_event_id, message, audience, to_operator)
    intake.append_message(tx, stored)
    project(tx, stored, caller.name)
    messages.note_unread(tx, stored, caller.name)
    if run and run.team.coordinator in audience and caller.name != run.team.coordinator:
        if caller.kind is Kind.OPERATOR:
            runs.swap(tx, run, cleared(run))
        run_log.add_fact(tx, run.id, Fact.MESSAGE, caller.name, message_id=message.id)
    return shown(tx, caller, [stored])[0]


@writes(Action.MANAGE_RUNS, remember=_without_text, replay=_reload)
def message_run(tx: Transaction, caller: Caller, run_id: str, request: RunMessage) -> wire.Message:
    to = access.load_run(tx, caller, run_id).team.coordinator
    return send_message(tx, caller, NewMessage(to=to, body=request.body, run_id=run_id))


@writes(Action.CHANGE_MESSAGE, prefetch=_PREFETCH_CHANGE, remember=_without_text, replay=_reload)
def mark_read(tx: Transaction, caller: Caller, message_id: str) -> wire.Message:
    stored = _load(tx, caller, message_id)
    if not messages.read_times(tx, caller.name, [stored.seq]):
        _mark(tx, stored, caller.name, operator=caller.kind is Kind.OPERATOR)
    return shown(tx, caller, [stored])[0]


@writes(Action.CHANGE_MESSAGE, prefetch=_PREFETCH_CHANGE, remember=_without_text, replay=_reload)
def retract(tx: Transaction, caller: Caller, message_id: str) -> wire.Message:
    stored = _load(tx, caller, message_id)
    if caller.name != stored.message.sender:
        raise Refusal(
            Code.FORBIDDEN, f"Only its sender, `{stored.message.sender}`, may retract this message."
        )
    if stored.message.retracted_at is None:
        whole, stored = stored, stored.retracted(tx.now)
        messages.swap(tx, whole, stored)
        # Otherwise repair could bring the text back from the intake.
        intake.amend_message(tx, stored)
        _announce(tx, stored, EventType.MESSAGE_RETRACTED, caller.name)
    return shown(tx, caller, [stored])[0]


@reads(Action.READ_MESSAGES)
def get_message(tx: Transaction, caller: Caller, message_id: str) -> wire.Message:
    return shown(tx, caller, [_load(tx, caller, message_id)])[0]


@reads(Action.READ_MESSAGES)
def list_messages(tx: Transaction, caller: Caller, request: MessagePageRequest) -> wire.Page[wire.Message]:
    (before,) = cursors.numbers(request.cursor, 1) or (None,)
    stored_messages, more = messages.page(tx, caller, request, before)
    return cursors.page_by_numbers(
        shown(tx, caller, stored_messages), [stored_messages[-1].seq] if more else None
    )


def unread_instructions(tx: Transaction, run: Run) -> list[StoredMessage]:
    """What operators have written to the run's coordinator, and it has not marked read."""
    return [
        each
        for each in messages.unread_in_run(tx, run.team.coordinator, run.id)
        if (sender := directory.get_agent(tx, each.message.sender)) and sender.kind is Kind.OPERATOR
    ]


def mark_read_by_coordinator(tx: Transaction, run: Run, seen: Callable[[StoredMessage], bool]) -> None:
    """Marks what a turn was shown.

    Its token can't do that, and unread messages keep the pulse `actionable`.
    """
    with tx.acting_as_server():
        for stored in messages.unread_in_run(tx, run.team.coordinator, run.id):
            if seen(stored):
                _mark(tx, stored, run.team.coordinator, operator=False)


def project(tx: Transaction, stored: StoredMessage, actor: AgentName) -> None:
    messages.insert(tx, stored)
    _announce(tx, stored, EventType.MESSAGE_SENT, actor)


def shown(tx: Transaction, caller: Caller, stored_messages: Sequence[StoredMessage]) -> list[wire.Message]:
    """The messages as the caller sees them: with its own read time, and the current state of a cited task."""
    read = messages.read_times(tx, caller.name, [stored.seq for stored in stored_messages])
    _preload_cited(tx, [(caller, each.message.task_id) for each in stored_messages if each.message.task_id])
    return [
        replace(each.message, read_at=read.get(each.seq), task=_cited(tx, caller, each.message.task_id))
        for each in stored_messages
    ]


def _mark(tx: Transaction, stored: StoredMessage, reader: str, *, operator: bool) -> None:
    messages.mark_read(tx, stored, reader)
    if stored.message.to != BROADCAST:
        messages.swap(tx, stored, stored.read_by(reader, operator=operator))


def _cited(tx: Transaction, caller: Caller, task_id: str | None) -> wire.CitedTask | None:
    # A turn could poll a task's state by citing it in message after message.
    if task_id is not None and caller.turn is None:
        with suppress(Refusal):
            task, _ = access.load_to_read(tx, caller, task_id)
            return wire.CitedTask(task.id, task.state, task.status.assignee)
    return None


def _announce(tx: Transaction, stored: StoredMessage, kind: EventType, actor: AgentName) -> None:
    about: dict[str, Any] = {"run_id": stored.message.run_id, "message_id": stored.id}
    events.append(tx, new_event(tx.next_event_id, kind, actor, tx.now, stored.audience, **about))


def _load(tx: Transaction, caller: Caller, message_id: str) -> StoredMessage:
    stored = messages.get(tx, message_id)
    if stored is None or not stored.visible_to(caller):
        raise not_found("message", message_id)
    return stored


def _run_of(tx: Transaction, caller: Caller, request: NewMessage, task: Task | None) -> Run | None:
    """The run that the request names. Otherwise the recipient's run, if it coordinates and only one fits."""
    if run_id := request.run_id or (caller.turn.run_id if caller.turn else None):
        run = access.load_run(tx, caller, run_id)
        run.check_open()
        return run
    if request.to in (BROADCAST, caller.name):
        return None
    candidates = [run_log.stored(tx, run_id) for run_id in runs.teams_of(tx, request.to).coordinator_of_open]
    candidates = [run for run in candidates if run.visible_to(caller)]
    if cited := [run for run in candidates if task and task.envelope.run_id == run.id]:
        return cited[0]
    return candidates[0] if len(candidates) == 1 else None


def _is_operator(tx: Transaction, name: str) -> bool:
    agent = None if name == BROADCAST else directory.get_agent(tx, name)
    return agent is not None and agent.kind is Kind.OPERATOR


def _check_recipient(tx: Transaction, caller: Caller, name: str, run: Run | None) -> bool:
    """Refuses a recipient that can't get this message. Returns whether the recipient is an operator."""
    if name == BROADCAST:
        return False
    agent, operator = directory.get_agent(tx, name), _is_operator(tx, name)
    if run and caller.name == run.team.coordinator and not operator and name not in run.team.members:
        raise coordinator_forbidden(
            "send a message in its run to itself, or to anyone but a member or an operator"
        )
    if agent is None or not agent.active or agent.kind is Kind.OBSERVER:
        fault = "is no active agent or operator. `taskward agent list` shows them"
    elif run and not operator and name not in run.team.names:
        fault = "is not in the run's team. Leave out `runId`"
    else:
        return operator
    raise Refusal(Code.UNKNOWN_RECIPIENT, f"`to` names `{name}`, which {fault}.")
