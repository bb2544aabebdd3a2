"""A store with every kind of record, and with work in flight, moves each way and the work goes on."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from harness.boards import ask_for_lock, hold, lock_path
from harness.databases import Database
from harness.servers import Server, ok, refused, task_path
from harness.teams import HOUR, decide, finish, report, take
from harness.waiting import until
from taskward.storage.dialects.bulk import postgresql
from tests.release import archive
from tests.release.pin import scenario_server
from tests.release.scenario import Scenario, answer, command, send_rows
from tests.release.test_upgrade import differences
from tests.support.copies import copy, everything, taskward
from tests.support.openid import OpenIdProvider
from tests.support.proxies import pgbouncer
from tests.support.receivers import Receiver

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")


@pytest.fixture(autouse=True)
def _no_wait_for_a_server(monkeypatch):
    monkeypatch.setattr(postgresql, "WATCH_SECONDS", 0)


@pytest.mark.timeout(180)
def test_a_store_moves_to_postgresql_and_back_and_servers_on_both_carry_on(tmp_path, new_database):
    with (
        Receiver() as receiver,
        OpenIdProvider() as provider,
        scenario_server(tmp_path, None, provider) as old,
    ):
        recorded = Scenario(old, receiver.url, provider).play()
        assert old.stop() == 0
        before = everything(old.database.url)
        there, back = new_database("postgresql"), new_database("sqlite")

        moved = old.command("copy", "--to", f' "{there}"\r', "--json")
        assert moved.returncode == 0, moved.stderr
        copy(there, back)

        # This fails if a table of the database is left out, whether or not the scenario gives it a row.
        rows = {name: each.total() for name, each in before.items() if name != "taskward_version"}
        assert json.loads(moved.stdout)["rows"] == rows
        stages = [json.loads(line)["stage"] for line in moved.stderr.splitlines()]
        assert list(dict.fromkeys(stages)) == ["workspaces", "copying", "checking", "indexing"]
        assert everything(old.database.url) == everything(there) == everything(back) == before
        for name in recorded["workspaces"]:
            assert everything(old.database.url, name) == everything(there, name) == everything(back, name)
            assert json.loads(moved.stdout)["workspaces"][name]["tasks"] == 1
        assert Database(there).sql("SELECT 1 FROM pg_stats WHERE tablename = 'tasks' AND attname = 'state'")
        assert Database(there).sql("SELECT 1 FROM pg_indexes WHERE indexname = 'search_index'")
        assert Database(back).sql("SELECT 1 FROM search_index WHERE text MATCH 'rounding'")

        receiver.open()
        for url in (there, back):
            # The same home, as when `up` starts its server again.
            with Server(tmp_path, url, push_allow="127.0.0.1") as new:
                moved = SimpleNamespace(server=new, **recorded)
                moved.caller = lambda name, new=new: new.client(recorded["tokens"][name], name)
                if url == there:
                    # The other copy has the very rows, in the same kind of database, that gave the answers.
                    _answers_as_before(moved)
                    _the_home_still_fits(moved)
                assert ok(new.admin.get("/v1/search?q=rounding"))["items"]
                kept = recorded["workspaces"]["second-team"]
                assert [each["id"] for each in new.client(kept["token"]).claim()] == [kept["task"]]
                _held_work_goes_on(moved)
                _the_run_is_delivered(moved)
                _the_outbox_is_sent(moved, receiver)


def _answers_as_before(moved):
    """Every list, cursor, search and file, and the reply under every idempotency key."""
    assert len(moved.reads) > 100
    assert len(moved.replays) > 50
    assert [
        (request["url"], difference)
        for request in moved.reads + moved.replays
        for difference in differences(request["answer"], answer(moved.server, moved.tokens, request))
        # A transcript becomes complete by itself, a few seconds after its task has ended.
        if not difference.startswith("$.body.complete was False")
    ] == []
    refused(moved.server.client(moved.revoked_token).get("/v1/me"), 401, "unauthorized")


def _held_work_goes_on(moved):
    admin, worker, other = moved.server.admin, moved.caller("worker-1"), moved.caller("worker-2")
    task, heartbeat = moved.leased, f"{task_path(moved.leased)}/heartbeat"
    refused(worker.post(heartbeat, json={"fence": task["fence"] + 1}), 409, "fenced")
    finish(worker, task)
    events = admin.events(moved.last_cursor)
    assert [event["state"] for event in events if event["taskId"] == task["id"]] == ["Completed"]

    issued = moved.task_token
    process = moved.server.client(issued["token"])
    ok(process.post(f"{task_path(issued['taskId'])}/heartbeat", json={"fence": issued["fence"]}))

    refused(ask_for_lock(other, moved.lock["name"]), 409, "lock_held")
    worker.delete(lock_path(moved.lock)).raise_for_status()
    assert hold(other, moved.lock["name"], leaseSeconds=HOUR)["fence"] > moved.lock["fence"]

    refused(other.move(moved.receipt["replacementTaskId"], "Working"), 409, "blocked")
    ok(report(worker, moved.receipt))
    ok(decide(admin, moved.receipt))
    assert take(other, moved.receipt["replacementTaskId"])["attempt"] == 2


def _the_run_is_delivered(moved):
    run, path = moved.run, f"/v1/runs/{moved.run['id']}"
    finish(moved.caller(run["held"]["to"]), run["held"])
    follower = moved.caller(run["follower"]["to"])
    finish(follower, take(follower, run["follower"]))
    turn = moved.server.client(run["turn"]["token"])
    revision = ok(turn.get(f"{path}/observation"))["workRevision"]
    assert ok(turn.post(f"{path}/completion", json={"workRevision": revision}), 201)["outcome"] == "delivered"
    assert json.loads(command(moved.server, "verify", moved.delivered_run, "--json"))["verified"]


def _the_outbox_is_sent(moved, receiver):
    receiver.accepted.clear()
    moved.server.advance(archive.DOWNTIME_SECONDS)
    until(lambda: "TASK_STATE_COMPLETED" in json.dumps(receiver.accepted), "the last push")


def _the_home_still_fits(moved):
    """The token and the fence that `--as` saved, and the journal of `send --from`."""
    tokens = list(moved.server.admin.walk("/v1/agents/by-hand/tokens"))
    command(moved.server, "complete", moved.by_hand, "--as", "by-hand", "--output", "Done")
    assert list(moved.server.admin.walk("/v1/agents/by-hand/tokens")) == tokens
    assert [(row["result"], row["id"]) for row in send_rows(moved.server)] == [
        ("already_sent", each) for each in moved.rows
    ]


@pytest.mark.parametrize("release", archive.RELEASES)
def test_a_released_store_moves_unmigrated_and_its_first_server_migrates_the_copy(
    release, database_kind, tmp_path, new_database, empty_database, migrated_template
):
    other_kind = "postgresql" if database_kind == "sqlite" else "sqlite"
    old = Server(tmp_path, new_database(database_kind))
    recorded = archive.restore(
        archive.PINNED / release / f"{database_kind}.tar.xz", old, "http://127.0.0.1:1"
    )
    old.sql("UPDATE push_targets SET due_at = NULL")
    before = everything(old.database.url)

    # Its tables are newer than the source's, as when a server of this release has been tried on it.
    with empty_database(other_kind, copy_of=migrated_template(other_kind)) as target:
        copy(old.database.url, target)

        assert everything(old.database.url) == everything(target) == before
        with Server(tmp_path, target) as new:
            finish(new.client(recorded["tokens"]["worker-1"]), recorded["leased"])
            assert ok(new.admin.get("/v1/search?q=rounding"))["items"]


@pytest.mark.only("postgresql")
def test_a_store_moves_between_two_schemas_of_one_database(world):
    world.send()
    world.sql("CREATE SCHEMA other")
    target = f"{world.url}{'&' if '?' in world.url else '?'}options=-csearch_path%3Dother"

    copy(world.url, target)

    assert everything(target) == everything(world.url)


@pytest.mark.only("postgresql")
def test_both_ends_may_be_behind_pgbouncer_where_a_live_server_is_seen_too(world, new_database, tmp_path):
    world.send()
    target = new_database("postgresql")
    with ExitStack() as stack:
        pooled = [stack.enter_context(pgbouncer(url)) for url in (world.url, target)]
        with Server(tmp_path, pooled[0]):
            assert "is in use" in taskward(pooled[0], tmp_path, "copy", "--to", pooled[1]).stderr

        copy(*pooled)

    assert everything(target) == everything(world.url)


@pytest.mark.only("sqlite")
def test_a_lease_that_ran_out_during_the_move_can_still_be_renewed(world, new_database, start_server):
    world.send()
    [held] = world.claim("worker-1", leaseSeconds=30)
    world.database.close()
    copy(world.url, target := new_database("sqlite"))
    Database(target).advance(HOUR)

    server = start_server(target)
    worker = server.client(ok(server.admin.post("/v1/agents/worker-1/tokens"), 201)["token"])

    assert (
        ok(worker.post(f"{task_path(held.id)}/heartbeat", json={"fence": held.fence}))["state"] == "Working"
    )
