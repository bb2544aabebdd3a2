"""Today's server starts on the database and home that a release left, and the work goes on.

The tests share one server for each release and database, so each carries on a different piece of work.
"""

import json
import subprocess
import sys
from contextlib import ExitStack
from functools import cache

import pytest

from harness.boards import ask_for_lock, hold, lock_path
from harness.dashboard_links import follow
from harness.servers import Server, ok, refused, task_path
from harness.teams import HOUR, decide, finish, report, take
from harness.waiting import until
from tests.release import archive
from tests.release.scenario import DEADLINE_SECONDS, WORKER, answer, command, send_rows
from tests.support.receivers import Receiver

pytestmark = pytest.mark.parametrize("release", archive.RELEASES)


class Upgraded:
    def __init__(self, server, receiver, source):
        self.server, self.receiver = server, receiver
        self.recorded = archive.restore(source, server, receiver.url)
        self.empty_tables = archive.empty_tables(server.database)
        self.admin = server.start().admin
        # Asked at once, before any test has changed what they answer.
        self.answers = {
            group: [(each, answer(server, self["tokens"], each)) for each in self[group]]
            for group in ("reads", "replays")
        }

    def __getitem__(self, name):
        return self.recorded[name]

    def caller(self, name):
        return self.server.client(self["tokens"][name], name)

    def differences(self, group):
        return [
            f"{request['method']} {request['url']} as {request['as']}: {difference}"
            for request, today in self.answers[group]
            for difference in differences(request["answer"], today)
        ]


def differences(old, new, path="$"):
    """Where `new` departs from `old`, other than by added fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            yield from (
                differences(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif (type(old), old) != (type(new), new):
        yield f"{path} was {old!r:.200}, and is {new!r:.200}"


@pytest.fixture(scope="module")
def upgrade(empty_database, tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def upgrade(release, kind):
            url = None if kind == "sqlite" else stack.enter_context(empty_database(kind))
            receiver = stack.enter_context(Receiver()).open()
            server = stack.push(Server(tmp_path_factory.mktemp("upgraded"), url, push_allow="127.0.0.1"))
            return Upgraded(server, receiver, archive.PINNED / release / f"{kind}.tar.xz")

        yield upgrade


@pytest.fixture
def old(upgrade, release, database_kind):
    return upgrade(release, database_kind)


def test_every_table_had_rows(old):
    assert old.empty_tables == []


def test_every_read_and_cursor_answers_as_it_did(old):
    assert len(old["reads"]) > 100
    assert old.differences("reads") == []


def test_every_idempotency_key_replays_its_reply(old):
    assert len(old["replays"]) > 50
    assert old.differences("replays") == []


def test_repair_finds_nothing_to_do(old):
    found = json.loads(command(old.server, "repair", "--json"))
    assert found["checked"] > 20
    assert (found["projected"], found["unknown"], found["unreadable"]) == (0, [], [])


def test_it_is_the_workspace_default_and_can_get_another(old):
    assert ok(old.admin.get("/v1/workspaces/default"))["name"] == "default"
    there = old.server.workspace()
    task = there.admin.submit(there.agent("worker-1"))

    assert [each["id"] for each in there.admin.walk("/v1/tasks")] == [task["id"]]
    refused(old.admin.get(task_path(task)), 404, "not_found")
    assert old.caller("worker-1").task(old["leased"])["id"] == old["leased"]["id"]
    for name, kept in old.recorded.get("workspaces", {}).items():
        ok(old.admin.post(f"/v1/workspaces/{name}/restore"))
        assert old.server.client(kept["token"]).task(kept["task"])["subject"] == f"For {name}"


def test_a_lease_is_renewed_and_completed_with_its_fence_and_the_feed_goes_on(old):
    worker, task = old.caller("worker-1"), old["leased"]
    heartbeat = f"{task_path(task)}/heartbeat"
    refused(worker.post(heartbeat, json={"fence": task["fence"] + 1}), 409, "fenced")
    renewed = ok(worker.post(heartbeat, json={"fence": task["fence"]}))
    assert renewed["lease"]["expiresAt"] > task["lease"]["expiresAt"]
    finish(worker, task)
    events = old.admin.events(old["last_cursor"])
    assert [event["state"] for event in events if event["taskId"] == task["id"]] == ["Completed"]


def test_waiting_tasks_are_claimed_and_answered(old):
    (won,) = old.caller("worker-2").claim(queues=["offers"])
    assert won["id"] == old["broadcast"]["id"]
    ok(old.admin.move(old["question"], "Working", message="The first"))
    assert take(old.caller("worker-1"), old["question"])["message"] == "The first"


def test_a_deadline_passes(old):
    old.server.advance(DEADLINE_SECONDS)
    until(lambda: old.admin.task(old["due"])["state"] == "Expired", "the task to expire")


def test_an_open_receipt_blocks_the_replacement_until_it_is_settled(old):
    receipt, successor = old["receipt"], old.caller("worker-2")
    refused(successor.move(receipt["replacementTaskId"], "Working"), 409, "blocked")
    assert ok(report(old.caller("worker-1"), receipt))["releasedAt"]
    assert not ok(decide(old.admin, receipt))["open"]
    assert take(successor, receipt["replacementTaskId"])["attempt"] == 2


def test_an_open_run_goes_on_from_its_open_turn_to_a_certificate(old):
    run, path = old["run"], f"/v1/runs/{old['run']['id']}"
    finish(old.caller(run["held"]["to"]), run["held"])
    follower = old.caller(run["follower"]["to"])
    finish(follower, take(follower, run["follower"]))
    turn = old.server.client(run["turn"]["token"])
    seen = ok(turn.get(f"{path}/observation"))
    certificate = ok(turn.post(f"{path}/completion", json={"workRevision": seen["workRevision"]}), 201)
    assert (certificate["outcome"], len(certificate["evidence"])) == ("delivered", 2)
    assert json.loads(command(old.server, "verify", run["id"], "--json"))["verified"]


def test_an_old_certificate_verifies(old):
    assert json.loads(command(old.server, "verify", old["delivered_run"], "--json"))["verified"]


def test_a_held_lock_is_renewed_and_its_next_fence_is_higher(old):
    lock, holder, rival = old["lock"], old.caller("worker-1"), old.caller("worker-2")
    refused(ask_for_lock(rival, lock["name"]), 409, "lock_held")
    assert ok(holder.post(f"{lock_path(lock)}/heartbeat"))["expiresAt"] > lock["expiresAt"]
    holder.delete(lock_path(lock)).raise_for_status()
    assert hold(rival, lock["name"], leaseSeconds=HOUR)["fence"] > lock["fence"]


def test_a_task_token_opens_its_own_task_alone(old):
    issued = old["task_token"]
    process = old.server.client(issued["token"])
    refused(process.post("/v1/claims"), 403, "forbidden")
    ok(process.post(f"{task_path(issued['taskId'])}/heartbeat", json={"fence": issued["fence"]}))


def test_a_repeated_request_for_a_token_revokes_the_first(old):
    first = old["reissued_token"]
    path, key = task_path(first["taskId"]), {"Idempotency-Key": "reissued_token"}
    second = ok(
        old.caller("worker-1").post(f"{path}/tokens", json={"fence": first["fence"]}, headers=key), 201
    )
    ok(old.server.client(second["token"]).get(path))
    for token in (first["token"], old["revoked_token"]):
        refused(old.server.client(token).get(path), 401, "unauthorized")


def test_a_browser_stays_signed_in(old):
    # The cookie's name depends on where the database is, which a new sign-in shows.
    newcomer = old.server.client()
    follow(newcomer, ok(old.admin.post("/v1/dashboard-links"), 201)["url"])
    (name,) = newcomer.cookies
    browser, cookie = old.server.client(), {"Cookie": f"{name}={old['session']}"}
    runs = [f"/runs/{run}" for run in (old["delivered_run"], old["run"]["id"])]
    for page in ("/", "/tasks", "/agents", f"/topics/{old['topic']}", *runs):
        assert browser.get(page, headers=cookie).status_code == 200
    assert browser.get("/").status_code != 200


def test_a_pending_push_is_delivered(old):
    def completed():
        return [each for each in old.receiver.accepted if "TASK_STATE_COMPLETED" in json.dumps(each)]

    assert until(completed, "the last push")[0]["statusUpdate"]["taskId"] == old["pushed"]
    assert "for-the-receiver" in old.receiver.gets().headers.values()


@pytest.mark.only("sqlite")
def test_the_home_still_has_the_token_and_the_fence_of_a_claim(old):
    tokens = list(old.admin.walk("/v1/agents/by-hand/tokens"))
    command(old.server, "complete", "--as", "by-hand", "--output", "Done")
    assert old.admin.task(old["by_hand"])["state"] == "Completed"
    assert list(old.admin.walk("/v1/agents/by-hand/tokens")) == tokens


@pytest.mark.only("sqlite")
def test_the_journal_keeps_a_file_from_being_sent_twice(old):
    rows = send_rows(old.server)
    assert [(row["result"], row["id"]) for row in rows] == [("already_sent", each) for each in old["rows"]]


@pytest.mark.only("sqlite")
def test_a_new_worker_reports_for_one_that_died(old):
    work = [sys.executable, "-m", "taskward", *WORKER, "--", "true"]
    with subprocess.Popen(work, env=old.server.environment()) as worker:
        try:
            until(lambda: old.admin.task(old["orphan"])["state"] == "Failed", "the worker's report")
        finally:
            worker.terminate()
    assert "because its runner died" in old.admin.task(old["orphan"])["message"]
