"""Whether any task of a run can still move."""

from collections.abc import Collection

from taskward.domain.runs.run import can_progress
from taskward.repository.tasks import chains, handoffs, tasks
from taskward.storage.transaction import Transaction
from taskward.wire import State

_TRIED_FIRST = 16


def preload(tx: Transaction, run_ids: Collection[str]) -> None:
    """Reads at once what `work_goes_on` nearly always needs for each of these runs."""
    tasks.preload_live(tx, run_ids)
    tasks.preload_light(tx, [each for run_id in run_ids for each in tasks.live_ids(tx, run_id, _TRIED_FIRST)])
    handoffs.preload_open(tx, run_ids)
    handoffs.preload(tx, [each for run_id in run_ids for each in handoffs.open_ids_in_run(tx, run_id)])


def work_goes_on(tx: Transaction, run_id: str) -> bool:
    """Whether the run can produce another fact without a decision by its coordinator."""
    # The oldest few nearly always settle it, so a large run is seldom read whole.
    oldest = tasks.live_ids(tx, run_id, _TRIED_FIRST)
    # Each ending brings one more task among them, which is not worth a query while another can progress.
    if any(map(can_progress, tasks.already_read(tx, oldest))):
        return True
    if any(map(can_progress, tasks.get_many(tx, oldest))) or handoffs.any_stopping_in_run(tx, run_id):
        return True
    live = tasks.get_many(tx, tasks.live_ids(tx, run_id))
    if any(map(can_progress, live)):
        return True
    own = {task.id for task in live}
    awaited = chains.last_of(tx, {each.chain_id for task in live for each in task.unmet_dependencies})
    # A completed task still blocks only until the timer has reached its dependents.
    return any(
        last.status.state is State.COMPLETED or (last.status.state.live and last.id not in own)
        for last in awaited.values()
    )
