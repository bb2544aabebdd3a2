"""Cron lines and zones as people type them, and the times that they give."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile

import pytest

from taskward.domain.schedules import cron
from taskward.domain.schedules.timing import Cron, Interval

NEW_YORK = "America/New_York"


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("  0   2\t* * *\r\n", "0 2 * * *"),
        ('"0 2 * * *"', "0 2 * * *"),
        ("\u201c0\u00a02 * * *\u201d", "0 2 * * *"),
        ("00 02 * * *", "0 2 * * *"),
        (" @Daily ", "0 0 * * *"),
        ("@weekly", "0 0 * * 7"),
        ("0 9 * jan-Mar mon-fri", "0 9 * 1-3 1-5"),
        ("*/60 * * * *", "0 * * * *"),
    ],
)
def test_a_line_as_typed_gives_the_times_of_the_clean_one(typed, clean):
    def times(line):
        return list(islice(cron.times_after(line, NEW_YORK, utc("2027-03-01")), 40))

    assert times(cron.line(typed)) == times(clean)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "has 0 fields"),
        ("0 2 * *", "has 4 fields; give five"),
        ("0 0 2 * * *", "no seconds"),
        ("0 2 * * * /usr/bin/backup", "or command"),
        ("CRON_TZ=Europe/Paris 0 2 * * *", "the zone as `timezone`"),
        ("@reboot", "is not one of @hourly"),
        ("@every 5m", "use `everySeconds`"),
        ("60 2 * * *", "minute `60`; use 0 to 59"),
        ("0 24 * * *", "hour `24`; use 0 to 23"),
        ("0 2 30 2 *", "day-of-month `30`; use a day that the month has"),
        ("0 2 ? * mon", "day-of-month `?`"),
        ("0 2 * 13 *", "month `13`"),
        ("0 2 * * monday", "day-of-week `monday`"),
        ("0 2 * * sat-sun", "Sunday is 7"),
        ("*/0 * * * *", "minute `*/0`"),
        ("*/90 * * * *", "step is too long"),
        ("\0 * * * *", "minute `\\x00`"),
    ],
)
def test_a_bad_line_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValueError) as caught:  # noqa: PT011
        cron.line(typed)

    assert cause in str(caught.value)


def test_any_line_is_either_refused_in_words_or_gives_rising_times():
    dice, taken = random.Random(1), 0
    parts = [
        "*",
        "*",
        "*",
        "*",
        "1",
        "5",
        "L",
        "lw",
        "5L",
        "1#2",
        "sun",
        "-",
        "/",
        ",",
        "#",
        "²",
        "*/3",
        "1-5",
    ]
    for _ in range(3000):
        fields = ("".join(dice.choices(parts, k=dice.choice([1, 1, 1, 1, 3]))) for _ in range(5))
        try:
            line = cron.line(" ".join(fields))
        except ValueError as error:
            assert str(error).startswith("has the ")  # noqa: PT017
            continue
        times = list(islice(cron.times_after(line, NEW_YORK, utc("2027-01-01")), 2))
        assert times == sorted(set(times))
        taken += 1
    assert taken > 20


@pytest.mark.parametrize("typed", ["america/new_york", " AMERICA/NEW_YORK\n", "'America/New York'"])
def test_a_zone_is_taken_in_any_case(typed):
    assert cron.zone(typed) == NEW_YORK


@pytest.mark.parametrize(
    ("typed", "advice"),
    [("New York", NEW_YORK), ("Europe/Berln", "Europe/Berlin")]
    + [(each, "use a name like") for each in ("", "UTC+2", "localtime", "America", "../zone.tab")],
)
def test_a_bad_zone_is_refused_with_advice(typed, advice):
    with pytest.raises(ValueError, match=f"not a time zone.*{advice}"):
        cron.zone(typed)


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("30 1 * * *", "2027-11-07T04:00", ["2027-11-07T05:30", "2027-11-08T06:30"]),
        # From the second pass of the repeated hour, as when a schedule is set up or resumed in it.
        ("30 1 * * *", "2027-11-07T06:10", ["2027-11-08T06:30"]),
        ("30 * * * *", "2027-11-07T05:00", ["2027-11-07T05:30", "2027-11-07T06:30", "2027-11-07T07:30"]),
        ("30 2 * * *", "2027-03-14T05:00", ["2027-03-14T07:00", "2027-03-15T06:30"]),
        ("0 2,3 * * *", "2027-03-14T05:00", ["2027-03-14T07:00", "2027-03-15T06:00"]),
    ],
)
def test_the_nights_when_new_york_changes_its_clocks(line, after, expected):
    times = Cron(line, NEW_YORK).after(utc(after))

    assert list(islice(times, len(expected))) == [utc(each) for each in expected]


def test_the_latest_times_are_those_that_counting_forward_ends_with():
    dice = random.Random(1)
    nights = {
        NEW_YORK: ["2027-03-14T07:00", "2027-11-07T06:00"],
        # These change at midnight.
        "America/Nuuk": ["2027-03-28T01:00", "2027-10-31T01:00"],
        "America/Santiago": ["2027-04-04T03:00", "2027-09-05T04:00"],
    }
    lines = ["30 1 * * *", "30 2 * * *", "0-59/10 0-3 * * *", "*/20 * * * *", "*/30 * * * 6", "0 0 * * *"]
    timings = [(Cron(line, zone), night) for zone in nights for night in nights[zone] for line in lines]
    for timing, night in [*timings, (Interval(1700), "2027-01-01")] * 3:
        now, most = utc(night) + timedelta(seconds=dice.uniform(-7200, 7200)), dice.choice([2, 11])
        due = list(takewhile(now.__ge__, timing.after(now - timedelta(days=8))))

        assert timing.latest(due[0], now, most) == due[-most:], (timing, now)


def test_years_of_downtime_are_not_counted_through(monkeypatch):
    real, worked_out = cron.times_after, []
    monkeypatch.setattr(cron, "times_after", lambda *given: (worked_out.append(t) or t for t in real(*given)))
    first, now = utc("2020-01-01"), utc("2027-01-01T00:00:30")

    assert Cron("* * * * *", NEW_YORK).latest(first, now, 2) == [utc("2026-12-31T23:59"), utc("2027-01-01")]
    assert len(worked_out) < 100
    assert Interval(1).latest(first, now, 1) == [now]
