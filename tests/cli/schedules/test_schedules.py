import json
import re
import time

import pytest

from harness.servers import ok, unique
from harness.waiting import until
from taskward.cli.schedules import local_zone

NIGHTLY = ["--cron", "0 2 * * *"]


@pytest.fixture
def cli_server(shared_server):
    """Its clock is moved, and its schedules would go on firing among other tests' tasks."""
    return shared_server("sqlite", group=__name__)


@pytest.fixture
def zone(monkeypatch):
    with monkeypatch.context() as patch:

        def zone(value):
            patch.setenv("TZ", value)
            time.tzset()

        yield zone
    time.tzset()


@pytest.fixture
def add(taskward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def add(*arguments):
        return taskward("schedule", "add", add.name, *arguments)

    add.name = unique("nightly")
    return add


def test_add_gives_the_next_times_in_the_schedules_zone_which_is_by_default_this_machines(add, name, zone):
    zone("Asia/Tokyo")
    own = add(*NIGHTLY, "--to", name, "Tidy up")
    other = add(*NIGHTLY, "--timezone", " asia/kolkata", "--to", name, "Tidy up", "--replace")

    assert len(set(re.findall(r"(\S+) 02:00:00 JST", own.ok()))) == 3
    assert "Asia/Tokyo is this machine's zone" in own.err
    assert (other.ok().count("02:00:00 IST"), other.err) == (3, "")


def test_the_zone_is_named_only_if_it_agrees_with_the_clock(zone, tmp_path):
    (link := tmp_path / "localtime").symlink_to("/usr/share/zoneinfo/Europe/Paris")
    for value, found in [(f":{link}", "Europe/Paris"), ("", "UTC"), ("XYZ-5:17", None)]:
        zone(value)
        assert local_zone.name() == found


def test_a_task_is_scheduled_triggered_paused_and_removed(add, taskward, name, queue):
    options = ["--queue", queue, "--input", '{"depth": 2}', "--ttl", "1h", "--catch-up", "None"]
    made = add("--every", "1.5h", "--to", name, "Tidy \x1b[2J up", *options, "--json").json()
    assert (made["everySeconds"], made["catchUp"]) == (5400, "none")

    task = taskward("schedule", "trigger", add.name).ok().strip()
    sent = taskward("show", task, "--json").json()
    assert (sent["queue"], sent["input"], sent["expiresAt"] is None) == (queue, {"depth": 2}, False)
    assert re.search(f"Schedule +{add.name}, for ", taskward("show", task).ok())
    assert f"{task[-8:]}, is still" in taskward("schedule", "trigger", add.name).error(3)
    again = taskward("schedule", "trigger", add.name, "--overlap", "allow", "--json").json()
    assert again["taskId"] not in (None, task)

    taskward("schedule", "pause", add.name).ok()
    assert re.search(f"{add.name} +paused +every 90 minutes +- +fired", taskward("schedule", "list").ok())
    assert "It next fires on" in taskward("schedule", "resume", add.name).ok()
    shown = taskward("schedule", "show", add.name.upper()).ok()
    assert re.findall(r"(?m)^\w{3} \d.*?  (\w+) ", shown) == ["fired", "skipped", "fired"]
    assert "\x1b" not in shown

    taskward("schedule", "remove", add.name).ok()
    assert "There is no schedule" in taskward("schedule", "show", add.name).error(3)


def test_a_name_in_use_is_replaced_only_when_asked(add, taskward, name):
    add(*NIGHTLY, "--to", name, "First").ok()
    add.name = add.name.upper()

    assert "--replace" in add("--every", "1h", "--to", name, "Second").error(3)
    assert taskward("schedule", "show", add.name, "--json").json()["task"]["subject"] == "First"
    assert add("--every", "1h", "--to", name, "Second", "--replace").ok().startswith("Replaced")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--cron", "0", "2", "a.txt", "b.txt", "a.txt", "b.txt", "a.txt", "b.txt", "Tidy"], "single quotes"),
        (["--cron", "0", "2", "*", "*", "*"], "single quotes"),
        (["--cron", "0 2 a.txt b.txt a.txt b.txt a.txt b.txt", "Tidy"], "names of files"),
        ([*NIGHTLY, "Tidy", "it", "up"], "subject in quotes"),
        (["--cron", "0 25 * * *", "Tidy"], "--cron has the hour `25`"),
        (["--cron", "*/90 * * * *", "Tidy"], "use --every"),
        ([*NIGHTLY, "--timezone", "Pariss", "Tidy"], "Europe/Paris"),
        ([*NIGHTLY, "--every", "1h", "Tidy"], "Say when"),
        (["Tidy"], "Say when"),
        (["--every", "1d", "--timezone", "UTC", "Tidy"], "in no zone"),
        (["--every", "often", "Tidy"], "'often' is not a time"),
        (["--every", "0.5", "Tidy"], "whole number"),
        ([*NIGHTLY, "--budget", "5", "Tidy"], "--budget is for a team"),
        (NIGHTLY, "Say what to do"),
    ],
)
def test_a_slip_is_named_and_adds_nothing(add, taskward, tmp_path, arguments, cause):
    for file in ("a.txt", "b.txt"):
        (tmp_path / file).touch()

    assert cause in add("--to", "*", *arguments).error(2)
    taskward("schedule", "show", add.name).error(3)


def test_a_goal_needs_a_name_and_a_team(add, taskward):
    assert "name of one word" in taskward("schedule", "add", *NIGHTLY, "Update it all").error(2)
    assert re.search("no taskward.toml.* --to NAME", add(*NIGHTLY, "Update it all").error(2))
    assert "a unit" in add("--every", "1", "day").error(2)
    assert "There is no team" in add(*NIGHTLY, "--team", "nobody", "Update it all").error(3)
    assert "--queue is for a task" in add(*NIGHTLY, "--queue", "chores", "Update it all").error(2)


def test_add_says_whether_an_up_would_take_the_runs_and_what_they_may_cost(add, cli_server, name):
    team, admin = unique("shop"), cli_server.admin
    ok(admin.put(f"/v1/teams/{team}", json={"coordinator": cli_server.agent().name, "members": [name]}))
    alone = add(*NIGHTLY, "--team", team, "Update it all")
    ok(admin.get("/v1/runs", params={"team": team, "standingBy": True}))
    served = add(*NIGHTLY, "--team", team, "Update it all", "--budget", "$5", "--replace", "--json")

    assert ("No `taskward up`" in alone.err, "no budget" in alone.err) == (True, True)
    assert ("No `taskward up`" in served.err, "budget of $5.00" in served.err) == (False, True)
    assert json.loads(served.ok())["run"] == {"goal": "Update it all", "team": team, "budgetUsd": 5}


def test_the_inbox_leads_from_a_schedule_that_keeps_skipping_to_its_task(add, taskward, cli_server, name):
    add("--every", "1h", "--to", name, "Tidy up").ok()
    task = taskward("schedule", "trigger", add.name).ok().strip()
    for skips in (1, 2, 3):
        cli_server.advance(3600)
        path = f"/v1/schedules/{add.name}"
        until(lambda: ok(cli_server.admin.get(path))["skippedInARow"] == skips, "a skip")  # noqa: B023

    said = f"has skipped 3 slots in a row.*{task[-8:]}.*\n +taskward schedule show {add.name}\n"
    assert re.search(said, taskward("inbox").ok())
    assert "It was skipped 3 times in a row" in taskward("schedule", "show", add.name).ok()
