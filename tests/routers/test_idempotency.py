import random

import pytest

from harness.servers import invalid, ok, refused, task_path, unique
from harness.waiting import until
from tests.support.inflight import Pending, together


@pytest.fixture
def key():
    return {"Idempotency-Key": unique("key")}


@pytest.fixture
def body(worker, queue):
    return {"to": worker.name, "subject": "Once", "queue": queue}


def test_the_same_request_gets_the_first_reply_from_any_process(replica, planner, worker, queue, key, body):
    first = planner.post("/v1/tasks", json=body, headers=key)
    ok(worker.move(ok(first, 201), "Working"))
    again = replica.client(planner).post("/v1/tasks", json=body, headers=key)
    assert (again.status_code, again.content, again.headers["etag"]) == (
        201,
        first.content,
        first.headers["etag"],
    )
    assert "idempotent-replayed" not in first.headers
    assert again.headers["idempotent-replayed"] == "true"
    assert len(list(planner.walk("/v1/tasks", queue=queue))) == 1


def test_copies_that_arrive_at_once_make_one_task(server, replica, planner, queue, key, body):
    copies = [(process.client(planner), "POST", "/v1/tasks", body, key) for process in (server, replica) * 5]
    replies = together([server, replica], copies)
    (task,) = planner.walk("/v1/tasks", queue=queue)
    assert [ok(reply, 201) for reply in replies] == [task] * 10


def test_a_key_belongs_to_its_caller(server, planner, key, body):
    one, other = (
        ok(caller.post("/v1/tasks", json=body, headers=key), 201) for caller in (planner, server.agent())
    )
    assert one["id"] != other["id"]


def test_a_key_with_another_request_is_refused(planner, worker, key, body):
    task = ok(planner.post("/v1/tasks", json=body, headers=key), 201)
    refused(
        planner.post("/v1/tasks", json=body | {"body": "More"}, headers=key), 422, "idempotency_key_reused"
    )
    other = planner.submit(worker)
    ok(worker.patch(task_path(task), json={"state": "Working"}, headers=key))
    refused(
        worker.patch(task_path(other), json={"state": "Working"}, headers=key), 422, "idempotency_key_reused"
    )
    assert planner.task(other) == other


def test_a_repeated_change_is_made_once(planner, worker, key):
    task = ok(worker.move(planner.submit(worker), "Working"))
    change = {"state": "Completed", "artifacts": [{"name": "log", "mediaType": "text/plain", "text": "ok"}]}
    first, again = (ok(worker.patch(task_path(task), json=change, headers=key)) for _ in range(2))
    assert first == again == planner.task(task)


def test_refusals_empty_claims_and_heartbeats_are_not_remembered(planner, worker, queue, key, body):
    refused(planner.post("/v1/tasks", json=body | {"to": "nobody"}, headers=key), 422, "unknown_recipient")
    assert ok(worker.post("/v1/claims", json={"queues": [queue]}, headers=key))["tasks"] == []
    ok(planner.post("/v1/tasks", json=body, headers=key), 201)
    (task,) = ok(worker.post("/v1/claims", json={"queues": [queue]}, headers=key))["tasks"]
    beat = {
        "url": f"{task_path(task)}/heartbeat",
        "json": {"fence": 1},
        "headers": {"Idempotency-Key": "beat"},
    }
    ok(worker.post(**beat))
    ok(planner.move(task, "Canceled"))
    refused(worker.post(**beat), 409, "fenced")


def test_a_claim_whose_reply_was_lost_gives_the_same_task_and_fence(replica, planner, worker, queue, key):
    first, second = (planner.submit(worker, queue=queue) for _ in range(2))
    with Pending(worker, "POST", "/v1/claims", {"queues": [queue]}, headers=key) as lost:
        until(lambda: lost.answered)
    (task,) = ok(replica.client(worker).post("/v1/claims", json={"queues": [queue]}, headers=key))["tasks"]
    assert (task["id"], task["fence"]) == (first["id"], 1)
    assert planner.task(second) == second


def test_a_waiting_claim_is_replayed_without_waiting(planner, worker, queue, key):
    planner.submit(worker, queue=queue)
    claim = (worker, "POST", "/v1/claims", {"queues": [queue], "wait": 60})
    first, again = (ok(Pending(*claim, headers=key).reply()) for _ in range(2))
    assert first["tasks"]
    assert first == again


@pytest.mark.parametrize("route", ["claims", "patch"])
def test_a_replay_never_revives_a_claim(planner, worker, key, route):
    task = planner.submit(worker)

    def claim():
        if route == "patch":
            return worker.patch(task_path(task), json={"state": "Working"}, headers=key)
        return worker.post("/v1/claims", json={"taskId": task["id"]}, headers=key)

    assert ok(claim()) == ok(claim())
    ok(planner.move(task, "Canceled"))
    refused(claim(), 409, "fenced")


def test_a_replay_never_hands_out_a_later_claims_fence(planner, worker, queue, key):
    planner.submit(worker, queue=queue)
    (task,) = ok(worker.post("/v1/claims", json={"queues": [queue]}, headers=key))["tasks"]
    ok(worker.move(task, "InputRequired", fence=1, message="May I?"))
    ok(planner.move(task, "Working", message="Yes"))
    assert worker.claim(queues=[queue])
    refused(worker.post("/v1/claims", json={"queues": [queue]}, headers=key), 409, "fenced")


@pytest.mark.parametrize("route", ["register", "rotate"])
def test_a_replay_voids_the_token_it_issued_and_issues_another(server, worker, key, route):
    path, body = (
        ("/v1/agents", {"name": unique("new")})
        if route == "register"
        else (f"/v1/agents/{worker.name}/tokens", None)
    )
    callers = []
    for _ in range(3):
        callers.append(server.client(ok(server.admin.post(path, json=body, headers=key), 201)["token"]))
        ok(callers[-1].get("/v1/me"))
    until(lambda: [caller.get("/v1/me").status_code for caller in callers] == [401, 401, 200], seconds=4)
    ok(worker.get("/v1/me"))


def test_a_replay_never_revives_a_disabled_agent(server, key):
    body = {"name": unique("gone")}
    ok(server.admin.post("/v1/agents", json=body, headers=key), 201)
    ok(server.admin.delete(f"/v1/agents/{body['name']}"), 204)
    replay = server.admin.post("/v1/agents", json=body, headers=key)
    assert replay.is_client_error or server.client(replay.json()["token"]).get("/v1/me").status_code == 401


def test_a_repeated_delete_or_put_gets_its_first_reply(server, worker, queue, key):
    (token,) = server.admin.walk(f"/v1/agents/{worker.name}/tokens")
    for _ in range(2):
        ok(server.admin.delete(f"/v1/agents/{worker.name}/tokens/{token['id']}", headers=key), 204)
    path, key = f"/v1/queues/{queue}", {"Idempotency-Key": queue}
    first = ok(server.admin.put(path, json={"defaultTtlSeconds": 5}, headers=key))
    latest = ok(server.admin.put(path, json={"defaultTtlSeconds": 9}))
    assert ok(server.admin.put(path, json={"defaultTtlSeconds": 5}, headers=key)) == first
    assert ok(server.admin.get(path)) == latest


def test_a_key_is_kept_for_a_day(clocked_server, key):
    planner, worker = clocked_server.agent(), clocked_server.agent()
    body = {"to": worker.name, "subject": "Once", "ttlSeconds": 60}
    task = ok(planner.post("/v1/tasks", json=body, headers=key), 201)
    clocked_server.advance(24 * 3600 - 60)
    until(lambda: planner.task(task)["state"] == "Expired", "the server's clocks to tick")
    assert ok(planner.post("/v1/tasks", json=body, headers=key), 201) == task


@pytest.mark.only("sqlite")
def test_a_key_too_long_to_keep_is_refused(planner, body):
    invalid(planner.post("/v1/tasks", json=body, headers={"Idempotency-Key": "k" * 9000}), "Idempotency-Key")


def noise(size):
    """Text that compresses badly, with characters that are escaped or take several bytes."""
    return random.randbytes(size // 2).hex() + 'z"\\\x00é😀'


def stored_bytes(server):
    return int(server.sql("SELECT coalesce(sum(length(reply)), 0) FROM replies")[0][0])


def test_the_keys_of_a_growing_task_share_its_bulk_and_each_gets_its_own_reply(
    server, replica, planner, worker, body
):
    task = ok(planner.post("/v1/tasks", json=body | {"body": noise(50_000)}), 201)
    ok(worker.move(task, "Working"))
    before, sent = stored_bytes(server), []
    for number in range(60):
        change = {"artifacts": [{"name": f"a{number}", "mediaType": "text/plain", "text": noise(1000)}]}
        request = {"json": change, "headers": {"Idempotency-Key": unique("key")}}
        sent.append((request, worker.patch(task_path(task), **request)))
    ok(worker.move(task, "Completed"))

    # Whole replies take over 3 MB.
    assert stored_bytes(server) - before < 450_000
    elsewhere = replica.client(worker)
    for request, first in sent:
        again = elsewhere.patch(task_path(task), **request)
        assert (again.status_code, again.content) == (200, first.content)


def test_a_large_reply_is_replayed_whole_though_its_characters_take_several_bytes(planner, worker, key):
    task = ok(worker.move(planner.submit(worker), "Working"))
    change = {"artifacts": [{"name": "log", "mediaType": "text/plain", "text": "é漢🚀\x00" * 9000}]}
    first, again = (worker.patch(task_path(task), json=change, headers=key) for _ in range(2))
    assert (ok(first), again.headers["idempotent-replayed"]) == (ok(again), "true")


def test_a_shared_part_lasts_as_long_as_its_last_key_and_then_goes(clocked_server, key):
    planner, worker = clocked_server.agent(), clocked_server.agent()
    body, early = {"to": worker.name, "body": noise(9000)}, {"Idempotency-Key": "early"}
    ok(planner.post("/v1/tasks", json=body, headers=early), 201)
    clocked_server.advance(2 * 3600)
    task = ok(planner.post("/v1/tasks", json=body, headers=key), 201)
    clocked_server.advance(24 * 3600 - 60)
    until(
        lambda: not clocked_server.sql("SELECT 1 FROM replies WHERE key LIKE ?", "% early"), "the first to go"
    )

    assert ok(planner.post("/v1/tasks", json=body, headers=key), 201) == task
    clocked_server.advance(14 * 3600)
    until(lambda: stored_bytes(clocked_server) == 0, "the parts to go")


def test_a_batch_and_a_claim_share_the_bulk_of_their_tasks(
    server, replica, planner, worker, queue, key, body
):
    items = [body | {"body": noise(40_000), "idempotencyKey": unique("item")} for _ in range(3)]
    requests = [
        (planner, "/v1/tasks/batch", {"tasks": items}),
        (worker, "/v1/claims", {"queues": [queue], "limit": 3}),
    ]
    before = stored_bytes(server)
    for caller, path, request in requests:
        first = caller.post(path, json=request, headers=key)
        assert len(first.content) > 120_000
        assert ok(replica.client(caller).post(path, json=request, headers=key)) == ok(first)
    # Whole replies take over 270 kB.
    assert stored_bytes(server) - before < 210_000
