"""Whether what a schedule made last is still going on."""

from collections.abc import Collection, Iterable

from taskward.domain.schedules.schedule import stop_is_in_doubt
from taskward.repository.operations import intake
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, handoffs
from taskward.storage.transaction import Transaction
from taskward.wire import Slot, State
from taskward.wire.text.wording import short_id


def preload(tx: Transaction, fired: Collection[Slot]) -> None:
    chain_ids = [slot.task_id for slot in fired if slot.task_id]
    run_ids = [slot.run_id for slot in fired if slot.run_id]
    chains.preload_last(tx, chain_ids)
    handoffs.preload_chains(tx, chain_ids)
    runs.preload(tx, run_ids)
    handoffs.preload_open(tx, run_ids)
    receipt_ids = [each for chain_id in chain_ids for each in handoffs.open_in_chain(tx, chain_id)]
    receipt_ids += [each for run_id in run_ids for each in handoffs.open_ids_in_run(tx, run_id)]
    handoffs.preload(tx, receipt_ids)


def obstacle(tx: Transaction, last: Slot | None) -> str | None:
    """What keeps the next slot from firing, in words. Work that retention has deleted was over."""
    if last and last.task_id:
        return _of_chain(tx, last.task_id) or _of_stops(tx, handoffs.open_in_chain(tx, last.task_id))
    if last and last.run_id:
        if (run := runs.get(tx, last.run_id)) and not run.closed:
            state = (
                "waiting for a `taskward up` to take it" if run.awaiting_repository else run.progress.state
            )
            return f"The last run, {short_id(run.id)}, is still {state}."
        return _of_stops(tx, handoffs.open_ids_in_run(tx, last.run_id))
    return None


def _of_chain(tx: Transaction, chain_id: str) -> str | None:
    task_id = chains.preload_last(tx, [chain_id])[chain_id]
    task = f"The last task, {short_id(task_id)},"
    if (last := chains.last_of(tx, [chain_id]).get(chain_id)) is None:
        return (
            f"{task} has lost its row. Run `taskward repair`." if intake.known_tasks(tx, [task_id]) else None
        )
    if last.status.state is State.UNKNOWN and last.status.handoff_id is None:
        return f"{task} may still be running, since its state was lost."
    return f"{task} is still {last.status.state}." if last.status.state.live else None


def _of_stops(tx: Transaction, open_ids: Iterable[str]) -> str | None:
    for handoff in handoffs.preload(tx, list(open_ids)):
        if stop_is_in_doubt(receipt := handoff.receipt):
            task = short_id(receipt.task_id)
            attest = f"taskward resolve {short_id(receipt.id)} --continue --attest-stopped"
            return f"Nothing shows that work on task {task} has stopped. Once you are sure, run `{attest}`."
    return None
