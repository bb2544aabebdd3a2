"""Counts the times that two executions of one chain may have run at once, for `taskward_overlaps_total`."""

from collections.abc import Sequence

from taskward.domain.identity.caller import Caller
from taskward.domain.tasks.task import Task
from taskward.repository.tasks import chains, handoffs, tasks
from taskward.storage.transaction import Transaction
from taskward.wire import Intent, State


def preload(tx: Transaction, claimed: Sequence[Task]) -> None:
    """Reads at once the attempts that these tasks replace, and their receipts, for `note_claim`."""
    earlier = chains.preload_earlier(tx, claimed)
    handoffs.preload(tx, [task.status.handoff_id for task in earlier if task.status.handoff_id])


def note_claim(tx: Transaction, task: Task) -> None:
    """Counts a replacement that starts although the execution before it never confirmed its stop."""
    if task.envelope.link and not tasks.already_read(tx, [task.envelope.link.replaces]):
        preload(tx, [task, *(each for each in tasks.all_read(tx) if each.state is State.SUBMITTED)])
    while (link := task.envelope.link) and (earlier := tasks.get(tx, link.replaces)):
        if earlier.claimed:
            if not _confirmed_stop(tx, earlier):
                tx.effects.measure("overlaps", "possible")
            return
        task = earlier


def note_sign_of_life(tx: Transaction, task_id: str, caller: Caller) -> None:
    """Counts a request from an old holder that arrives after its replacement has started."""
    old = tasks.get(tx, task_id)
    if old is None or not old.status.replaced_by or old.status.assignee != caller.name:
        return
    last = chains.last_of(tx, [old.envelope.chain_id]).get(old.envelope.chain_id)
    if last and last.status.fence > old.status.fence and not _confirmed_stop(tx, old):
        tx.effects.measure("overlaps", "seen")
        tx.keep_even_if_refused()


def _confirmed_stop(tx: Transaction, task: Task) -> bool:
    if task.status.handoff_id and (handoff := handoffs.get(tx, task.status.handoff_id)):
        receipt = handoff.receipt
        # A receipt that was made for a task which had already ended starts as released, and proves nothing.
        if receipt.released_at is None or receipt.intent is Intent.LEASE_LAPSED:
            return receipt.released_at is not None
    return task.status.reason != "lease_lapsed"
