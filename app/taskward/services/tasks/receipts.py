"""Stores a change of a receipt with all that follows from it."""

from typing import Any

from taskward.domain.events import new_event
from taskward.domain.names import SWEEPER, AgentName
from taskward.domain.runs.alarms import is_alarm
from taskward.domain.runs.run import Fact
from taskward.domain.tasks.handoffs import Handoff, aged
from taskward.repository import events
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, handoffs, progress, tasks
from taskward.services.runs import alarms, idleness, run_log
from taskward.services.tasks import blocks
from taskward.storage.transaction import Transaction
from taskward.wire import EventType


def preload(tx: Transaction, handoff_ids: list[str]) -> list[Handoff]:
    """Reads at once these receipts, and what storing a change of each would read for itself."""
    found = handoffs.preload(tx, handoff_ids)
    runs.preload(tx, filter(None, (each.receipt.run_id for each in found)))
    return found


def preload_closing(tx: Transaction, handoff_ids: list[str]) -> None:
    """The same for a change that may close them."""
    found = preload(tx, handoff_ids)
    last_ids = chains.preload_last(tx, (each.chain_id for each in found)).values()
    tasks.preload_light(tx, [*last_ids, *(each.receipt.task_id for each in found)])
    run_ids = {each.receipt.run_id for each in found if each.receipt.run_id}
    progress.preload(tx, run_ids)
    blocks.preload_refresh(tx, tasks.already_read(tx, last_ids))
    if len(found) > 1:
        tasks.preload_statuses(tx, [each for run_id in run_ids for each in tasks.live_ids(tx, run_id)])


def store(tx: Transaction, old: Handoff | None, new: Handoff, actor: AgentName) -> None:
    if new == old:
        return
    receipt = new.receipt
    handoffs.put(tx, old, new)
    about: dict[str, Any] = {"task_id": receipt.task_id, "run_id": receipt.run_id, "handoff_id": receipt.id}
    events.append(
        tx,
        new_event(tx.next_event_id, EventType.HANDOFF_CHANGED, actor, tx.now, new.audience, **about),
    )
    _measure(tx, old, new)
    idleness.judge_at_commit(tx, new.team)
    if old is not None and old.receipt.open and not receipt.open:
        blocks.refresh_after_stop(tx, new)
        run_id = receipt.run_id
        if run_id and (task := tasks.get(tx, receipt.task_id)) and is_alarm(task):
            alarms.ring_if_idle(tx, task)
        elif run_id and not (tasks.live_ids(tx, run_id, limit=1) and progress.work_goes_on(tx, run_id)):
            # If other work were running, its end would wake the coordinator.
            run_log.add_fact(tx, run_id, Fact.RECEIPT_CLOSED, actor, handoff_id=receipt.id)


def apply_timeouts(tx: Transaction, handoff: Handoff) -> Handoff:
    current = aged(handoff, tx.now)
    with tx.acting_as_server():
        store(tx, handoff, current, SWEEPER)
    return current


def _measure(tx: Transaction, old: Handoff | None, new: Handoff) -> None:
    was, receipt = old.receipt if old else None, new.receipt
    if not receipt.state.stopping and (was is None or was.state is not receipt.state):
        tx.effects.measure("handoffs", receipt.state.value)
    if was is not None and was.released_at is None and receipt.released_at is not None:
        tx.effects.measure("handoff_seconds", (receipt.released_at - receipt.requested_at).total_seconds())
    if was is not None and receipt.resolution is not None and receipt.resolution != was.resolution:
        tx.effects.measure("handoffs", receipt.resolution.decision.value)
