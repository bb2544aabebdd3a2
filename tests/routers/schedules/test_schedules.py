"""Schedules over HTTP, through the client, on real servers."""

from datetime import timedelta
from itertools import pairwise

import pytest

from harness.servers import invalid, ok, refused, unique
from harness.waiting import until
from taskward.client import Client, errors
from tests.docs.examples import run_against, shell_blocks

AWKWARD = {"nul": "a\0b", "big": 2**70, "snake_case": "\u2028😀", "none": None}


def test_a_schedule_is_set_up_steered_and_deleted(server, worker):
    name, cursor = unique("nightly"), server.admin.head_cursor()
    task = {"to": worker.name, "input": AWKWARD, "ttl_seconds": 600}
    with Client(server.url, server.admin.token) as admin:
        made = admin.put_schedule(name.upper(), cron="0  2 29 feb *", timezone="asia/tokyo", task=task)
        assert (made.name, made.cron, made.timezone) == (name, "0 2 29 feb *", "Asia/Tokyo")
        assert [f"{time:%m-%d %H:%M}" for time in made.next_times] == ["02-28 17:00"] * 3
        assert made == admin.get_schedule(name)
        assert admin.pause_schedule(name).next_at is None

        slot = admin.trigger_schedule(name, idempotency_key=name)
        assert admin.trigger_schedule(name, idempotency_key=name) == slot
        sent = admin.get_task(slot.task_id)
        assert (sent.input, sent.schedule, sent.scheduled_at) == (AWKWARD, name, slot.scheduled_at)
        assert sent.expires_at - sent.sent_at == timedelta(seconds=600)
        assert admin.trigger_schedule(name).outcome == "skipped"
        assert admin.resume_schedule(name).next_at == made.next_at

        # What was read can be put back as it is.
        shown = ok(server.admin.get(path := f"/v1/schedules/{name}"))
        again = ok(server.admin.put(path, json=shown))
        assert again | {"updatedAt": None} == shown | {"updatedAt": None}

        admin.delete_schedule(name)
        with pytest.raises(errors.NotFound):
            admin.get_schedule(name)
    told = [each["type"] for each in server.admin.events(cursor) if each.get("schedule") == name]
    kinds = ["CHANGED", "CHANGED", "FIRED", "SKIPPED", "CHANGED", "CHANGED", "DELETED"]
    assert told == [f"SCHEDULE_{kind}" for kind in kinds]
    assert not [each for each in worker.events(cursor) if "schedule" in each]


def test_schedules_are_listed_by_name_in_pages(server, worker):
    names = sorted(unique("listed") for _ in range(3))
    for name in reversed(names):
        body = {"cron": "@daily", "paused": True, "task": {"to": worker.name, "subject": "Tidy up"}}
        ok(server.admin.put(f"/v1/schedules/{name}", json=body))

    listed = [each["name"] for each in server.admin.walk("/v1/schedules", limit=2)]

    assert [name for name in listed if name in names] == names


@pytest.mark.rule
def test_only_operators_steer_and_agents_neither_read_nor_forge(server, worker):
    path, observer = f"/v1/schedules/{unique('mine')}", server.agent(kind="observer")
    body = {"cron": "@daily", "paused": True, "task": {"to": worker.name, "subject": "Tidy up"}}
    ok(server.admin.put(path, json=body))

    for caller in (worker, observer):
        replies = [caller.post(f"{path}/{verb}") for verb in ("pause", "resume", "trigger")]
        for reply in (caller.put(path, json=body), caller.delete(path), *replies):
            refused(reply, 403, "forbidden")
    for readable in (path, "/v1/schedules"):
        refused(worker.get(readable), 403, "forbidden")
        ok(observer.get(readable))
    assert worker.submit(worker, schedule="mine")["schedule"] is None
    assert "is not a name" in invalid(server.admin.put("/v1/schedules/every night", json=body), "name")


@pytest.mark.rule
def test_the_inbox_says_why_a_schedule_needs_a_person(private_server):
    admin, path = private_server.admin, "/v1/schedules/"
    for name in ("stuck", "broken"):
        task = {"to": private_server.agent(name).name, "subject": "Tidy up"}
        ok(admin.put(path + name, json={"everySeconds": 3600, "task": task}))
    admin.delete("/v1/agents/broken").raise_for_status()
    task_id = ok(admin.post(f"{path}stuck/trigger"))["taskId"]
    for skips in (1, 2, 3):
        private_server.advance(3600)
        until(lambda n=skips: ok(admin.get(f"{path}stuck"))["skippedInARow"] == n, "a skip")

    printed = private_server.command("inbox").stdout

    assert "The schedule broken cannot fire. `to` names `broken`, which is disabled" in printed
    assert f"stuck has skipped 3 slots in a row. The last task, {task_id[-8:]}, is still Submitted" in printed


def test_two_replicas_that_are_killed_in_turn_fire_each_slot_once(migrated_url, start_server):
    servers = [start_server(migrated_url, wait=False, sweep_seconds=0.02) for _ in range(2)]
    first, second = (each.ready() for each in servers)
    task = {"to": first.agent().name, "subject": "Tidy up"}
    with Client(first.url, first.admin.token) as admin:
        due = admin.put_schedule(
            "often", every_seconds=3600, task=task, overlap="allow", catch_up="all"
        ).next_at

    def fired():
        return first.sql("SELECT count(*) FROM fired_slots")[0][0]

    for victim, total in ((first, 60), (second, 120)):
        first.advance(60 * 3600)
        until(lambda n=total: fired() > n - 60, "the backlog to begin")
        victim.kill()
        victim.start()
        until(lambda n=total: fired() >= n, "the backlog to end")

    with Client(second.url, second.admin.token) as admin:
        times = sorted(task.scheduled_at for task in admin.list_tasks())
    assert (times[0], len(times)) == (due, 120)
    assert {later - earlier for earlier, later in pairwise(times)} == {timedelta(hours=1)}
    assert [record for each in servers for record in each.records() if record["level"] == "error"] == []


def test_the_manuals_example_prints_what_its_comments_say(start_server, tmp_path, pytestconfig):
    server = start_server()
    script = "".join(shell_blocks((pytestconfig.rootpath / "docs/schedules.md").read_text()))

    printed = run_against(server.url, script, server.environment(), tmp_path)

    assert printed.splitlines() == [line[2:] for line in script.splitlines() if line.startswith("# ")]
    assert printed
