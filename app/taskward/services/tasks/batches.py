"""Many sends or changes as one write. Each item is a call of the single service, with all its rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from taskward import wire
from taskward.calls import problems
from taskward.calls.group_commit import attempt, prefetch
from taskward.calls.service import Call, writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.limits import REPLY_BYTES
from taskward.domain.refusals import Refusal
from taskward.repository.tasks import tables as task_tables
from taskward.repository.tasks import tasks as task_store
from taskward.services import access
from taskward.services.tasks import blocks
from taskward.storage.row_cache import RowCache
from taskward.storage.transaction import Transaction
from taskward.wire import Code

# An item that could not be parsed is represented by its refusal.
Item = Call[wire.Task] | Refusal

# How many items are read ahead at a time, once the caches have been emptied.
_READ_AGAIN = 250
# How far the running batch is read ahead. It is lost with the caches, as when an item is undone.
_READ_THROUGH = RowCache[None, int](task_tables.tasks)
# Each takes about 25 microseconds under the write lock.
_MOST_DEPENDENCIES = 10_000
_TOO_MANY = (
    f"A batch takes {_MOST_DEPENDENCIES} ids in `dependsOn`, so this item was not tried. Send it again."
)
_FULL = f"The results before this one take over {REPLY_BYTES} bytes, so it was not tried. Send it again."


@writes(Action.SEND_TASK)
def send_tasks(tx: Transaction, caller: Caller, items: Sequence[Item]) -> wire.Results:
    cited = accumulate(len(item.args[0].depends_on) if isinstance(item, Call) else 0 for item in items)
    tried = items[: sum(count <= _MOST_DEPENDENCIES for count in cited)]
    left = [_refused(Refusal(Code.TOO_LARGE, _TOO_MANY)) for _ in items[len(tried) :]]
    return wire.Results([*_run(tx, tried, 201, before=lambda item: None), *left])


def _replay_changes(
    tx: Transaction, caller: Caller, first: wire.Results, items: Sequence[Item]
) -> wire.Results:
    """Replays a batch. An item that claimed a task succeeds again only if the claim still holds."""
    prefetch(tx, items)
    results, weight = [], 0
    for item, result in zip(items, first.results, strict=True):
        if result.task is not None and isinstance(item, Call):
            result = _result(tx, partial(item.repeat, first=result.task), result.status, result.replayed)
            # A refusal includes the current task, which may be far larger than the stored reply was.
            if result.problem is not None and weight > REPLY_BYTES:
                result = replace(result, problem=replace(result.problem, task=None))
        weight += len(msgspec.json.encode(result))
        results.append(result)
    return wire.Results(results)


def _named_tasks(caller: Caller, items: Sequence[Item]) -> list[str]:
    return [item.args[0] for item in items if isinstance(item, Call)]


# The tasks are read before the group begins, since a later query would wait for rows on their way.
@writes(Action.CHANGE_TASK, prefetch={task_store.preload_light: _named_tasks}, replay=_replay_changes)
def change_tasks(tx: Transaction, caller: Caller, items: Sequence[Item]) -> wire.Results:
    with blocks.Completions(tx) as completions:
        return wire.Results(
            list(_run(tx, items, 200, lambda item: completions.before_changing(item.args[0])))
        )


def _run(
    tx: Transaction, items: Sequence[Item], status: int, before: Callable[[Call[wire.Task]], None]
) -> Iterator[wire.Result]:
    prefetch(tx, items)
    _READ_THROUGH.entries(tx)[None] = len(items)
    weight, has_grants = 0, False
    with tx.acting_as_server():
        for place, item in enumerate(items):
            if weight > REPLY_BYTES:
                yield _refused(Refusal(Code.TOO_LARGE, _FULL))
                continue
            if isinstance(item, Refusal):
                yield _refused(item)
                continue
            if tx.cached_bytes > REPLY_BYTES:
                tx.empty_caches()
            if place >= _READ_THROUGH.entries(tx).get(None, 0):
                prefetch(tx, items[place : place + _READ_AGAIN])
                _READ_THROUGH.entries(tx)[None] = place + _READ_AGAIN
            before(item)
            result = _result(tx, item, status)
            if item.replayed and result.task is not None:
                result = wire.Result(status, result.task, replayed=True)
            elif result.status == Code.NOT_FOUND.status and not has_grants:
                has_grants = True
                _preload_grants(tx, items[place + 1 :])
            weight += len(msgspec.json.encode(result))
            yield result


def _preload_grants(tx: Transaction, items: Sequence[Item]) -> None:
    """Each change of a task that its caller can't see would ask whether the caller may read it."""
    named = ((item.caller, item.args[0]) for item in items if isinstance(item, Call))
    access.preload_grants(tx, [(caller, each) for caller, each in named if isinstance(each, str)])


def _result(
    tx: Transaction, job: Callable[[Transaction], wire.Task], status: int, replayed: bool = False
) -> wire.Result:
    # Items may read large tasks that their results don't include, so the caches are bounded separately.
    if tx.cached_bytes > REPLY_BYTES:
        tx.empty_caches()
    task, error = attempt(tx, job)
    if error is None:
        return wire.Result(status, task, replayed=replayed)
    refusal = error if isinstance(error, Refusal) else problems.failure(error)
    # The traceback refers to the task in a cycle, which would keep it in memory until a collection.
    error.__traceback__ = None
    return _refused(refusal)


def _refused(refusal: Refusal) -> wire.Result:
    return wire.Result(refusal.code.status, problem=problems.problem(refusal))
