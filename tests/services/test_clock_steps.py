"""Every kind of wait through a step of the clock. `tests/server/test_clock_steps.py` has real steps."""

from collections import Counter
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from taskward.calls import authorization
from taskward.domain.attention import AttentionRequest
from taskward.domain.fields import PageRequest
from taskward.domain.identity.caller import TaskGrant
from taskward.domain.locks import LockRequest
from taskward.domain.outbox import OutboxTarget
from taskward.engine.timers import Schedule, TimerThread
from taskward.repository.outbox.outbox import Targets
from taskward.services import attention, locks
from taskward.services.outbox import Channel
from taskward.storage import transaction
from tests.support.services import World

pytestmark = pytest.mark.rule
PAGERS = Channel(Targets("stepped", OutboxTarget), lambda tx, target, event_id: "news")


@pytest.fixture
def step(world, monkeypatch):
    """Steps the database's clock for every `World` of the test."""
    real, ahead = transaction.Reading, []
    monkeypatch.setattr(transaction, "Reading", lambda clock, *rest: real(clock + sum(ahead), *rest))
    return lambda seconds: ahead.append(seconds * 1_000_000)


def past_its_grace(world):
    timers = TimerThread(world.database, Schedule())
    timers.tick()
    world.advance(11)
    return timers


def now_of(world):
    with world.database.read() as tx:
        return tx.now


def leased(world, **fields):
    return world.claim("worker-1", taskId=world.send(**fields).id, leaseSeconds=60)[0]


def seconds_left(world, task):
    return (world.get(task).lease.expires_at - now_of(world)).total_seconds()


@pytest.mark.parametrize("seconds", [7200, -7200, -20])
def test_each_wait_keeps_the_time_that_it_had_left(world, step, seconds):
    timers, retry = past_its_grace(world), world.send(maxAttempts=9)
    for _ in range(6):
        world.advance(30)
        timers.tick()
        [held] = world.claim("worker-2", taskId=retry.id)
        retry = world.get(world.change("worker-2", held, "Failed", fence=held.fence).replaced_by)
    task = leased(world)
    world.run(locks.acquire_lock, "worker-1", LockRequest(name="deploy"))
    _, turn_token = world.open_turn(world.start_run())
    task_token = replace(world.callers["worker-1"], grant=TaskGrant(task.id, task.fence))
    world.advance(25)
    world.hand_off("planner", stopping := leased(world), "cancel")
    with world.database.write() as tx:
        PAGERS.targets.insert(tx, OutboxTarget(id="one", owner="admin", host="pagers"))
        PAGERS.targets.enqueue(tx, PAGERS.targets.get(tx, "one"), 1)
        assert PAGERS.take_due(tx, Counter())

    def waiting():
        with world.database.read() as tx:
            waits = {
                "delay": world.get(retry).not_before > tx.now,
                "receipt": world.receipt_of(stopping).state == "requested",
                "push": PAGERS.seconds_until_due(tx, Counter()) > 0,
                "lease": world.get(task).state == "Working",
                "task token": authorization.grant_holds(tx, task_token, None),
                "lock": bool(world.run(locks.list_locks, "admin", PageRequest()).items),
                "turn": authorization.grant_holds(tx, turn_token, None),
            }
        return [name for name, waits in waits.items() if waits]

    everything = waiting()
    step(seconds)
    assert waiting() == everything, "before any write has followed the step"
    left = []
    for later in (0, 15, 10, 11, 3600):
        world.advance(later)
        timers.tick()
        left.append(waiting())

    assert len(everything) == 7
    assert left == [everything, everything[2:], everything[3:], ["turn"], []]
    assert world.claim("worker-2", taskId=retry.id)


def test_a_write_follows_a_step_before_the_timers_notice_and_no_replica_follows_it_again(world, step):
    past_its_grace(world)
    task, before = leased(world), now_of(world)
    world.advance(40)
    with World(world.url) as replica:
        its_timers = TimerThread(replica.database, Schedule())
        step(90)
        world.send()
        its_timers.tick()

    assert (now_of(world) - before).total_seconds() == pytest.approx(130, abs=5)
    assert seconds_left(world, task) == pytest.approx(20, abs=5)


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_lease_from_a_replica_that_started_after_the_step_is_not_moved_with_the_others(
    world, step, seconds
):
    timers, old = past_its_grace(world), leased(world)
    step(seconds)
    with World(world.url) as newcomer:
        newcomer.callers = world.callers
        new = leased(newcomer)
    timers.tick()

    assert [seconds_left(world, task) for task in (old, new)] == pytest.approx([60, 60], abs=5)


def test_a_step_in_the_grace_after_an_outage_does_not_end_it(world, step):
    timers, task = past_its_grace(world), leased(world)
    world.advance(61)
    world.database.outages += 1
    timers.tick()
    step(90)
    states = []
    for later in (0, 0, 11):
        world.advance(later)
        timers.tick()
        states.append(world.get(task).state)

    assert states == ["Working", "Working", "Failed"]


def test_a_server_that_starts_after_the_clock_was_set_back_cuts_each_lease_to_its_length(world, step):
    task = leased(world)
    step(-3600)
    with World(world.url) as restarted:
        timers = TimerThread(restarted.database, Schedule())
        with restarted.database.read() as tx:
            timers.started(tx.ledger)
        timers.tick()

        assert 50 < seconds_left(restarted, task) <= 60


def test_a_damaged_row_stops_neither_writes_nor_other_leases_from_following(world, step):
    timers, bad, good = past_its_grace(world), leased(world), leased(world)
    world.sql("UPDATE tasks SET envelope = 'not json' WHERE id = :id", id=bad.id)
    step(90)
    with capture_logs() as logged:
        timers.tick()

    assert [line["subject"] for line in logged if line["event"] == "chore_failed"][:1] == [bad.id]
    assert seconds_left(world, good) == pytest.approx(60, abs=5)
    assert world.send().state == "Submitted"


def test_what_needs_a_person_stays_listed_when_the_clock_is_set_back(world, step):
    timers, asking = past_its_grace(world), leased(world)
    world.change("worker-1", asking, "InputRequired", fence=asking.fence, message="May I?", needsHuman=True)
    world.hand_off("planner", leased(world))
    world.advance(11)
    timers.tick()
    step(-3600)
    timers.tick()

    listed = world.run(attention.list_attention, "admin", AttentionRequest()).items
    assert [item.kind for item in listed] == ["question", "receipt"]
