"""Many small requests of one kind in one commit, or many rows that are due, cost the round trips of a few."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from taskward.calls.group_commit import commit_together
from taskward.domain.boards.boards import NewBoard, NewPost, NewTopic
from taskward.domain.boards.ownership import BoardClaim, OwnershipRequest
from taskward.domain.clock_steps import ClockStep
from taskward.domain.identity.caller import AgentChange, Caller
from taskward.domain.locks import LockRequest
from taskward.domain.messages import NewMessage
from taskward.domain.outbox import OutboxTarget
from taskward.domain.runs.run import NewRun, TurnChange, TurnRequest
from taskward.domain.spending.deferrals import TaskDeferral
from taskward.domain.spending.usage import ModelCall, TaskModelCall
from taskward.domain.tasks.handoffs import HandoffRequest, StopReport
from taskward.domain.tasks.requests import ClaimRequest, Heartbeat, TokenRequest
from taskward.domain.transcripts import TaskBatch, TurnBatch
from taskward.engine import sweeper
from taskward.repository.outbox.outbox import Targets
from taskward.services import clock_steps, locks, maintenance, messages, transcripts
from taskward.services.boards import board_claims, boards, posts
from taskward.services.identity import agents
from taskward.services.outbox import Channel, Fate
from taskward.services.runs import certificates, runs, turns
from taskward.services.spending import deferrals, usage
from taskward.services.tasks import claims, handoffs
from tests.support.crowds import busy_run, change_all, check_flat, one_after_each, send_all, together, working

CASES = []
PAGERS = Channel(Targets("crowded", OutboxTarget), lambda tx, target, event_id: "news")
ENTRIES = {"batch": 1, "entries": [{"kind": "stdout", "text": "hello"}]}


def case(steps):
    CASES.append(steps)
    return steps


def many_agents(world, count):
    """Their tokens are not checked, which is no part of a service."""
    for name in (names := [f"agent-{count}-{number}" for number in range(count)]):
        world.register(name)
        world.callers[name] = Caller(name, world.callers[name].kind)
    return names


def many_runs(world, count, **fields):
    team = {"goal": "a goal", "coordinator": "planner", "members": ["worker-1"], **fields}
    return together(world, [(runs.start_run, "admin", NewRun.parse(team))] * count)


def open_turns(world, count):
    return together(
        world, [(turns.open_turn, "planner", run.id, TurnRequest()) for run in many_runs(world, count)]
    )


def held_locks(world, count):
    asked = [LockRequest(name=f"lock-{count}-{number}") for number in range(count)]
    return together(world, [(locks.acquire_lock, "worker-1", each) for each in asked])


def leased(world, each_fields):
    sent = send_all(world, [{"queue": "leased", **fields} for fields in each_fields])
    return world.claim("worker-1", queues=["leased"], limit=len(sent), leaseSeconds=60)


def stopped_run(world, count):
    run, held, _ = busy_run(world, count)
    world.run(runs.stop_run, "admin", run.id)
    return [world.receipt_of(task) for task in held]


@case
def heartbeats(world, count):
    held = leased(world, [{}] * count)
    yield
    together(world, [(claims.heartbeat, "worker-1", task.id, Heartbeat(fence=1)) for task in held])
    yield


@case
def claims_after_a_run_has_started(world, count):
    names = many_agents(world, count)
    send_all(world, [{"runId": world.start_run(members=names).id}] * count)
    world.start_run()
    yield
    won = together(world, [(claims.claim, name, ClaimRequest()) for name in names])
    yield
    assert {len(each.tasks) for each in won} == {1}


@case
def messages_that_cite_tasks(world, count):
    names, cited = many_agents(world, count), working(world, count)
    asked = [
        NewMessage.parse({"to": to, "body": "hi", "taskId": task.id})
        for to, task in zip(names, cited, strict=True)
    ]
    yield
    sent = together(world, [(messages.send_message, "worker-1", each) for each in asked])
    yield
    assert (sent[-1].task.id, sent[-1].read_at) == (cited[-1].id, None)


@case
def read_marks(world, count):
    names, sent = (
        many_agents(world, count),
        world.run(messages.send_message, "planner", NewMessage(to="*", body="hi")),
    )
    yield
    marked = together(world, [(messages.mark_read, name, sent.id) for name in names * 2])
    yield
    assert all(each.read_at for each in marked)
    assert world.run(messages.get_message, names[-1], sent.id).read_at == marked[-1].read_at


@case
def locks_taken_renewed_and_passed_on(world, count):
    yield
    held = held_locks(world, count)
    together(world, [(locks.renew_lock, "worker-1", lock.id) for lock in held])
    releases = [(locks.release_lock, "worker-1", lock.id) for lock in held]
    after = together(
        world, releases + [(locks.acquire_lock, "worker-2", LockRequest(name=lock.name)) for lock in held]
    )
    yield
    assert world.sql("SELECT id FROM locks WHERE name = :name", name=held[-1].name) == [(after[-1].id,)]


@case
def usage_and_transcripts_of_tasks_in_many_runs(world, count):
    world.run(agents.update, "admin", "worker-1", AgentChange.parse({"taskBudgetUsd": 5}))
    held = leased(world, [{"runId": run.id} for run in many_runs(world, count)])
    call, batch = (
        TaskModelCall.parse({"key": "one", "costUsd": 1, "fence": 1}),
        TaskBatch.parse(ENTRIES | {"fence": 1}),
    )
    yield
    spent = together(world, [(usage.report_for_task, "worker-1", task.id, call) for task in held * 2])
    again = together(world, [(usage.report_for_task, "worker-1", task.id, call) for task in held])
    together(world, [(transcripts.add_to_task, "worker-1", task.id, batch) for task in held])
    yield
    assert [each.counted for each in spent + again] == [True] * count + [False] * 2 * count


@case
def renewals_usage_and_transcripts_of_turns(world, count):
    opened = open_turns(world, count)
    yield
    for service, request in {
        turns.change_turn: TurnChange(),
        usage.report_for_turn: ModelCall(key="one"),
        transcripts.add_to_turn: TurnBatch.parse(ENTRIES),
    }.items():
        together(world, [(service, "planner", turn.run_id, turn.id, request) for turn in opened])
    yield


@case
def handoffs_in_runs_that_wake_for_decisions(world, count):
    held = leased(world, [{"runId": run.id} for run in many_runs(world, count, wake="decisions")])
    for task in held:
        turn, _ = world.open_turn(world.run(runs.get_run, "admin", task.run_id))
        world.run(turns.change_turn, "planner", task.run_id, turn.id, TurnChange(state="ended"))
    request = HandoffRequest(action="reassign")
    yield
    made = together(world, [(handoffs.hand_off, "planner", task.id, request) for task in held])
    yield
    assert made[-1].open


@case
def confirmed_stops(world, count):
    receipts, report = stopped_run(world, count), StopReport.parse({"state": "released", "fence": 1})
    yield
    together(world, [(handoffs.report_stop, "worker-1", receipt.id, report) for receipt in receipts])
    yield
    assert not world.get(receipts[-1].replacement_task_id).blocked_by


@case
def deferrals_of_one_account(world, count):
    names, held = many_agents(world, count), []
    for name, task in zip(names, send_all(world, [{}] * count), strict=True):
        world.run(agents.update, "admin", name, AgentChange(account=f"account-{count}"))
        held += world.claim(name, taskId=task.id)
    request = TaskDeferral.parse({"reason": "usage limit", "seconds": 60, "fence": 1})
    yield
    together(world, [(deferrals.defer_task, task.assignee, task.id, request) for task in held])
    waiting = world.run(agents.get_agent, "admin", names[-1])
    world.run(deferrals.resume_agent, "admin", names[0])
    yield
    assert waiting.wait.reason == "usage limit"
    assert world.run(agents.get_agent, "admin", names[-1]).wait is None


@case
def board_posts(world, count):
    board = world.run(boards.create_board, "planner", NewBoard(name=f"board-{count}")).name
    topics = together(world, [(boards.create_topic, "planner", board, NewTopic(title="news"))] * count)
    asked = [(each.id, NewPost.parse({"body": "hi", "requestId": each.id})) for each in topics]
    yield
    made = together(world, [(posts.add_post, "planner", *each, "here") for each in asked * 2])
    yield
    assert made[:count] == made[count:]


@case
def board_claims_renewed(world, count):
    board = world.run(boards.create_board, "planner", NewBoard(name=f"board-{count}")).name
    asked = [BoardClaim.parse({"board": board, "taskKey": f"key-{number}"}) for number in range(count)]
    first = together(world, [(board_claims.state_claim, "planner", each, None, "here") for each in asked])
    topics = [each.picture.current[0].topic_id for each in first]
    yield
    pairs = [*zip(asked, topics, strict=True)] * 2
    stated = together(world, [(board_claims.state_claim, "planner", *pair, "here") for pair in pairs])
    yield
    assert len(stated[-1].picture.history) == 3
    assert stated[-1].picture == world.run(
        posts.get_ownership, "planner", OwnershipRequest(task_key=asked[-1].task_key, board=board)
    )


@case
def pushes_taken_and_settled(world, count):
    with world.database.write() as tx:
        for number in range(count // 2):
            target = OutboxTarget(id=f"{count}-{number}", owner="admin", host=f"host-{number}")
            PAGERS.targets.insert(tx, target)
            PAGERS.targets.enqueue(tx, target, 1)
    yield
    with world.database.write() as tx:
        taken = PAGERS.take_due(tx, Counter())
    with world.database.write() as tx:
        PAGERS.settle(tx, [(each, Fate.DELIVERED) for each in taken])
    yield
    assert (len(taken), world.sql("SELECT * FROM outbox")) == (count // 2, [])


@case
def lapses_and_what_follows_them(world, count):
    held = leased(
        world, [{"maxAttempts": 2}] * count + [{"runId": run.id} for run in many_runs(world, count)]
    )
    one_after_each(world, held)
    yield
    for _ in range(2):
        world.advance(61)
        world.run_timers()
    yield
    assert {world.get(task).reason for task in held} == {"lease_lapsed"}
    assert (
        world.sql("SELECT id FROM tasks WHERE not_before > 0 UNION SELECT id FROM handoffs WHERE due_at > 0")
        == []
    )


@case
def deadlines(world, count):
    held = working(world, count, ttlSeconds=60)
    waiting = one_after_each(world, one_after_each(world, held, ttlSeconds=60))
    world.advance(61)
    yield
    world.run_timers("expire")
    yield
    assert world.get(held[-1]).state == "Expired"
    assert world.sql("SELECT attention FROM tasks WHERE id = :id", id=waiting[-1].id) == [("dependency",)]


@case
def lapsed_turns_locks_and_tokens(world, count):
    open_turns(world, count)
    held_locks(world, count)
    together(
        world,
        [
            (claims.issue_task_token, "worker-1", task.id, TokenRequest(fence=1))
            for task in leased(world, [{}] * count)
        ],
    )
    world.advance(26 * 3600)
    yield
    world.run_timers("lapse_turn", "expire_lock", "check_token")
    yield
    for left in ("turns WHERE due_at > 0", "locks", "tokens WHERE checked_at > 0"):
        assert world.sql(f"SELECT id FROM {left}") == []


@case
def retention(world, count):
    first = working(world, count)
    batch = TaskBatch.parse(ENTRIES | {"fence": 1})
    together(world, [(transcripts.add_to_task, "worker-1", task.id, batch) for task in first])
    change_all(
        world, "planner", one_after_each(world, change_all(world, "worker-1", first, "Completed")), "Canceled"
    )
    together(world, [(messages.send_message, "planner", NewMessage(to="*", body="hi"))] * count)
    together(world, [(certificates.archive_run, "admin", turn.run_id) for turn in open_turns(world, count)])
    world.advance(1)
    yield
    world.run_timers("delete_task", "delete_run", "delete_message")
    yield
    for table in ("tasks", "intake", "dependencies", "transcript_entries", "messages", "runs", "turns"):
        assert world.sql(f"SELECT count(*) FROM {table}") == [(0,)]


@case
def a_step_of_the_clock(world, count):
    stopped_run(world, count)
    open_turns(world, count)
    held_locks(world, count)
    leased(world, [{}] * count)
    yield
    with world.database.write() as tx:
        clock_steps.move_waits(tx, ClockStep(tx.now))
    yield


@pytest.mark.rule
@pytest.mark.parametrize("steps", CASES)
def test_round_trips_do_not_grow_with_the_size_of_a_group(world, monkeypatch, steps):
    check_flat(world, monkeypatch, steps, many=12)


@pytest.mark.rule
def test_a_batch_of_timers_that_is_out_of_time_leaves_the_rest_to_the_next(world, monkeypatch):
    monkeypatch.setattr(sweeper, "_HOLD_SECONDS", -1)
    working(world, 4, ttlSeconds=60)
    world.advance(61)
    sweeping = sweeper.Sweeper(world.database)

    done = [sweeping.batch(lambda tx: [maintenance.expire]) for _ in range(5)]

    assert (done, sweeping.passed_over) == ([{"expire": 1}] * 4 + [None], set())


@pytest.mark.rule
def test_asking_whether_a_run_goes_on_does_not_read_one_more_task_after_each_expiry(world, monkeypatch):
    monkeypatch.setattr(sweeper, "_HOLD_SECONDS", 10**9)
    run = world.start_run()
    send_all(world, [{"runId": run.id, "ttlSeconds": 60}] * 20 + [{"runId": run.id}] * 20)
    world.advance(61)

    with world.statements() as statements:
        world.run_timers("expire")

    assert sum("tasks.envelope" in sql for sql, _ in statements) == 2


@pytest.mark.rule
def test_a_slow_first_row_does_not_use_up_the_time_of_its_batch(world, monkeypatch):
    working(world, 4, ttlSeconds=60)
    world.advance(61)
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(sweeper, "time", clock)

    def expire(*args):
        clock.monotonic = lambda: 10
        return maintenance.expire.step(*args)

    slow = replace(maintenance.expire, step=expire)
    assert sweeper.Sweeper(world.database).batch(lambda tx: [slow]) == {"expire": 4}


@pytest.mark.rule
def test_timers_take_turns_with_one_to_a_transaction(world, monkeypatch):
    monkeypatch.setattr(sweeper, "_HOLD_SECONDS", -1)
    working(world, 2, ttlSeconds=60)
    held_locks(world, 2)
    world.advance(3601)
    sweeping = sweeper.Sweeper(world.database)

    done = [sweeping.batch(lambda tx: [maintenance.expire, maintenance.expire_lock]) for _ in range(4)]

    assert done == [{"expire": 1}, {"expire_lock": 1}] * 2


def test_a_lock_is_taken_over_in_the_commit_that_frees_it(world):
    [lock] = held_locks(world, 1)
    acquire = locks.acquire_lock, "worker-2", LockRequest(name=lock.name)
    other = locks.acquire_lock, "worker-2", LockRequest(name="other")

    *_, taken = together(world, [other, (locks.release_lock, "worker-1", lock.id), acquire])

    assert world.sql("SELECT id FROM locks WHERE name = :name", name=lock.name) == [(taken.id,)]


@pytest.mark.rule
def test_a_deferral_holds_for_a_claim_of_the_same_commit(world):
    held, _ = leased(world, [{}]), world.send()
    request = TaskDeferral.parse({"reason": "usage limit", "seconds": 60, "fence": 1, "wholeAccount": True})
    calls = [
        (deferrals.defer_task, "worker-1", held[0].id, request),
        (claims.claim, "worker-1", ClaimRequest()),
    ]

    deferred, claimed = commit_together(world.database, [world.call(*call) for call in calls])

    assert (deferred.error, claimed.error.code) == (None, "account_waiting")
