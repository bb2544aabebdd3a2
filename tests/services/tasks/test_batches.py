"""What a batch reads, answers and stores is bounded, however heavy its tasks are."""

import tracemalloc

import pytest

from taskward.calls.group_commit import commit_together
from taskward.calls.service import Idempotency
from taskward.domain.tasks.requests import NewTask, TaskChange
from taskward.services.tasks import batches, tasks

pytestmark = pytest.mark.only("sqlite")

HEAVY = "x" * 100_000


@pytest.fixture(autouse=True)
def _three_heavy_tasks_fill_a_reply(monkeypatch):
    monkeypatch.setattr(batches, "REPLY_BYTES", 250_000)
    monkeypatch.setattr("taskward.repository.tasks.tasks.GROUP_BYTES", 125_000)


def keyed(call, key):
    call.idempotency = Idempotency(key, "the same")
    return call


def change(world, who, task, state):
    return world.call(tasks.change_task, who, task.id, TaskChange.parse({"state": state}))


def results(world, call):
    [(reply, error)] = commit_together(world.database, [call])
    assert error is None
    return reply.results


def test_items_past_the_weight_limit_are_not_tried(world):
    sent = [world.send(body=HEAVY) for _ in range(5)]
    items = [change(world, "planner", task, "Canceled") for task in sent]
    answered = world.run(batches.change_tasks, "planner", items).results
    assert [result.status for result in answered] == [200, 200, 200, 413, 413]
    assert [world.get(task).state for task in sent] == ["Canceled"] * 3 + ["Submitted"] * 2


def test_a_replay_refuses_every_lost_claim_but_shows_only_so_many_tasks(world):
    sent = [world.send() for _ in range(5)]
    items = [change(world, "worker-1", task, "Working") for task in sent]
    call = keyed(world.call(batches.change_tasks, "worker-1", items), "claims")
    results(world, call)
    for task in sent:
        world.change("worker-1", task, "Completed", output=HEAVY)
    told = [(result.problem.code, result.problem.task is not None) for result in results(world, call)]
    assert told == [("fenced", True)] * 3 + [("fenced", False)] * 2


@pytest.mark.parametrize("who", ["planner", "worker-2"], ids=["replayed", "refused"])
def test_heavy_tasks_and_replies_are_not_all_in_memory_at_once(world, who):
    sent = [world.send(to="worker-1", body=HEAVY) for _ in range(40)]

    def cancels(who):
        return [keyed(change(world, who, task, "Canceled"), task.id) for task in sent]

    commit_together(world.database, cancels("planner"))
    tracemalloc.start()
    try:
        answered = world.run(batches.change_tasks, who, cancels(who)).results
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert answered[0].status == (200 if who == "planner" else 404)
    assert peak < 20 * len(HEAVY)


def test_a_long_reply_is_stored_packed_and_replayed_exactly(world):
    new = NewTask.parse({"to": "*", "body": "caf\u00e9 \0 \U0001f600" * 100})
    items = [world.call(tasks.send_task, "planner", new) for _ in range(20)]
    call = keyed(world.call(batches.send_tasks, "planner", items), "sends")
    assert results(world, call) == results(world, call)
    [(stored,)] = world.sql("SELECT reply FROM replies")
    assert len(stored) < 20 * len(new.body) / 2
