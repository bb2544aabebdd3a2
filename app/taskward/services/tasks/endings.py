"""Every task ends here. The ended task, its receipt and its replacement are stored in one transaction."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from taskward.domain.ids import new_id
from taskward.domain.names import RETRY, SWEEPER, AgentName
from taskward.domain.runs.alarms import is_alarm
from taskward.domain.tasks import handoffs as rules
from taskward.domain.tasks import transitions
from taskward.domain.tasks.handoffs import Handoff, HandoffRequest
from taskward.domain.tasks.task import Envelope, Removal, Task, submitted
from taskward.repository.tasks import chains, handoffs, progress, tasks
from taskward.services.runs import alarms
from taskward.services.tasks import blocks, changes, receipts
from taskward.storage.transaction import Transaction
from taskward.wire import DEFERRED, Intent, State


def preload(tx: Transaction, ending: Sequence[Task], *, with_receipts: bool = True) -> None:
    """Reads at once what ending each of these tasks would read for itself."""
    if with_receipts:
        handoffs.preload_chains(tx, (task.envelope.chain_id for task in ending))
        chains.preload_closed(
            tx, {each.chain_id for task in ending if task.claimed for each in task.envelope.depends_on}
        )
        handoffs.preload(tx, [task.status.handoff_id for task in ending if task.status.handoff_id])
        chains.preload_senders(
            tx,
            (
                task.envelope.chain_id
                for task in ending
                if task.status.has_dependents and not task.envelope.team
            ),
        )
        in_runs = {task.envelope.run_id for task in ending if task.envelope.run_id}
        if len(in_runs) > 1:
            progress.preload(tx, in_runs)
    blocks.preload_dependents(tx, {task.envelope.chain_id for task in ending if task.status.has_dependents})


def preload_by_ids(tx: Transaction, task_ids: list[str]) -> None:
    """The same, with the tasks themselves."""
    tasks.preload_light(tx, task_ids)
    preload_other_endings(tx, task_ids)


def preload_completions(tx: Transaction, task_ids: list[str]) -> None:
    preload(tx, tasks.already_read(tx, task_ids), with_receipts=False)


def preload_other_endings(tx: Transaction, task_ids: list[str]) -> None:
    preload(tx, tasks.already_read(tx, task_ids))


def end(
    tx: Transaction,
    task: Task,
    ended: Task,
    actor: AgentName,
    intent: Intent | None,
    message: str | None = None,
    data: Any = None,
) -> Task:
    """Stores an ending. With an intent, an execution that may still run gets a receipt."""
    in_doubt = task.may_be_executing or task.owner_unknown
    receipt = _receipt(tx, task, intent) if intent and in_doubt else None
    retry = rules.retry_of(ended, lambda: new_id(tx.now), tx.now)
    return _store(tx, task, ended, actor, receipt, retry, RETRY, message, data)[0]


def hand_off(
    tx: Transaction, task: Task, request: HandoffRequest, actor: AgentName, intent: Intent
) -> Handoff:
    """Cancels the task unless it has ended. It always has a receipt afterwards."""
    receipt = _receipt(tx, task, intent)
    ended = task.moved(State.CANCELED, tx.now, reason=intent.value) if task.state.live else task.updated()
    if task.state.live and request.reason and request.action != "reassign":
        # With no replacement to carry the reason, it is the task's last note, as after any cancel.
        ended = replace(ended, work=replace(ended.work, message=request.reason, data=None))
    successor = None
    if request.action == "reassign":
        successor = rules.replacement(
            task, new_id(tx.now), tx.now, request, old_counts=intent is not Intent.STOP
        )
    elif request.action == "remove_from_scope" and task.status.removal is None:
        ended = ended.marked(removal=Removal(actor, tx.now, tx.next_event_id))
    elif not task.state.live and task.status.handoff_id == receipt[1].id:
        return receipt[1]
    _, handoff = _store(tx, task, ended, actor, receipt, successor, actor, request.reason, data=None)
    assert handoff is not None
    return handoff


def defer(
    tx: Transaction, task: Task, actor: AgentName, reason: str, until: datetime | None, account: str
) -> Task:
    """It needs no receipt, since the holder says so only once its work has stopped, as with a failure."""
    ended = task.moved(State.CANCELED, tx.now, reason=DEFERRED)
    ended = replace(ended, work=replace(ended.work, message=reason, data=None))
    successor = rules.deferred(task, new_id(tx.now), tx.now, until, account)
    return _store(tx, task, ended, actor, None, successor, RETRY, reason, data=None)[0]


def cancel(tx: Transaction, task: Task, actor: AgentName, intent: Intent, reason: str) -> None:
    """Cancels a task as the consequence of another decision, such as closing its run."""
    if task.state.live and expire_if_overdue(tx, task) is None:
        end(tx, task, task.moved(State.CANCELED, tx.now, reason=reason), actor, intent)


def expire_if_overdue(tx: Transaction, task: Task) -> Task | None:
    expired = transitions.expire(task, tx.now)
    if expired is None:
        return None
    with tx.acting_as_server():
        ended = end(tx, task, expired, SWEEPER, Intent.EXPIRED)
        if is_alarm(ended):
            alarms.ring_if_idle(tx, ended)
    return ended


def _receipt(tx: Transaction, task: Task, intent: Intent) -> tuple[Handoff | None, Handoff]:
    """A task has one receipt. Returns the stored one (None if there is none yet) and the one to store."""
    if (stored := handoffs.of_attempt(tx, task)) is not None:
        stored = receipts.apply_timeouts(tx, stored)
        return stored, stored
    return None, rules.open_receipt(new_id(tx.now), tx.next_event_id, task, intent, tx.now)


def _store(
    tx: Transaction,
    task: Task,
    ended: Task,
    actor: AgentName,
    receipt: tuple[Handoff | None, Handoff] | None,
    successor: Envelope | None,
    successor_actor: AgentName,
    message: str | None,
    data: Any,
) -> tuple[Task, Handoff | None]:
    stored, handoff = receipt or (None, None)
    if handoff is not None:
        ended = ended.marked(handoff_id=handoff.id)
    if successor is not None:
        ended = ended.marked(replaced_by=successor.id, continued=task.state.live)
        if task.state.live and successor.link is not None:
            successor = replace(
                successor, link=replace(successor.link, continues=task.envelope.conversation_id)
            )
        elif successor.trace is not None:
            successor = replace(successor, trace=successor.trace.continued_by(successor.id, tx.now))
        handoff = handoff and handoff.changed(replacement_task_id=successor.id)
    changes.store(tx, task, ended, actor, message, data)
    if handoff is not None:
        receipts.store(tx, stored, handoff, actor)
    if successor is not None:
        delayed = successor.link is not None and successor.link.not_before is not None
        fresh = submitted(tx.next_event_id, successor).marked(
            delayed=delayed,
            blocked_by=blocks.stops_awaited(task),
            has_dependents=task.status.has_dependents,
            pushed=task.status.pushed and task.state.live,
        )
        rewritten = (successor.body, successor.input) != (task.envelope.body, task.envelope.input)
        by_coordinator = successor.team is not None and successor_actor == successor.team.coordinator
        if by_coordinator and (rewritten or not task.state.live):
            fresh = blocks.behind_open_stops(tx, fresh)
        changes.accept(tx, blocks.with_initial_blocks(tx, fresh, task.unmet_dependencies), successor_actor)
    # To its dependents, a chain whose live attempt is replaced is as it was.
    if successor is None or not task.state.live:
        blocks.refresh_dependents(tx, ended)
    return ended, handoff
