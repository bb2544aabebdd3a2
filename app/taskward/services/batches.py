"""Many sends or changes as one write. Each item is a call of the single service, with all its rules."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from taskward import wire
from taskward.domain.authority import Action
from taskward.domain.identity import Caller
from taskward.domain.limits import REPLY_BYTES
from taskward.domain.refusals import Refusal
from taskward.repository.transaction import Transaction
from taskward.services import problems
from taskward.services.group_commit import attempt, preload
from taskward.services.service import Call, writes
from taskward.wire import Code

# An item that could not be read is its refusal.
Item = Call[wire.Task] | Refusal

_FULL = f"The results before this one weigh over {REPLY_BYTES} bytes, so it was not tried. Send it again."


@writes(Action.SEND_TASK)
def send_tasks(tx: Transaction, caller: Caller, items: Sequence[Item]) -> wire.Results:
    return wire.Results(list(_run(tx, items, 201)))


def _replay_changes(
    tx: Transaction, caller: Caller, first: wire.Results, items: Sequence[Item]
) -> wire.Results:
    """A claim among them is answered again only while it holds."""
    preload(tx, items)
    return wire.Results(
        [
            _result(tx, partial(item.repeat, first=result.task), result.status, result.replayed)
            if result.task is not None and isinstance(item, Call)
            else result
            for item, result in zip(items, first.results, strict=True)
        ]
    )


@writes(Action.CHANGE_TASK, replay=_replay_changes)
def change_tasks(tx: Transaction, caller: Caller, items: Sequence[Item]) -> wire.Results:
    return wire.Results(list(_run(tx, items, 200)))


def _run(tx: Transaction, items: Sequence[Item], status: int) -> Iterator[wire.Result]:
    preload(tx, items)
    weight = 0
    with tx.acting_as(None):
        for item in items:
            if weight > REPLY_BYTES:
                yield _refused(Refusal(Code.TOO_LARGE, _FULL))
            elif isinstance(item, Refusal):
                yield _refused(item)
            else:
                result = _result(tx, item, status)
                if item.replayed and result.task is not None:
                    result = wire.Result(status, result.task, replayed=True)
                weight += len(msgspec.json.encode(result))
                yield result


def _result(
    tx: Transaction, job: Callable[[Transaction], wire.Task], status: int, replayed: bool = False
) -> wire.Result:
    task, error = attempt(tx, job)
    if error is None:
        return wire.Result(status, task, replayed=replayed)
    return _refused(error if isinstance(error, Refusal) else problems.failure(error))


def _refused(refusal: Refusal) -> wire.Result:
    return wire.Result(refusal.code.status, problem=problems.problem(refusal))
