"""The write lock is held for every round trip, so their number must not grow with the number of tasks."""

import pytest

from taskward.calls.group_commit import commit_together
from taskward.domain.tasks.requests import NewTask, TaskChange
from taskward.repository.tasks import chains
from taskward.repository.tasks import tasks as task_store
from taskward.services.runs import certificates, runs
from taskward.services.tasks import batches, blocks, tasks
from taskward.storage import write_buffer
from taskward.storage.errors import SwapLost


def send_all(world, each_fields, who="planner"):
    requests = [NewTask.parse({"to": "*", "subject": "work", **fields}) for fields in each_fields]
    return succeed(
        world, batches.send_tasks, who, [world.call(tasks.send_task, who, each) for each in requests]
    )


def change_all(world, who, sent, state):
    request = TaskChange.parse({"state": state} | ({"output": "done"} if state == "Completed" else {}))
    items = [world.call(tasks.change_task, who, task.id, request) for task in sent]
    return succeed(world, batches.change_tasks, who, items)


def succeed(world, service, who, items):
    results = world.run(service, who, items).results
    assert [each.problem for each in results if each.problem] == []
    return [each.task for each in results]


def one_after_each(world, earlier, **fields):
    return send_all(world, [{"dependsOn": [task.id], **fields} for task in earlier])


def busy_run(world, count):
    """Tasks that are Working, each with a dependency that is met and a dependent that waits."""
    run = world.start_run()
    done = send_all(world, [{"runId": run.id}] * count)
    change_all(world, "worker-1", done, "Working")
    change_all(world, "worker-1", done, "Completed")
    working = change_all(world, "worker-1", one_after_each(world, done, runId=run.id), "Working")
    return run, working, one_after_each(world, working, runId=run.id)


def complete_a_task_with_dependents(world, count):
    awaited, others = world.task_in("Working"), send_all(world, [{}] * count)
    waiting = send_all(world, [{"dependsOn": [awaited.id, other.id]} for other in others])
    yield
    world.change("worker-1", awaited, "Completed")
    yield
    assert [block.id for block in world.get(waiting[-1]).blocked_by] == [others[-1].id]


def send_a_batch_with_dependencies(world, count):
    earlier = send_all(world, [{}] * count)
    yield
    later = one_after_each(world, earlier)
    yield
    world.do(earlier[-1])
    assert later[-1].blocked_by
    assert not world.get(later[-1]).blocked_by


def send_a_batch_in_a_run(world, count):
    run = world.start_run()
    yield
    send_all(world, [{"runId": run.id}] * count)
    yield
    assert len(world.open_turn(run)[0].observation.tasks) > 0


def complete_a_batch_in_a_run(world, count):
    _, working, waiting = busy_run(world, count)
    yield
    change_all(world, "worker-1", working, "Completed")
    yield
    assert not world.get(waiting[-1]).blocked_by


def cancel_a_batch_in_a_run(world, count):
    _, working, _ = busy_run(world, count)
    yield
    change_all(world, "planner", working, "Canceled")
    yield
    assert world.receipt_of(working[-1]).open


def stop_a_run(world, count):
    run, working, _ = busy_run(world, count)
    yield
    world.run(runs.stop_run, "admin", run.id)
    yield
    receipt = world.receipt_of(working[-1])
    assert [block.id for block in world.get(receipt.replacement_task_id).blocked_by] == [receipt.id]


def archive_a_run(world, count):
    run, working, waiting = busy_run(world, count)
    yield
    world.run(certificates.archive_run, "admin", run.id)
    yield
    assert world.receipt_of(working[-1]).open
    assert world.get(waiting[-1]).state == "Canceled"


def confirm_a_stop_that_many_wait_for(world, count):
    run = world.start_run()
    stopped = world.task_in("Working", runId=run.id)
    world.change("planner", stopped, "Canceled")
    waiting, receipt = send_all(world, [{"runId": run.id}] * count), world.receipt_of(stopped)
    yield
    world.report("worker-1", receipt)
    yield
    assert waiting[-1].blocked_by
    assert not world.get(waiting[-1]).blocked_by


def depend_on_what_others_have_claimed(world, count):
    claimed = change_all(world, "worker-1", send_all(world, [{}] * count), "Working")
    yield
    sent = send_all(world, [{"dependsOn": [task.id]} for task in claimed], "worker-2")
    yield
    assert sent[-1].blocked_by


def claim_replacements(world, count):
    queue = f"queue-{count}"
    first = send_all(world, [{"queue": queue, "maxAttempts": 2}] * count)
    change_all(world, "worker-1", change_all(world, "worker-1", first, "Working"), "Failed")
    world.advance(3600)
    world.run_timers()
    yield
    claimed = world.claim("worker-2", queues=[queue], limit=count)
    yield
    assert [task.attempt for task in claimed] == [2] * count


def fail_a_batch_that_is_retried(world, count):
    first = send_all(world, [{"maxAttempts": 2}] * count)
    change_all(world, "worker-1", first, "Working")
    yield
    failed = change_all(world, "worker-1", first, "Failed")
    yield
    assert all(task.replaced_by for task in failed)


@pytest.mark.parametrize(
    "case",
    [
        complete_a_task_with_dependents,
        send_a_batch_with_dependencies,
        send_a_batch_in_a_run,
        complete_a_batch_in_a_run,
        cancel_a_batch_in_a_run,
        depend_on_what_others_have_claimed,
        claim_replacements,
        fail_a_batch_that_is_retried,
        stop_a_run,
        archive_a_run,
        confirm_a_stop_that_many_wait_for,
    ],
)
def test_round_trips_do_not_grow_with_the_number_of_tasks(world, monkeypatch, case):
    """A case prepares, acts and checks, with a `yield` between them."""
    # Rows that are sent ahead travel while Python works, so they add nothing to the hold.
    monkeypatch.setattr(write_buffer, "_SEND_AHEAD_ROWS", 10**9)

    def round_trips(count):
        steps = case(world, count)
        next(steps)
        with world.statements() as statements:
            next(steps)
        next(steps, None)
        return sum(sql != "DISCARD PLANS" for sql, _ in statements)

    few, many = round_trips(10), round_trips(120)
    assert many <= few


@pytest.mark.rule
@pytest.mark.parametrize("service", [certificates.archive_run, runs.stop_run], ids=["archive", "stop"])
def test_ending_many_dependencies_judges_their_dependent_at_most_once(world, monkeypatch, service):
    run = world.start_run()
    awaited = change_all(world, "worker-1", send_all(world, [{"runId": run.id}] * 50), "Working")
    send_all(world, [{"runId": run.id, "dependsOn": [task.id for task in awaited]}] * 2)
    judged, refresh = [], blocks.refresh
    monkeypatch.setattr(blocks, "refresh", lambda tx, task: (judged.append(task.id), refresh(tx, task)))

    world.run(service, "admin", run.id)

    assert world.get(awaited[-1]).state == "Canceled"
    assert len(judged) <= 2


def test_grants_that_were_read_ahead_agree_with_single_ones_and_follow_a_claim(world):
    first = world.task_in("Working")
    receipt = world.hand_off("planner", first, to="*")
    world.report("worker-1", receipt)
    result, unrelated = world.task_in("Completed"), world.task_in("Completed")
    world.change("worker-2", world.send(dependsOn=[result.id]), "Working")
    ids = [first.id, receipt.replacement_task_id, result.id, unrelated.id]

    def grants(tx):
        return [chains.grants_reading(tx, "worker-2", task) for task in task_store.get_many(tx, ids)]

    with world.database.write() as tx:
        chains.preload_grants(tx, "worker-2", ids)
        assert grants(tx) == [False, False, True, False]
        tasks.change_task(tx, world.callers["worker-2"], ids[1], TaskChange.parse({"state": "Working"}))
        assert grants(tx) == [True, False, True, False]
        chains.preload_grants(tx, "worker-2", ids)
        assert grants(tx) == [True, False, True, False]


def test_an_update_from_an_outdated_copy_is_not_merged_into_the_one_before(world):
    sent = world.send()

    def swap_twice(tx):
        task = task_store.get(tx, sent.id)
        for _ in range(2):
            task_store.swap(tx, task, task.updated())

    [(_, error)] = commit_together(world.database, [swap_twice])

    assert isinstance(error, SwapLost)
    assert world.get(sent).version == sent.version
