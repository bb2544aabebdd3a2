"""Keeps `blockedBy` correct, by recomputing it from the open receipts and the dependencies."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import structlog

from taskward.calls.group_commit import attempt
from taskward.domain.names import SWEEPER
from taskward.domain.runs.run import Fact
from taskward.domain.tasks.handoffs import Handoff
from taskward.domain.tasks.task import Dependency, Task
from taskward.repository.tasks import chains, handoffs, late_dependents, tasks
from taskward.repository.tasks.chains import Last
from taskward.services.runs import run_log
from taskward.services.tasks import changes
from taskward.storage.errors import BROKEN_TRANSACTION
from taskward.storage.transaction import Transaction
from taskward.wire import Block, RunState, State

log = structlog.get_logger()

HANDOFF, TASK = "handoff", "task"
# An ending with more dependents leaves them all to a timer, since each takes 0.2 ms under the write lock.
_MOST_AT_ONCE = 2000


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
    stops = handoffs.open_ids_in_run(tx, run_id) if run_id else ()
    if stops and task.envelope.link is None:
        handoffs.note_new_chain(tx, task.envelope.chain_id)
    return task.marked(blocked_by=tuple(Block(HANDOFF, each) for each in stops)) if stops else task


def stops_awaited(task: Task) -> tuple[Block, ...]:
    return tuple(block for block in task.status.blocked_by if block.kind == HANDOFF)


def refresh(tx: Transaction, task: Task) -> None:
    if task.state is State.SUBMITTED:
        dependencies = task.unmet_dependencies
        lasts = chains.last_of(tx, {each.chain_id for each in dependencies})
        _store(tx, task, _with_blocks(tx, task, dependencies, lasts))


def preload_dependents(tx: Transaction, chain_ids: Collection[str]) -> None:
    """Reads at once what `refresh_dependents` needs for tasks of these chains."""
    chains.preload_last(tx, chain_ids)
    chains.preload_waiting(tx, chain_ids)
    by_chain = (chains.preload_waiting(tx, [chain_id]) for chain_id in chain_ids)
    waiting_ids = {task_id for ids in by_chain if len(ids) <= _MOST_AT_ONCE for task_id in ids}
    tasks.preload_light(tx, waiting_ids)
    preload_refresh(tx, [task for task in tasks.already_read(tx, waiting_ids) if task.status.stuck_since])


def refresh_dependents(tx: Transaction, task: Task) -> None:
    if not task.status.has_dependents:
        return
    chain_id = task.envelope.chain_id
    if len(waiting_ids := chains.preload_waiting(tx, [chain_id])) > _MOST_AT_ONCE:
        with tx.acting_as_server():
            late_dependents.add(tx, task.id, waiting_ids)
    elif task.state is State.COMPLETED and (together := _TOGETHER.get(tx)) is not None:
        together.add(chain_id)
    else:
        _tell(tx, task, waiting_ids)


def refresh_late_dependents(tx: Transaction, row_ids: list[str]) -> list[str]:
    for ended_id, waiting_ids in late_dependents.take(tx, row_ids).items():
        if ended := tasks.get(tx, ended_id):
            _tell(tx, ended, waiting_ids)
    return row_ids


def _tell(tx: Transaction, task: Task, dependent_ids: Collection[str]) -> None:
    chain_id, found = task.envelope.chain_id, tasks.get_many(tx, dependent_ids)
    dependents = sorted((each for each in found if each.state is State.SUBMITTED), key=lambda each: each.seq)
    if not dependents:
        return
    last = chains.last_of(tx, [chain_id]).get(chain_id)
    affected = {each.id: each for each in dependents if _may_change(each, last)}
    preload_refresh(tx, [each for each in affected.values() if each.status.stuck_since])
    in_vain = not (task.state.live or task.status.replaced_by) and task.state is not State.COMPLETED
    for waiting in dependents:
        if waiting.id in affected and not (last and _satisfies(last) and _put_off(tx, waiting, chain_id)):
            _follow(tx, waiting, {chain_id: last})
        # A dependency outside the run has failed for good. Nothing else would tell the coordinator so.
        if in_vain and (run_id := waiting.envelope.run_id) not in (None, task.envelope.run_id):
            with tx.acting_as_server():
                run_log.add_fact(tx, str(run_id), Fact.TASK_ENDED, SWEEPER, task_id=task.id)


class Completions:
    """While it is entered, completions leave their dependents to it, and it changes each of those once.

    A task that waits for 500 others would otherwise be stored 500 times by the batch that completes them.
    """

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self._chain_ids: set[str] = set()
        self._waiting: set[str] = set()

    def __enter__(self) -> "Completions":
        _TOGETHER[self._tx] = self
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        del _TOGETHER[self._tx]
        if kind is None or not issubclass(kind, BROKEN_TRANSACTION):
            self._settle()

    def add(self, chain_id: str) -> None:
        waiting = chains.preload_waiting(self._tx, [chain_id])
        # A dependent that can't be read must fail the completion now, while that can be undone.
        tasks.get_many(self._tx, waiting - self._waiting)
        self._waiting |= waiting
        self._chain_ids.add(chain_id)

    def before_changing(self, task_id: str) -> None:
        if not self._waiting:
            return
        # An expiry asks whether the run can go on, which depends on what the completions have freed.
        overdue = any(task.overdue(self._tx.now) for task in tasks.already_read(self._tx, [task_id]))
        if overdue or task_id in self._waiting:
            self._settle()

    def _settle(self) -> None:
        tx, chain_ids, waiting = self._tx, self._chain_ids, self._waiting
        self._chain_ids, self._waiting = set(), set()
        lasts = dict.fromkeys(chain_ids) | chains.last_of(tx, chain_ids) if waiting else {}
        for task in sorted(tasks.get_many(tx, waiting), key=lambda task: task.seq):
            _try_alone(tx, task, partial(_follow, waiting=task, changed=lasts))


_TOGETHER: dict[Transaction, Completions] = {}
# By task, the chains and receipts that no longer block it, though its `blockedBy` may still list them.
_PUT_OFF = WeakKeyDictionary[Transaction, dict[str, set[str]]]()


def _put_off(tx: Transaction, waiting: Task, cleared_id: str) -> bool:
    """Leaves a task until the commit if it stays blocked, and says whether it did.

    Twenty requests that each lift one block from the same thousand tasks then store those tasks once.
    """
    cleared = _PUT_OFF.get(tx, {}).get(waiting.id, set()) | {cleared_id}
    if waiting.status.stuck_since is not None or not (
        any(block.kind == HANDOFF and block.id not in cleared for block in waiting.status.blocked_by)
        or any(each.chain_id not in cleared for each in waiting.unmet_dependencies)
    ):
        return False
    _PUT_OFF.setdefault(tx, {})[waiting.id] = cleared
    tx.before_commit(_catch_up, "")
    return True


def _catch_up(tx: Transaction, _: str) -> None:
    """It reads what has been cleared again, since the request that cleared it may have been undone."""
    cleared = _PUT_OFF.pop(tx)
    found = sorted(tasks.get_many(tx, cleared), key=lambda task: task.seq)
    stopped = {task.id: task for task in found if stops_awaited(task)}
    preload_refresh(tx, list(stopped.values()))
    lasts = chains.last_of(
        tx, {each for task in found if task.id not in stopped for each in cleared[task.id]}
    )
    for task in found:
        if task.id in stopped:
            _try_alone(tx, task, partial(refresh, task=task))
        else:
            _try_alone(tx, task, partial(_follow, waiting=task, changed=lasts))


def _try_alone(tx: Transaction, task: Task, change: Callable[[Transaction], None]) -> None:
    if error := attempt(tx, change).error:
        log.error("chore_failed", chore="refresh_dependents", subject=task.id, exc_info=error)


def _follow(tx: Transaction, waiting: Task, changed: Mapping[str, Last | None]) -> None:
    """Like `refresh`, when only these chains have changed. It reads no other, unless it must."""
    behind = waiting.id in _PUT_OFF.get(tx, ())
    if behind or waiting.status.stuck_since is not None or waiting.state is not State.SUBMITTED:
        refresh(tx, waiting)
        return
    lasts = {
        each.task_id: changed[each.chain_id]
        for each in waiting.envelope.depends_on
        if each.chain_id in changed
    }
    met = {task_id for task_id, last in lasts.items() if last and _satisfies(last)}
    ended = {task_id for task_id, last in lasts.items() if not (last and last.status.state.live)} - met
    left = tuple([block for block in waiting.status.blocked_by if block.id not in met or block.kind != TASK])
    stuck = bool(ended) and any(block.id in ended and block.kind == TASK for block in left)
    _store(tx, waiting, waiting.marked(blocked_by=left, stuck_since=tx.now if stuck else None))


def _store(tx: Transaction, task: Task, judged: Task) -> None:
    # The server makes this change, since the dependent may be outside the run of whoever caused it.
    with tx.acting_as_server():
        if judged.status.blocked_by != task.status.blocked_by:
            changes.store(tx, task, judged.updated(), SWEEPER)
        elif judged.status != task.status:
            changes.mark(tx, task, SWEEPER, stuck_since=judged.status.stuck_since)


def refresh_after_stop(tx: Transaction, handoff: Handoff) -> None:
    """Frees what waited for a closed receipt: its chain's replacement, and later tasks of its run."""
    run_id, block = handoff.receipt.run_id, Block(HANDOFF, handoff.id)
    task_ids = [last.id for last in chains.last_of(tx, [handoff.chain_id]).values()]
    live = tasks.statuses(tx, tasks.live_ids(tx, run_id) if run_id else task_ids)
    blocked = tasks.get_many(tx, [task_id for task_id, status in live.items() if block in status.blocked_by])
    preload_refresh(tx, blocked)
    for task in blocked:
        if not _put_off(tx, task, handoff.id):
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
    open_in_run = handoffs.open_ids_in_run(tx, envelope.run_id) if envelope.run_id and awaited else ()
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
