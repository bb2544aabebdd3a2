"""Reports what a worker held and can no longer report itself."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from taskward.client import AsyncClient
from taskward.client.errors import Fenced, InvalidTransition, NotFound
from taskward.runner.endings import Cause, Ending
from taskward.runner.records import Journal, Record
from taskward.wire import State, Task

log = logging.getLogger("taskward.runner")


async def recover_dead_siblings(client: AsyncClient, agent: str, own: Journal) -> None:
    for dead in own.dead_siblings():
        # A keeper that still lives is stopping its command, and the next look finds its word.
        if None not in [await asyncio.to_thread(record.ending) for record in dead.records()]:
            for task in await claimed_by(client, agent, dead):
                await _give_up(client, task, dead)
            await answer_receipts(client, agent, dead, lambda task_id: False)
            dead.discard()


async def claimed_by(client: AsyncClient, agent: str, journal: Journal) -> list[Task]:
    working = client.list_tasks(state=State.WORKING, assignee=agent)
    return [task async for task in working if task.lease and task.lease.worker_id == journal.worker_id]


async def answer_receipts(
    client: AsyncClient, agent: str, journal: Journal, in_hand: Callable[[str], bool]
) -> None:
    """A task that comes into hand after this look never starts: it has ended, so it gets no token."""
    async for receipt in client.list_receipts(open=True, holder=agent, worker_id=journal.worker_id):
        if receipt.released_at is None and not in_hand(receipt.task_id):
            record = Record(journal.path_of(receipt.task_id, receipt.fence))
            if ending := await asyncio.to_thread(record.ending):
                await report_stop(client, receipt.id, receipt.fence, ending)


async def report_stop(client: AsyncClient, receipt_id: str, fence: int, ending: Ending) -> None:
    said = ending.sentence("The command")
    proof = {"cause": ending.cause, "exitStatus": ending.status, "survivors": ending.survivors, "note": said}
    with suppress(Fenced, InvalidTransition, NotFound):
        receipt = await client.report_stop(receipt_id, ending.receipt_state, fence, proof=proof)
        waits = " Its receipt needs a decision: see `taskward inbox`." if receipt.open else ""
        log.info("Task %s: reported %s. %s%s", receipt.task_id, ending.receipt_state, said, waits)


async def _give_up(client: AsyncClient, task: Task, dead: Journal) -> None:
    ending = Record(dead.path_of(task.id, task.fence)).ending() or Ending(Cause.KEEPER_LOST, certain=False)
    died = f"Its worker, {dead.worker_id}, died before it could report."
    said = died if ending.cause is Cause.NOT_STARTED else f"{died} {ending.sentence('The command')}"
    log.info("Task %s: %s", task.id, said)
    # To fail a task is to say that nothing of it runs. Without proof the lease lapses, and opens a receipt.
    with suppress(Fenced, InvalidTransition, NotFound):
        await (client.fail if ending.confirmed else client.note)(task.id, said, fence=task.fence)
