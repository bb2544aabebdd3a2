import hashlib
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from structlog.testing import capture_logs

from taskward.calls.group_commit import commit_together
from taskward.calls.service import Idempotency
from taskward.domain.files import Upload
from taskward.domain.locks import LockRequest
from taskward.domain.messages import NewMessage
from taskward.domain.tasks.conversations import NewTarget
from taskward.domain.tasks.queues import QueueDefaults, QueueName
from taskward.domain.tasks.requests import NewTask, TaskPageRequest, TokenRequest
from taskward.engine.sweeper import Sweeper
from taskward.engine.timers import Schedule, TimerThread
from taskward.services import files, locks, maintenance, messages
from taskward.services.operations.repair import repair
from taskward.services.tasks import claims, conversations, queues, tasks
from taskward.storage import due
from tests.support.services import World, refused

DAY = 24 * 3600


def test_a_sweep_expires_the_three_live_states_keeps_the_assignee_and_spares_the_rest(world):
    live = [world.task_in(state, ttlSeconds=60) for state in ("Submitted", "Working", "InputRequired")]
    spared = [
        world.task_in(state, ttlSeconds=60) for state in ("Completed", "Failed", "Rejected", "Canceled")
    ]
    spared += [world.task_in("Working"), world.task_in("Working", ttlSeconds=600)]
    world.advance(61)

    assert Sweeper(world.database).finish(maintenance.expire) == 3

    for before in live:
        after, last = world.get(before), world.history(before)[-1]
        assert (after.state, after.assignee, after.reason) == ("Expired", before.assignee, "expired")
        assert after.last_modified_at > (before.last_modified_at or before.sent_at)
        assert (last.actor, last.previous_state) == ("system:sweeper", before.state)
    assert [world.get(task) for task in spared] == spared


def test_a_pass_logs_its_count_and_an_empty_one_is_silent_and_takes_no_lock(world):
    world.send(ttlSeconds=0)
    with capture_logs() as first:
        TimerThread(world.database, Schedule()).tick()
    with capture_logs() as second, world.statements() as statements:
        TimerThread(world.database, Schedule()).tick()

    assert [(line["event"], line["expire"]) for line in first] == [("swept", 1)]
    assert second == []
    assert not any("IMMEDIATE" in sql or "advisory" in sql for sql, _ in statements)


def test_a_task_that_completes_between_the_sweepers_read_and_its_write_stays_completed(world):
    task = world.task_in("Working", ttlSeconds=60)
    world.advance(61)

    def complete_in_time():
        world.advance(-61)
        world.change("worker-1", task, "Completed", output="done")
        world.advance(61)

    with world.before_next_write(complete_in_time):
        assert Sweeper(world.database).finish(maintenance.expire) == 0

    assert (world.get(task).state, world.get(task).output) == ("Completed", "done")


def test_a_lease_renewed_between_the_read_and_the_write_does_not_lapse(world):
    world.send()
    [task] = world.claim("worker-1")
    world.advance(61)

    with world.before_next_write(lambda: world.heartbeat("worker-1", task, fence=task.fence)):
        world.run_timers("lapse")

    assert world.get(task).state == "Working"


def test_two_sweepers_at_once_expire_each_task_once_in_bounded_batches(world, monkeypatch):
    # On a slow machine, time would end each batch before its size does.
    monkeypatch.setattr("taskward.engine.sweeper._HOLD_SECONDS", 60)
    count = due.BATCH * 2 + 1
    request = NewTask.parse({"to": "*", "subject": "late", "ttlSeconds": 0})
    commit_together(world.database, [world.call(tasks.send_task, "planner", request) for _ in range(count)])
    both_have_read, commits = threading.Barrier(2), []

    def sweep(_):
        with World(world.url) as other, other.before_next_write(both_have_read.wait):
            other.database.on_commit = lambda tx: commits.append(len(tx.effects.events))
            return Sweeper(other.database).finish(maintenance.expire)

    with ThreadPoolExecutor(2) as pool:
        assert sum(pool.map(sweep, range(2))) == count
    assert sum(event.state == "Expired" for event in world.events()) == count
    assert max(commits) == due.BATCH


@pytest.mark.parametrize(
    "damage", ["envelope = 'not json'", "envelope = replace(envelope, 'expiresAt', 'x')"]
)
def test_one_bad_row_stops_no_other_from_expiring(world, damage):
    bad, good = world.send(ttlSeconds=0), world.send(ttlSeconds=0)
    world.sql(f"UPDATE tasks SET {damage} WHERE id = :id", id=bad.id)
    sweeper = Sweeper(world.database)

    assert sweeper.finish(maintenance.expire) == 1
    assert sweeper.passed_over == {bad.id}
    assert world.get(good).state == "Expired"


def test_a_queue_warns_once_and_changes_no_version(world):
    defaults = QueueDefaults.parse({"defaultTtlSeconds": 100, "warnBeforeSeconds": 30})
    world.run(queues.put_queue, "admin", QueueName(name="default"), defaults)
    task, ended = world.task_in("Working"), world.task_in("Completed")

    def warnings(after):
        world.advance(after)
        world.run_timers()
        return [event.task_id for event in world.events("worker-1") if event.type == "TASK_EXPIRING"]

    assert [warnings(60), warnings(15), warnings(5)] == [[], [task.id], [task.id]]
    assert [world.get(task), world.get(ended)] == [task, ended]


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("absence", ["start", "sleep", "outage"])
def test_a_server_that_was_away_gives_workers_ten_seconds(world, absence, monkeypatch):
    clocks = TimerThread(world.database, Schedule())
    world.send()
    [task] = world.claim("worker-1")
    if absence != "start":
        clocks.tick()
    world.advance(3600)
    if absence == "sleep":
        monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    if absence == "outage":
        world.database.outages += 1

    states = []
    for step in (0, 8, 3):
        world.advance(step)
        clocks.tick()
        states.append(world.get(task).state)

    assert states == ["Working", "Working", "Failed"]
    assert world.get(task).reason == "lease_lapsed"


def test_retention_deletes_old_ended_tasks_for_good_and_spares_the_rest(world):
    old, live = world.task_in("Completed"), world.task_in("Working")
    world.advance(2 * DAY)
    recent = world.task_in("Completed")

    TimerThread(world.database, Schedule(retention=timedelta(days=1))).tick()

    assert repair(world.database).unknown == []
    with refused("not_found"):
        world.get(old)
    assert [world.get(live), world.get(recent)] == [live, recent]
    assert len(world.history(live)) == 2
    assert world.sql("SELECT count(*) FROM history") == [(5,)]
    assert {event.task_id for event in world.events()} == {recent.id}


def test_retention_deletes_a_push_target_that_was_given_during_a_later_attempt(world):
    first = world.send(to="worker-1")
    receipt = world.hand_off("planner", first)
    target = NewTarget(url="https://example.org/", host="example.org:443", server_url="http://localhost")
    world.run(conversations.put_target, "planner", first.id, target)
    world.do(receipt.replacement_task_id)

    world.run_timers("delete_task")

    assert world.sql("SELECT id FROM push_targets UNION ALL SELECT target_id FROM outbox") == []


def test_after_all_events_are_pruned_no_id_is_reused_and_the_old_cursor_has_expired(world):
    world.task_in("Completed")
    world.advance(2 * DAY)
    TimerThread(world.database, Schedule(retention=timedelta(days=1))).tick()
    assert world.events() == []

    world.send()

    assert [event.id for event in world.events(cursor="3")] == [4]
    with refused("cursor_expired"):
        world.events(cursor="2")


def test_a_key_is_kept_for_a_day_and_then_forgotten(world):
    def send(after):
        world.advance(after)
        TimerThread(world.database, Schedule()).tick()
        call = world.call(tasks.send_task, "planner", NewTask.parse({"to": "*", "subject": "work"}))
        call.idempotency = Idempotency("key", "same")
        return commit_together(world.database, [call])[0].value.id

    assert send(0) == send(DAY) != send(DAY)


def test_retention_spares_what_an_open_run_an_open_receipt_or_a_waiting_task_refers_to(world):
    run = world.start_run()
    in_run = world.do(world.send(runId=run.id))
    unreleased = world.hand_off("planner", world.task_in("Working"), "cancel")
    earlier_attempt = world.hand_off("planner", world.task_in("Failed"))
    awaited = world.task_in("Completed")
    dependent = world.send(dependsOn=[awaited.id])

    def left_after_two_days():
        world.advance(2 * DAY)
        TimerThread(world.database, Schedule(retention=timedelta(days=1))).tick()
        return {task_id for (task_id,) in world.sql("SELECT id FROM tasks")}

    assert left_after_two_days() >= {in_run.id, unreleased.task_id, earlier_attempt.task_id, awaited.id}
    world.complete_run(run)
    world.resolve("admin", unreleased, attestStopped=True)
    world.do(earlier_attempt.replacement_task_id), world.do(dependent)

    assert left_after_two_days() == set()
    for table in ("runs", "teams", "certificates", "handoffs", "attempts", "dependencies", "intake"):
        assert world.sql(f"SELECT count(*) FROM {table}") == [(0,)], table


def test_the_row_of_a_tasks_token_goes_only_once_its_claim_has(world):
    ended, held = world.task_in("Working"), world.task_in("Working")
    tokens = [
        world.run(claims.issue_task_token, "worker-1", task.id, TokenRequest()) for task in (ended, held)
    ]
    world.change("worker-1", ended, "Completed")
    world.advance(2 * DAY)

    TimerThread(world.database, Schedule()).tick()

    assert world.sql("SELECT id FROM tokens WHERE narrowed_to IS NOT NULL") == [(tokens[1].id,)]


def test_work_outside_a_run_pays_no_query_and_no_timer_for_runs(world):
    clocks = TimerThread(world.database, Schedule())

    def work():
        world.send()
        world.run(claims.pulse, "worker-1")
        [task] = world.claim("worker-1")
        world.heartbeat("worker-1", task, fence=task.fence)
        world.report("worker-1", receipt := world.hand_off("planner", task))
        world.do(receipt.replacement_task_id)
        world.run(tasks.list_tasks, "worker-1", TaskPageRequest())
        clocks.tick()

    # The first time, a process learns that these agents are in no run.
    work()
    with world.statements() as statements:
        work()

    assert len(statements) > 20
    assert [sql for sql, _ in statements if re.search(r"\b(runs|turns|teams|certificates)\b", sql)] == []


def test_retention_spares_an_unread_message_and_a_cited_file_and_lowers_no_fence(world):
    def upload(data):
        sent = Upload(hashlib.sha256(data).hexdigest(), len(data), "text/plain", lambda: iter([data]))
        return world.run(files.upload_file, "worker-1", sent).id

    def left_after_two_days(table):
        world.advance(2 * DAY)
        TimerThread(world.database, Schedule(retention=timedelta(days=1))).tick()
        return [key for (key,) in world.sql(f"SELECT id FROM {table}")]

    lock = world.run(locks.acquire_lock, "worker-1", LockRequest(name="deploy"))
    unread, _ = (
        world.run(messages.send_message, "planner", NewMessage(to=to, body="hi")) for to in ("worker-1", "*")
    )
    cited, _ = upload(b"evidence"), upload(b"stray")
    task = world.change(
        "worker-1", world.task_in("Working"), artifacts=[{"name": "log", "file": f"file:{cited}"}]
    )

    assert (left_after_two_days("messages"), left_after_two_days("files")) == ([unread.id], [cited])
    assert world.run(files.read_chunk, "planner", cited, 0) == b"evidence"
    world.change("worker-1", task, "Completed")
    assert left_after_two_days("tasks") == left_after_two_days("files") == left_after_two_days("events") == []
    assert world.sql("SELECT count(*) FROM file_chunks") == [(0,)]
    assert world.run(locks.acquire_lock, "worker-2", LockRequest(name="deploy")).fence > lock.fence
