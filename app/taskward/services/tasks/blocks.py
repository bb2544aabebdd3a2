"""Keeps `blockedBy` correct, by recomputing it from the open receipts and the dependencies."""

from collections.abc import Sequence

from taskward.domain.names import SWEEPER
from taskward.domain.runs.run import Fact
from taskward.domain.tasks.handoffs import Handoff
from taskward.domain.tasks.task import Dependency, Task
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, handoffs, tasks
from taskward.repository.tasks.chains import Last
from taskward.services.runs import run_log
from taskward.services.tasks import changes
from taskward.storage.transaction import Transaction
from taskward.wire import Block, RunState, State

HANDOFF, TASK = "handoff", "task"


def preload_dependencies(tx: Transaction, task_ids: list[str]) -> None:
    """Reads at once what `with_initial_blocks` needs for dependencies on these tasks."""
    tasks.preload_light(tx, task_ids)
    cited = tasks.already_read(tx, task_ids)
    tasks.preload_light(tx, chains.preload_last(tx, (task.envelope.chain_id for task in cited)).values())


def preload_refresh(tx: Transaction, waiting: Sequence[Task]) -> None:
    """Reads at once what `refresh` needs for each of these tasks."""
    chains.preload_last(tx, (each.chain_id for task in waiting for each in task.unmet_dependencies))
    handoffs.preload_chains(
        tx, (task.envelope.chain_id for task in waiting if task.envelope.link or stops_awaited(task))
    )


def with_initial_blocks(tx: Transaction, task: Task, dependencies: Sequence[Dependency]) -> Task:
    """A new task with its `blockedBy` and its run's pause filled in."""
    lasts = chains.last_of(tx, {each.chain_id for each in dependencies}) if dependencies else {}
    unmarked = [last.id for last in lasts.values() if not _satisfies(last) and not last.status.has_dependents]
    for awaited in tasks.get_many(tx, unmarked):
        changes.mark(tx, awaited, SWEEPER, has_dependents=True)
    run_id = task.envelope.run_id
    paused = run_id is not None and run_log.stored(tx, run_id).progress.state is RunState.PAUSED
    return _with_blocks(tx, task, dependencies, lasts).marked(paused=paused)


def behind_open_stops(tx: Transaction, task: Task) -> Task:
    """New work of a run, made to wait for each stop of that run that is not yet confirmed.

    The server can't tell whether it takes the place of the work that is being stopped. Without this, a
    coordinator could cancel a task, send it again, and have both running at once.
    """
    run_id = task.envelope.run_id
    stops = handoffs.open_ids_in_run(tx, run_id) if run_id else []
    return task.marked(blocked_by=tuple(Block(HANDOFF, each) for each in stops)) if stops else task


def stops_awaited(task: Task) -> tuple[Block, ...]:
    return tuple(block for block in task.status.blocked_by if block.kind == HANDOFF)


def refresh(tx: Transaction, task: Task) -> None:
    if task.state is not State.SUBMITTED:
        return
    dependencies = task.unmet_dependencies
    judged = _with_blocks(
        tx, task, dependencies, chains.last_of(tx, {each.chain_id for each in dependencies})
    )
    # The server makes this change, since the dependent may be outside the run of whoever caused it.
    with tx.acting_as_server():
        if judged.status.blocked_by != task.status.blocked_by:
            changes.store(tx, task, judged.updated(), SWEEPER)
        elif judged.status != task.status:
            changes.mark(tx, task, SWEEPER, stuck_since=judged.status.stuck_since)


def refresh_dependents(tx: Transaction, task: Task) -> None:
    if not task.status.has_dependents:
        return
    chain_id = task.envelope.chain_id
    if not (dependents := chains.waiting_for(tx, chain_id)):
        return
    last = chains.last_of(tx, [chain_id]).get(chain_id)
    affected = {each.id: each for each in dependents if _may_change(each, last)}
    preload_refresh(tx, list(affected.values()))
    for waiting in dependents:
        if waiting.id in affected:
            refresh(tx, waiting)
        # A dependency outside the run has failed for good. Nothing else would tell the coordinator so.
        run_id, in_vain = waiting.envelope.run_id, not (task.state.live or task.status.replaced_by)
        if run_id not in (None, task.envelope.run_id) and in_vain and task.state is not State.COMPLETED:
            with tx.acting_as_server():
                run_log.add_fact(tx, str(run_id), Fact.TASK_ENDED, SWEEPER, task_id=task.id)


def refresh_after_stop(tx: Transaction, handoff: Handoff) -> None:
    """Frees what waited for a closed receipt: its chain's replacement, and later tasks of its run."""
    run_id, block = handoff.receipt.run_id, Block(HANDOFF, handoff.id)
    task_ids = [last.id for last in chains.last_of(tx, [handoff.chain_id]).values()]
    live = tasks.get_many(tx, runs.live_task_ids(tx, run_id) if run_id else task_ids)
    blocked = [task for task in live if block in task.status.blocked_by]
    preload_refresh(tx, blocked)
    for task in blocked:
        refresh(tx, task)


def _may_change(waiting: Task, last: Last | None) -> bool:
    """Whether a chain that now ends in `last` can change its dependent, judged without the other chains."""
    if last is None or _satisfies(last):
        return True
    return last.status.state.live == (waiting.status.stuck_since is not None)


def _with_blocks(
    tx: Transaction, task: Task, dependencies: Sequence[Dependency], lasts: dict[str, Last]
) -> Task:
    envelope, awaited = task.envelope, [block.id for block in stops_awaited(task)]
    own = handoffs.open_in_chain(tx, envelope.chain_id) if envelope.link or awaited else []
    open_in_run = set(handoffs.open_ids_in_run(tx, envelope.run_id) if envelope.run_id and awaited else ())
    stops = dict.fromkeys([*own, *(each for each in awaited if each in open_in_run)])
    waiting = {each.task_id: lasts.get(each.chain_id) for each in dependencies}
    waiting = {task_id: last for task_id, last in waiting.items() if last is None or not _satisfies(last)}
    stuck = any(last is None or not last.status.state.live for last in waiting.values())
    return task.marked(
        blocked_by=(
            *(Block(HANDOFF, each) for each in stops),
            *(Block(TASK, each) for each in waiting),
        ),
        stuck_since=(task.status.stuck_since or tx.now) if stuck else None,
    )


def _satisfies(last: Last) -> bool:
    return last.status.state is State.COMPLETED or last.status.removal is not None
