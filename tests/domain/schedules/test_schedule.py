"""What a schedule takes, and which of its slots fire."""

from datetime import UTC, datetime, timedelta

import pytest

from taskward.domain.refusals import Refusal
from taskward.domain.schedules import schedule as rules
from taskward.domain.schedules.requests import ScheduleSettings
from taskward.wire import Slot, SlotOutcome

NOON = datetime(2027, 1, 4, 12, tzinfo=UTC)
TASK = {"to": "worker-1", "subject": "Tidy up"}
RUN = {"team": "shop", "goal": "Update the dependencies"}
HOUR, WEEK = 3600, 7 * 24 * 3600


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def put(old=None, now=0, **fields):
    request = ScheduleSettings.parse({"cron": "@hourly", "task": TASK} | fields)
    return rules.put(old, "tidy", request, "admin", at(now))


def after(schedule, *outcomes, **slot):
    for outcome in outcomes:
        now = schedule.slots[0].decided_at + timedelta(hours=1) if schedule.slots else at(HOUR)
        schedule = rules.with_slot(schedule, Slot(now, SlotOutcome(outcome), now, reason="Because.", **slot))
    return schedule


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cron": None}, "exactly one of `cron` and `everySeconds`"),
        ({"everySeconds": 60}, "exactly one of `cron` and `everySeconds`"),
        ({"cron": None, "everySeconds": 0}, "`everySeconds` should be greater than or equal to 1"),
        ({"cron": None, "everySeconds": "1h"}, "`everySeconds` should be a valid integer"),
        ({"cron": None, "everySeconds": 60, "timezone": "UTC"}, "only `cron` uses"),
        ({"cron": "0 0 */31 * mon#5"}, "`cron` never fires"),
        ({"timezone": "Mars"}, "`timezone` is `Mars`, which is not a time zone"),
        ({"task": None}, "exactly one of `task` and `run`"),
        ({"run": RUN}, "exactly one of `task` and `run`"),
        ({"task": {"to": "worker-1"}}, "`task` says nothing to do"),
        ({"task": TASK | {"expiresAt": "2030-01-01T00:00:00Z"}}, "give `ttlSeconds`"),
        ({"task": TASK | {"idempotencyKey": "once"}}, "`task.idempotencyKey` is not a known field"),
        ({"task": TASK | {"runId": "a"}}, "has `runId`"),
        ({"task": TASK | {"dependsOn": ["a"]}}, "has `dependsOn`"),
        ({"task": None, "run": RUN | {"follows": "a"}}, "has `follows`"),
        ({"task": None, "run": RUN | {"repository": {"branch": "b", "base": "a" * 40}}}, "a fresh branch"),
        ({"catchUp": "some"}, "'latest', 'none' or 'all'"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(fields, cause):
    with pytest.raises(Refusal) as caught:
        put(**fields)

    assert cause in caught.value.detail


@pytest.mark.parametrize("catch_up", ["latest", "none", "all"])
def test_a_slot_that_is_a_little_late_fires_whatever_the_policy(catch_up):
    schedule = put(catchUp=catch_up)

    assert rules.take_due(schedule, at(HOUR - 0.001)) == (schedule, None)
    taken, due = rules.take_due(schedule, at(HOUR + 60))
    assert (due, taken.next_at, taken.slots) == (at(HOUR), at(2 * HOUR), ())


@pytest.mark.parametrize("timing", [{"cron": "* * * * *"}, {"cron": None, "everySeconds": 60}])
@pytest.mark.parametrize(("catch_up", "caught_up"), [("latest", 1), ("none", 0), ("all", 100)])
def test_after_a_week_each_slot_is_either_caught_up_or_shown_as_missed(timing, catch_up, caught_up):
    taken, due = rules.take_due(put(catchUp=catch_up, **timing), at(WEEK + 5))

    assert [*taken.backlog, *filter(None, [due])] == [at(WEEK - 60 * n) for n in reversed(range(caught_up))]
    (missed,) = taken.slots
    assert (missed.outcome, missed.scheduled_at) == ("missed", at(60))
    assert (missed.missed_through, taken.next_at) == (at(WEEK - 60 * caught_up), at(WEEK + 60))


def test_with_no_catching_up_a_lone_slot_is_missed_after_a_minute():
    taken, due = rules.take_due(put(catchUp="none"), at(HOUR + 61))

    assert (due, taken.slots[0].outcome, taken.slots[0].missed_through) == (None, "missed", at(HOUR))


def test_a_second_outage_keeps_the_backlog_within_its_bound():
    first, _ = rules.take_due(put(catchUp="all"), at(80 * HOUR))
    second, _ = rules.take_due(first, at(130 * HOUR))

    assert second.backlog == tuple(at(n * HOUR) for n in range(31, 131))
    assert (second.slots[0].scheduled_at, second.slots[0].missed_through) == (at(HOUR), at(30 * HOUR))


def test_putting_it_again_puts_off_no_slot_unless_its_times_change():
    daily = {"cron": None, "everySeconds": 24 * HOUR}
    old = after(put(**daily), "fired")

    same = put(old, now=25 * HOUR, **daily, task=TASK | {"subject": "Other"})
    other = put(old, now=25 * HOUR + 1)

    assert (same.next_at, same.task["subject"], other.next_at) == (at(24 * HOUR), "Other", at(26 * HOUR))
    assert (other.slots, other.last_fired, other.created_at) == (old.slots, old.last_fired, NOON)


def test_a_pause_outlasts_a_put_and_a_resume_catches_up_nothing():
    behind, _ = rules.take_due(put(catchUp="all"), at(3 * HOUR))
    paused = put(rules.with_pause(behind, at(3 * HOUR), paused=True), now=4 * HOUR, catchUp="all")
    resumed = rules.with_pause(paused, at(WEEK + 1), paused=False)

    assert (paused.due_at, paused.view().next_times, paused.slots[0].outcome) == (None, [], "missed")
    assert (resumed.due_at, resumed.backlog) == (at(WEEK + HOUR), ())
    assert put(paused=True).due_at is None


def test_three_skips_in_a_row_are_one_need_until_a_slot_fires():
    three = after(put(), "skipped", "skipped", "fired", "skipped", "missed", "skipped", "skipped")

    assert after(put(), "skipped", "skipped", "fired", "skipped", "skipped").need is None
    assert after(put(), *["skipped"] * 3, triggered_by="admin").need is None
    assert (three.need, three.need_since) == ("keeps_skipping", at(7 * HOUR))
    assert after(three, "skipped").need_since == put(three, now=WEEK).need_since == three.need_since
    for mended in (after(three, "fired"), put(three, overlap="allow"), put(three, paused=True)):
        assert (mended.need, mended.need_since) == (None, None)


def test_a_failed_slot_is_a_need_at_once_and_only_recent_slots_are_kept():
    failing = after(put(), *["failed"] * 30)

    assert (failing.need, failing.need_since, len(failing.slots)) == ("cannot_fire", at(HOUR), 20)
    assert put(failing).need is after(failing, "fired").need is None
