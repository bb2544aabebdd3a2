from msgspec.structs import replace

from taskward.calls.group_commit import commit_together
from taskward.domain.tasks.requests import TaskChange
from taskward.repository.tasks import tasks as task_store
from taskward.services.tasks import tasks
from taskward.storage.errors import SwapLost
from tests.support.crowds import together, working

LONG = "100% of a line? \0\n" * 120_000


def test_a_long_text_is_stored_beside_short_ones_without_passing_through_json(world):
    held = [*working(world, 2), world.task_in("Working", body=LONG)]
    outputs = ["short", LONG, {"also": "short"}]
    changes = [TaskChange.parse({"state": "Completed", "output": each}) for each in outputs]
    calls = [(tasks.change_task, "worker-1", task.id, each) for task, each in zip(held, changes, strict=True)]

    with world.statements() as statements:
        together(world, calls)

    assert [world.get(task).output for task in held] == outputs
    assert world.get(held[-1]).body == LONG
    assert [
        len(str(values)) < 20_000 for sql, values in statements if "UPDATE tasks" in sql and "row_set" in sql
    ] == [True]


def test_a_row_that_goes_alone_is_compared_before_it_is_swapped(world):
    [held] = working(world, 1)

    def outdated(tx):
        task = task_store.get(tx, held.id)
        task_store.swap(tx, replace(task, version=1), replace(task, work=replace(task.work, output=LONG)))

    [(_, error)] = commit_together(world.database, [outdated])

    assert isinstance(error, SwapLost)
    assert world.get(held).output is None
