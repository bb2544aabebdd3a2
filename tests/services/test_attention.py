"""Work that nobody is there to take, agents that keep failing, and stops that nobody confirmed."""

import pytest

from taskward.domain.attention import AttentionRequest
from taskward.domain.fields import PageRequest
from taskward.domain.locks import LockRequest
from taskward.services import attention, locks
from taskward.services.identity import agents
from taskward.services.runs import runs
from tests.repository.test_growth import copy_task, work_of
from tests.support.services import refused

rule = pytest.mark.rule


def items(world, **request):
    return world.run(attention.list_attention, "admin", AttentionRequest(**request))


def listed(world):
    return [(each.reason, each.agent, each.task_id or each.run_id) for each in items(world).items]


def shows_up(world, name):
    world.run(agents.me, name)


def fail(world, count, **fields):
    for _ in range(count):
        # Endings are ordered by time, and SQLite's clock counts whole milliseconds.
        world.advance(0.01)
        task = world.task_in("Failed", **fields)
    return task


def test_an_absent_agent_has_one_item_for_its_oldest_task_until_it_makes_any_request(world):
    oldest = world.send(to="worker-1", priority="low")
    world.send(to="worker-1", priority="high", queue="other")
    world.advance(110)
    world.send(to="worker-2")
    assert listed(world) == []
    world.advance(10)
    assert listed(world) == [("agent_absent", "worker-1", oldest.id)]
    shows_up(world, "worker-1")
    assert listed(world) == []


@rule
def test_a_clock_that_is_set_back_hides_no_absence(world):
    task = world.send(to="worker-1")
    shows_up(world, "worker-1")
    world.advance(-3600)
    assert listed(world) == [("agent_absent", "worker-1", task.id)]
    shows_up(world, "worker-1")
    assert listed(world) == []


@rule
@pytest.mark.parametrize("leased", [True, False])
def test_a_backlog_behind_a_busy_agent_is_not_listed_however_silent_it_is(world, leased):
    first, second = world.send(to="worker-1"), world.send(to="worker-1")
    world.send()
    world.claim("worker-1", leaseSeconds=3600) if leased else world.change("worker-1", first, "Working")
    world.advance(3000)
    assert listed(world) == []
    world.advance(600)
    assert ("agent_absent", "worker-1", second.id) in listed(world)


@rule
def test_an_answered_task_of_a_paused_run_does_not_make_its_agent_busy(world):
    run = world.start_run()
    [held] = world.claim("worker-1", taskId=world.send(runId=run.id).id, leaseSeconds=60)
    world.change("worker-1", held, "InputRequired", fence=held.fence, message="Which?")
    world.change("planner", held, "Working", message="That one.")
    world.run(runs.pause_run, "admin", run.id)
    waiting = world.send(to="worker-1")
    world.advance(300)
    assert ("agent_absent", "worker-1", waiting.id) in listed(world)


@rule
def test_a_broadcast_is_listed_if_none_who_may_claim_it_is_there(world):
    world.register("outsider")
    run = world.start_run()
    loose, in_run = world.send(), world.send(runId=run.id)
    world.advance(120)
    shows_up(world, "planner")
    assert listed(world) == [("agent_absent", None, loose.id), ("agent_absent", None, in_run.id)]
    shows_up(world, "outsider")
    assert listed(world) == [("agent_absent", None, in_run.id)]
    shows_up(world, "worker-2")
    assert listed(world) == []


@rule
def test_a_task_is_listed_if_its_idle_agent_asks_only_for_other_queues(world):
    task = world.send(to="worker-1", queue="misspelt")
    world.advance(120)
    assert world.claim("worker-1", queues=["default"]) == []
    assert listed(world) == [("not_asked_for", "worker-1", task.id)]
    # Another worker of the agent may be between two tasks of its backlog.
    world.do(world.send(to="worker-1", queue="misspelt"))
    assert listed(world) == []


@rule
def test_the_wait_counts_from_an_answer_and_from_the_end_of_a_dependency(world):
    first = world.send(to="worker-1")
    second = world.send(to="worker-2", dependsOn=[first.id])
    asked = world.change("worker-1", world.claim("worker-1")[0], "InputRequired", fence=1)
    world.advance(600)
    world.change("planner", asked, "Working")
    assert listed(world) == []
    world.advance(120)
    assert listed(world) == [("agent_absent", "worker-1", first.id)]
    world.advance(3600)
    assert listed(world) == [(None, None, first.id)]
    world.do(first)
    assert listed(world) == []
    world.advance(120)
    assert listed(world) == [("agent_absent", "worker-2", second.id)]


def test_a_run_is_listed_while_a_turn_is_due_and_its_coordinator_is_absent(world):
    run = world.start_run()
    task = world.send(to="worker-1", runId=run.id)
    world.run(runs.pause_run, "admin", run.id)
    world.advance(600)
    assert listed(world) == []
    world.run(runs.resume_run, "admin", run.id)
    assert listed(world) == []
    world.advance(120)
    assert set(listed(world)) == {
        ("agent_absent", "worker-1", task.id),
        ("coordinator_absent", "planner", run.id),
    }
    shown = world.run(runs.get_run, "admin", run.id)
    assert (shown.coordinator_status, shown.attention_reason) == ("needs_attention", "coordinator_absent")
    world.do(task)
    world.open_turn(run)
    world.advance(600)
    assert listed(world) == []


@rule
def test_the_runner_of_one_run_does_not_stand_for_that_of_another(world):
    led, forgotten = world.start_run(), world.start_run()
    world.advance(120)
    world.run(runs.get_run, "planner", led.id)
    assert listed(world) == [("coordinator_absent", "planner", forgotten.id)]
    world.run(agents.disable, "admin", "planner")
    assert [reason for reason, *_ in listed(world)] == ["coordinator_disabled"] * 2


def test_a_disabled_agents_tasks_and_locks_move_on_only_once_it_is_known_to_have_stopped(world):
    running, waiting = world.task_in("Working", maxAttempts=3), world.send(to="worker-1")
    lock = world.run(locks.acquire_lock, "worker-1", LockRequest(name="main", lease_seconds=3600))

    world.run(agents.disable, "admin", "worker-1")
    world.advance(120)
    world.run_timers()

    assert world.get(running).state == "Canceled"
    assert world.claim("worker-2") == []
    with refused("lock_held"):
        world.run(locks.acquire_lock, "worker-2", LockRequest(name="main"))
    assert {(each.kind, each.reason, each.task_id or each.lock_name) for each in items(world).items} == {
        ("receipt", None, running.id),
        ("stalled", "agent_disabled", waiting.id),
        ("stalled", "lock_abandoned", "main"),
    }
    world.resolve("admin", world.receipt_of(running), attestStopped=True)
    world.run(locks.release_lock, "admin", lock.id)
    world.hand_off("admin", waiting, to="worker-2")
    assert len(world.claim("worker-2", limit=5)) == 2
    assert (listed(world), world.run(locks.list_locks, "admin", PageRequest()).items) == ([], [])


def test_failures_in_a_row_are_one_item_until_a_success_a_retry_or_a_dismissal(world):
    for remedy in (
        lambda task: world.task_in("Completed"),
        lambda task: world.run(attention.dismiss_failures, "admin", "worker-1"),
        lambda task: world.hand_off("admin", task),
    ):
        fail(world, 2)
        assert listed(world) == []
        latest = fail(world, 2)
        assert listed(world) == [("agent_failing", "worker-1", latest.id)]
        remedy(latest)
        assert listed(world) == []


@rule
def test_automatic_retries_do_not_hide_failures_and_the_backlog_adds_no_second_item(world):
    latest = fail(world, 3, to="worker-1", maxAttempts=5)
    world.advance(10)
    world.run_timers()
    world.advance(600)
    assert listed(world) == [("agent_failing", "worker-1", latest.id)]


def test_unconfirmed_cancels_are_listed_one_at_a_time_until_confirmed_or_decided(world):
    first, second = (world.hand_off("planner", world.task_in("Working"), "cancel") for _ in range(2))
    assert listed(world) == []
    world.advance(10)
    world.run_timers()
    assert listed(world) == [("stop_unconfirmed", "worker-1", first.task_id)]
    world.report("worker-1", first)
    assert listed(world) == [("stop_unconfirmed", "worker-1", second.task_id)]
    world.resolve("admin", second, "keep_stopped")
    assert listed(world) == []


@rule
def test_pages_mix_stored_and_worked_out_items_by_age(world):
    ids = []
    for name in ("worker-1", "worker-2"):
        world.advance(1)
        ids.append(world.send(to=name).id)
        world.advance(1)
        task = world.change("planner", world.send("admin", to="planner"), "Working")
        ids.append(world.change("planner", task, "InputRequired").id)
    world.advance(120)
    cursor = None
    for expected in ids:
        page = items(world, limit=1, cursor=cursor)
        assert [each.task_id for each in page.items] == [expected]
        cursor = page.next_cursor
    assert cursor is None


def test_the_list_does_not_grow_with_a_backlog_or_with_ended_tasks(world):
    samples = [world.task_in("Completed"), fail(world, 3), world.send(to="worker-2"), world.send()]
    world.advance(120)

    def cost(first, count):
        for number, task in enumerate(samples):
            copy_task(world, task, first + number * count, count)
        with world.statements() as statements:
            assert len(listed(world)) == 3
        return work_of(world, statements)

    small = cost(1000, 300)
    assert cost(10_000, 3000) <= 2 * small
