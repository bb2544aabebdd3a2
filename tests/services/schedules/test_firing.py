"""Slots on a real database, with a clock that the tests move."""

from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from taskward.calls.group_commit import commit_together
from taskward.domain.attention import AttentionRequest
from taskward.domain.runs.teams import TeamName, TeamSettings
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.domain.tasks.requests import TaskPageRequest
from taskward.engine.timers import Schedule, TimerThread
from taskward.services import attention
from taskward.services.identity import agents
from taskward.services.operations import transfer
from taskward.services.operations.repair import repair
from taskward.services.runs import certificates, runs, teams
from taskward.services.schedules import schedules
from taskward.services.tasks import tasks
from taskward.storage import transaction
from taskward.storage.values import micros
from tests.support.services import World, refused

TASK = {"to": "worker-1", "subject": "Tidy up"}
RUN = {"goal": "Update", "coordinator": "planner", "members": ["worker-1"]}
HOUR, DAY = 3600, 24 * 3600
BOTH_KINDS = pytest.mark.parametrize(
    "what", [{"task": TASK}, {"task": None, "run": RUN}], ids=["task", "run"]
)


def put(world, name="tidy", who="admin", **fields):
    request = ScheduleSettings.parse(
        {"everySeconds": None if "cron" in fields else HOUR, "task": TASK} | fields
    )
    return world.run(schedules.put_schedule, who, ScheduleName(name=name), request)


def read(world):
    return world.run(schedules.get_schedule, "admin", "tidy")


def wait(world, seconds=HOUR, times=1):
    """Lets the time pass, and gives the latest slot."""
    for _ in range(times):
        world.advance(seconds)
        world.run_timers()
    return next(iter(read(world).slots), None)


def fired(world):
    """The time of each task's slot, in the order in which they were sent."""
    found = world.run(tasks.list_tasks, "admin", TaskPageRequest(limit=500)).items
    return [task.scheduled_at for task in sorted(found, key=lambda task: world.history(task)[0].at)]


def needs(world):
    items = world.run(attention.list_attention, "admin", AttentionRequest()).items
    return [(item.reason, item.schedule) for item in items if item.kind == "schedule"]


def set_clock(world, text):
    with world.database.read() as tx:
        now = tx.now
    world.advance((datetime.fromisoformat(text).replace(tzinfo=UTC) - now).total_seconds())


@pytest.fixture
def step(world, monkeypatch):
    """Steps the database's clock, as an operator who corrects it would."""
    real, ahead = transaction.Reading, []
    monkeypatch.setattr(transaction, "Reading", lambda clock, *rest: real(clock + sum(ahead), *rest))
    timers = TimerThread(world.database, Schedule())

    def step(seconds):
        ahead.append(seconds * 1_000_000)
        timers.tick()
        timers.tick()

    return step


def test_a_replica_that_loses_the_race_for_a_slot_makes_nothing(world):
    due = put(world, overlap="allow").next_at
    world.advance(HOUR)

    with World(world.url) as other, world.before_next_write(other.run_timers):
        world.run_timers()

    assert fired(world) == [due]
    assert [event.type for event in world.events() if event.schedule] == [
        "SCHEDULE_CHANGED",
        "SCHEDULE_FIRED",
    ]


def test_the_database_refuses_a_slot_that_has_a_row_and_then_nothing_of_it_is_stored(world):
    due = put(world).next_at
    world.sql("INSERT INTO fired_slots VALUES ('other', 'tidy', :at)", at=micros(due))

    with capture_logs() as logs, pytest.raises(AssertionError):
        wait(world)

    assert [each["event"] for each in logs] == ["chore_failed"]
    assert (fired(world), read(world).next_at) == ([], due)
    world.sql("DELETE FROM fired_slots")
    assert wait(world, 0).scheduled_at == due


@pytest.mark.parametrize(
    ("line", "evening", "expected"),
    [
        ("30 1 * * *", "2037-11-01T04:00", "2037-11-01T05:30Z"),
        ("30 2 * * *", "2037-03-08T05:00", "2037-03-08T07:00Z"),
    ],
    ids=["autumn", "spring"],
)
def test_a_nightly_slot_fires_once_when_new_york_changes_its_clocks(world, line, evening, expected):
    set_clock(world, evening)
    put(world, cron=line, timezone="America/New_York", overlap="allow")

    wait(world, HOUR / 4, times=16)

    assert fired(world) == [datetime.fromisoformat(expected)]


@pytest.mark.parametrize("timing", [{"cron": "@hourly"}, {}], ids=["cron", "interval"])
def test_a_clock_that_steps_back_moves_no_slot_and_doubles_none(world, step, timing):
    put(world, overlap="allow", **timing)
    wait(world, times=2)
    before = read(world)

    step(-2 * HOUR)
    wait(world, times=2)

    assert read(world) == before
    assert wait(world).scheduled_at == before.next_at
    assert len(fired(world)) == 3


def test_a_clock_that_was_far_ahead_silences_no_schedule_and_doubles_no_slot(world, step):
    set_clock(world, "2037-01-01T00:30")
    put(world, cron="@hourly", overlap="allow")
    step(5 * HOUR)
    wait(world)
    # So that only the table still knows of the slots at five and six.
    for _ in range(20):
        world.run(schedules.trigger_schedule, "admin", "tidy", TriggerRequest())

    step(-6 * HOUR)
    wait(world, times=7)

    assert sorted(time.hour for time in fired(world) if not time.minute) == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.rule
def test_a_clock_that_was_put_right_while_no_server_ran_is_noticed_at_the_start(world):
    world.advance(365 * DAY)
    far = put(world).next_at
    world.advance(-365 * DAY)
    timers = TimerThread(world.database, Schedule())
    timers._just_started = True

    timers.tick()

    assert read(world).next_at - far == pytest.approx(timedelta(days=-365), abs=timedelta(minutes=1))


def test_a_schedule_that_is_made_again_starts_afresh_and_doubles_no_slot(world):
    set_clock(world, "2037-01-01T00:30")
    put(world, cron="@hourly")
    first = wait(world)
    world.run(schedules.delete_schedule, "admin", "tidy")
    world.advance(-HOUR)

    assert put(world, cron="@hourly").slots == []
    assert wait(world) is None
    assert fired(world) == [first.scheduled_at]
    assert wait(world).outcome == "fired"


@pytest.mark.parametrize(("catch_up", "count"), [("latest", 1), ("none", 0), ("all", 100)])
def test_a_week_of_downtime(world, catch_up, count):
    set_clock(world, "2037-01-01T00:00:01")
    put(world, cron="* * * * *", catchUp=catch_up, overlap="allow")

    wait(world, 7 * DAY)

    last = datetime(2037, 1, 8, tzinfo=UTC)
    assert sorted(fired(world)) == [last - timedelta(minutes=n) for n in reversed(range(count))]
    assert read(world).next_at == last + timedelta(minutes=1)


@pytest.mark.rule
def test_a_backlog_that_may_not_overlap_fires_one_slot_after_another(world):
    times = put(world, catchUp="all").next_times
    assert (wait(world, 3 * HOUR).scheduled_at, read(world).backlog) == (times[0], 2)
    assert (wait(world).outcome, read(world).backlog) == ("skipped", 2)

    for _ in range(3):
        [held] = world.claim("worker-1", limit=10)
        world.change("worker-1", held, "Completed", fence=held.fence)
        wait(world, 5)

    assert fired(world) == times


def test_slots_are_skipped_while_the_chain_is_live_or_its_stop_is_in_doubt(world):
    put(world, task=TASK | {"maxAttempts": 2})
    first = wait(world)
    [held] = world.claim("worker-1")
    retry = world.get(world.change("worker-1", held, "Failed", fence=held.fence).replaced_by)
    assert (retry.schedule, retry.scheduled_at) == ("tidy", first.scheduled_at)
    assert wait(world, times=2).reason == f"The last task, {retry.id[-8:]}, is still Submitted."
    assert needs(world) == []
    assert (wait(world).outcome, needs(world)) == ("skipped", [("keeps_skipping", "tidy")])

    [held] = world.claim("worker-1")
    receipt = world.hand_off("admin", held, "cancel")
    assert f"taskward resolve {receipt.id[-8:]}" in wait(world).reason
    assert needs(world) == [("keeps_skipping", "tidy")]

    world.resolve("admin", receipt, attestStopped=True)
    assert needs(world) == []
    assert wait(world).outcome == "fired"


def test_slots_are_skipped_while_the_run_is_open_or_a_stop_in_it_is_in_doubt(world):
    put(world, task=None, run=RUN)
    slot = wait(world)
    run = world.run(runs.get_run, "admin", slot.run_id)
    assert (run.schedule, run.scheduled_at, run.created_by) == ("tidy", slot.scheduled_at, "admin")
    assert wait(world, times=3).reason == f"The last run, {run.id[-8:]}, is still active."

    [held] = world.claim("worker-1", taskId=world.send(to="worker-1", runId=run.id).id)
    world.run(certificates.archive_run, "admin", run.id)
    assert (wait(world).outcome, needs(world)) == ("skipped", [("keeps_skipping", "tidy")])

    world.report("worker-1", world.receipt_of(held))
    assert wait(world).run_id not in (None, run.id)
    wait(world, times=3)
    world.run(certificates.archive_run, "admin", read(world).slots[3].run_id)
    assert (read(world).skipped_in_a_row, needs(world)) == (3, [])


@pytest.mark.rule
def test_a_teams_run_that_no_up_takes_needs_a_person_and_so_does_a_team_that_is_gone(world):
    team = TeamSettings.parse({"coordinator": "planner", "members": ["worker-1"], "repository": "/shop/.git"})
    world.run(teams.put_team, "admin", TeamName(name="shop"), team)
    put(world, task=None, run={"team": "shop", "goal": "Update"})
    run_id = wait(world).run_id

    assert "waiting for a `taskward up`" in wait(world).reason
    (item,) = world.run(attention.list_attention, "admin", AttentionRequest()).items
    assert (item.reason, item.run_id, item.team) == ("not_taken", run_id, "shop")

    world.run(certificates.archive_run, "admin", run_id)
    world.run(teams.delete_team, "admin", "shop")
    assert (wait(world).outcome, needs(world)) == ("failed", [("cannot_fire", "tidy")])
    assert "`shop`, which is no team" in read(world).fault


@pytest.mark.rule
@BOTH_KINDS
def test_it_cannot_fire_for_a_disabled_operator_until_another_takes_it_over(world, what):
    world.register("operator-1", "operator")
    put(world, who="operator-1", **what)
    world.run(agents.disable, "admin", "operator-1")

    assert "`operator-1`, who is disabled" in wait(world).reason
    assert needs(world) == [("cannot_fire", "tidy")]
    put(world, **what)
    assert (needs(world), wait(world).outcome) == ([], "fired")


@pytest.mark.rule
@BOTH_KINDS
def test_a_template_that_could_not_fire_now_is_refused(world, what):
    world.run(agents.disable, "admin", "worker-1")

    with refused("unknown_recipient"):
        put(world, **what)


@BOTH_KINDS
def test_retention_takes_a_slots_row_with_what_it_made_and_the_next_slot_fires(world, what):
    put(world, **what)
    slot = wait(world)
    if slot.task_id:
        world.do(slot.task_id)
    else:
        world.run(certificates.archive_run, "admin", slot.run_id)
    world.advance(10)

    TimerThread(world.database, Schedule(retention=timedelta(seconds=1))).tick()

    assert world.sql("SELECT id FROM tasks UNION SELECT id FROM runs UNION SELECT id FROM fired_slots") == []
    assert wait(world).outcome == "fired"


@pytest.mark.rule
def test_a_task_whose_row_was_lost_may_still_be_running_and_repair_keeps_its_slot(world):
    put(world)
    slot = wait(world)
    world.sql("DELETE FROM tasks")
    assert "taskward repair" in wait(world).reason

    repair(world.database)

    assert world.get(slot.task_id).scheduled_at == slot.scheduled_at
    assert "may still be running" in wait(world).reason


@pytest.mark.only("sqlite")
def test_an_export_carries_a_tasks_slot(world, new_database):
    put(world)
    slot = wait(world)
    lines = list(enumerate(transfer.export_lines(world.database), 1))

    with World(new_database("sqlite")) as other:
        transfer.import_lines(other.with_team().database, lines, lambda _: None)
        task = other.get(slot.task_id)

    assert (task.schedule, task.scheduled_at) == ("tidy", slot.scheduled_at)


@pytest.mark.rule
def test_triggers_in_one_commit_each_get_a_slot_and_move_no_set_time(world):
    due = put(world).next_at
    requests = [TriggerRequest(), TriggerRequest(), TriggerRequest.parse({"overlap": "allow"})]
    calls = [world.call(schedules.trigger_schedule, "admin", "tidy", each) for each in requests]

    slots = [outcome.value for outcome in commit_together(world.database, calls)]

    assert [slot.outcome for slot in slots] == ["fired", "skipped", "fired"]
    assert (len(set(fired(world))), read(world).next_at) == (2, due)


def test_many_schedules_cost_the_statements_of_one_when_idle_and_when_due(world, monkeypatch):
    # Or a slow machine would cut the batch in two.
    monkeypatch.setattr("taskward.engine.sweeper._HOLD_SECONDS", 60)

    def statements(seconds):
        world.advance(seconds)
        with world.statements() as seen:
            world.run_timers("run_schedule")
        return len(seen)

    def costs(names):
        for name in names:
            put(world, name)
        statements(HOUR)
        return statements(1), statements(HOUR)

    assert costs(["tidy"]) == costs([f"more-{n}" for n in range(30)])
    assert len(fired(world)) == 31
