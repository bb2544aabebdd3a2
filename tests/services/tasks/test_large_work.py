"""Results of megabytes, and endings with thousands of dependents, take the write lock only briefly."""

import pytest

from taskward.calls.group_commit import commit_together
from taskward.domain.refusals import invalid
from taskward.domain.tasks.requests import TaskChange
from taskward.repository.tasks import artifact_blocks, progress
from taskward.services.operations import repair
from taskward.services.tasks import blocks, tasks
from taskward.storage import write_buffer
from tests.support.crowds import send_all


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(artifact_blocks, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(blocks, "_MOST_AT_ONCE", 3)


def log(number, size):
    return {"name": f"log-{number}", "mediaType": "text/plain", "text": f"🚀\x00{number}" + "x" * size}


def with_logs(world, sizes):
    task = world.task_in("Working")
    for number, size in enumerate(sizes):
        task = world.change("worker-1", task, artifacts=[log(number, size)])
    return task


def count(world, table):
    return world.sql(f"SELECT count(*) FROM {table}")[0][0]


@pytest.mark.parametrize("sizes", [[2000], [10, 600, 600, 10], [2000, 2000, 10, 10, 2000, 10]])
def test_a_large_result_reads_back_whole_and_a_change_writes_none_of_its_blocks(world, sizes):
    task = with_logs(world, sizes)
    assert [each.text for each in world.get(task).artifacts] == [
        log(*each)["text"] for each in enumerate(sizes)
    ]

    with world.statements() as statements:
        done = world.change("worker-1", task, "Completed", output="done")

    assert "x" * 600 not in str(statements)
    assert (world.get(task), done.artifacts) == (done, task.artifacts)


def test_changes_of_a_large_result_share_a_commit_with_one_that_is_undone(world):
    task = with_logs(world, [2000])
    first, undone, last = (
        world.call(tasks.change_task, "worker-1", task.id, TaskChange.parse({"artifacts": [log(n, 2000)]}))
        for n in (1, 2, 3)
    )

    def refused(tx):
        undone(tx)
        raise invalid("It went wrong afterwards.")

    commit_together(world.database, [first, refused, last])

    assert [each.name for each in world.get(task).artifacts] == ["log-0", "log-1", "log-3"]


def test_a_large_result_that_was_stored_in_its_row_moves_at_the_next_change(world, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(artifact_blocks, "_BLOCK_BYTES", 10**9)
        task = with_logs(world, [2000, 2000])

    world.change("worker-1", task, message="Going on")

    assert (count(world, "artifact_blocks"), world.get(task).artifacts) == (1, task.artifacts)


def test_blocks_go_with_their_task_whether_it_is_old_or_has_lost_its_row(world):
    old, lost = with_logs(world, [2000]), with_logs(world, [2000])
    world.change("worker-1", old, "Completed", output="done")
    world.sql("DELETE FROM tasks WHERE id = :id", id=lost.id)

    with world.database.write() as tx:
        repair.replay(tx, lost.id)
    assert count(world, "artifact_blocks") == 1

    world.advance(1)
    world.run_timers("delete_task")
    assert count(world, "artifact_blocks") == 0


def test_a_timer_frees_the_dependents_of_an_ending_that_has_too_many(world):
    wide, other = world.task_in("Working"), world.task_in("Working")
    *waiting, join = send_all(world, [{"dependsOn": [wide.id]}] * 4 + [{"dependsOn": [wide.id, other.id]}])

    world.change("worker-1", wide, "Completed", output="done")
    world.change("worker-1", other, "Completed", output="done")
    assert [block.id for block in world.get(join).blocked_by] == [wide.id]

    world.run_timers("refresh_dependents")
    assert {task.id for task in world.claim("worker-1", limit=10)} == {task.id for task in [*waiting, join]}
    assert count(world, "late_dependents") == 0


def test_the_timer_frees_nothing_after_a_failure_and_follows_the_retry(world):
    wide = world.task_in("Working")
    waiting = send_all(world, [{"dependsOn": [wide.id]}] * 4)

    world.change("worker-1", wide, "Failed", message="No luck")
    world.run_timers("refresh_dependents")
    assert world.sql("SELECT count(*) FROM tasks WHERE attention = 'dependency'") == [(4,)]

    world.hand_off("planner", wide)
    (retry,) = world.claim("worker-1", limit=10)
    world.change("worker-1", retry, "Completed", output="done", fence=retry.fence)
    world.run_timers("refresh_dependents")
    assert len(world.claim("worker-1", limit=10)) == len(waiting)


def test_a_run_is_not_idle_while_the_timer_has_yet_to_free_its_tasks(world):
    run = world.start_run()
    wide = world.task_in("Working", runId=run.id)
    send_all(world, [{"runId": run.id, "dependsOn": [wide.id]}] * 4)

    world.change("worker-1", wide, "Completed", output="done")

    with world.database.read() as tx:
        assert progress.work_goes_on(tx, run.id)


def test_a_long_request_whose_rows_went_ahead_is_still_undone_whole(world, monkeypatch):
    monkeypatch.setattr(write_buffer, "_LONG_REQUEST_ROWS", 2)
    awaited, other = world.task_in("Working"), world.task_in("Working")
    waiting = send_all(world, [{"dependsOn": [awaited.id]}] * 3)
    done = TaskChange.parse({"state": "Completed", "output": "done"})

    def refused(tx):
        world.call(tasks.change_task, "worker-1", awaited.id, done)(tx)
        raise invalid("It went wrong afterwards.")

    commit_together(world.database, [world.call(tasks.change_task, "worker-1", other.id, done), refused])

    assert [world.get(task).state for task in (other, awaited)] == ["Completed", "Working"]
    assert [world.get(task) for task in waiting] == waiting
