import pytest

from taskward.domain.tasks.requests import TaskChange
from taskward.services.tasks import tasks
from tests.support.crowds import together, working


@pytest.mark.only("postgresql")
def test_a_long_result_is_stored_beside_short_ones_without_passing_through_json(world):
    held, outputs = working(world, 3), ["short", "100% of a line? \0\n" * 300_000, {"also": "short"}]
    changes = [TaskChange.parse({"state": "Completed", "output": each}) for each in outputs]

    with world.statements() as statements:
        together(
            world,
            [
                (tasks.change_task, "worker-1", task.id, each)
                for task, each in zip(held, changes, strict=True)
            ],
        )

    assert [world.get(task).output for task in held] == outputs
    sent = [
        (name, text) for sql, values in statements if "UPDATE tasks" in sql for name, text in values.items()
    ]
    assert [name for name, text in sent if len(text) > 10_000] == ["work"]
