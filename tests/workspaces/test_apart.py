"""Workspaces that use the same names, keys and ids, in one process, never meet."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.boards import hold, tell
from harness.metrics import samples
from harness.servers import ok, refused, unique
from harness.waiting import until
from tests.support import mcp
from tests.support.inflight import Pending, Stream, settle

pytestmark = pytest.mark.only("sqlite")


@pytest.fixture(scope="module")
def pair(shared_server):
    """Two workspaces, each with a `worker`."""
    both = [shared_server("sqlite").workspace() for _ in range(2)]
    for each in both:
        each.worker = each.agent("worker")
    return both


def test_each_has_its_own_record_under_one_name(server, pair):
    name = unique("same")
    for number, each in enumerate((server, *pair), 1):
        admin = each.admin
        ok(admin.post("/v1/agents", json={"name": name, "description": str(number)}), 201)
        ok(admin.put(f"/v1/queues/{name}", json={"defaultMaxAttempts": number}))
        ok(
            admin.put(
                f"/v1/teams/{name}",
                json={"coordinator": each.agent().name, "members": [name], "maxTurns": number},
            )
        )
        ok(
            admin.put(
                f"/v1/schedules/{name}",
                json={"cron": f"{number} 2 29 2 *", "task": {"to": name, "subject": "Go"}},
            )
        )
        ok(admin.post("/v1/boards", json={"name": name}), 201)
        ok(admin.post(f"/v1/boards/{name}/topics", json={"title": str(number)}), 201)
        hold(admin, name)

    for number, each in enumerate((server, *pair), 1):
        admin = each.admin
        assert ok(admin.get(f"/v1/agents/{name}"))["description"] == str(number)
        assert ok(admin.get(f"/v1/queues/{name}"))["defaultMaxAttempts"] == number
        assert ok(admin.get(f"/v1/teams/{name}"))["maxTurns"] == number
        assert ok(admin.get(f"/v1/schedules/{name}"))["cron"] == f"{number} 2 29 2 *"
        assert [topic["title"] for topic in admin.walk(f"/v1/boards/{name}/topics")] == [str(number)]


def test_a_broadcast_reaches_the_waiters_and_streams_of_its_own_workspace(server, pair, queue):
    waits = [
        (
            Pending(each.worker, "POST", "/v1/claims", {"queues": [queue], "wait": 20}),
            Pending(each.worker, "GET", "/v1/messages", unread=True, wait=20),
            Stream(each.worker, cursor=each.admin.head_cursor()),
        )
        for each in pair
    ]
    until(lambda: all(mcp.waiters(each) == 3 for each in pair), "all to wait")

    for each, (claim, inbox, stream) in zip(pair, waits, strict=True):
        settle(each)
        assert not claim.answered
        assert not inbox.answered
        task, message = each.admin.submit("*", queue=queue), tell(each.admin, "*")
        assert [won["id"] for won in ok(claim.reply())["tasks"]] == [task["id"]]
        assert [got["id"] for got in ok(inbox.reply())["items"]] == [message["id"]]
        with stream:
            assert next(stream)["taskId"] == task["id"]


def test_one_key_makes_a_task_in_each(server, pair):
    request = {"json": {"to": "worker", "subject": "Once"}, "headers": {"Idempotency-Key": unique("key")}}
    first, again = ([ok(each.admin.post("/v1/tasks", **request), 201) for each in pair] for _ in range(2))
    assert first == again
    assert first[0]["id"] != first[1]["id"]


def test_the_key_that_issued_a_workspaces_token_is_still_free_for_its_own_admin(server, pair):
    key, own = {"Idempotency-Key": unique("key")}, pair[0]
    issue = {"url": f"/v1/workspaces/{own.workspace_name}/tokens", "headers": key}
    ok(server.admin.post(**issue), 201)
    ok(own.admin.post("/v1/tasks", json={"to": "worker", "subject": "Mine"}, headers=key), 201)
    assert server.admin.post(**issue).headers["idempotent-replayed"] == "true"


def test_an_mcp_cancel_at_another_replica_ends_the_call_of_its_own_workspace_alone(replica, pair, queue):
    one, other = pair
    call, session = mcp.request("claim_task", queues=[queue], wait=20), {"Mcp-Session-Id": "0" * 32}
    until(lambda: not any(map(mcp.waiters, pair)), "earlier waits to end")
    with ThreadPoolExecutor() as pool:
        # The first to wait starts the search for cancels, which must not be that of its workspace only.
        spared = pool.submit(one.worker.post, "/mcp", json=call, headers=session)
        until(lambda: mcp.waiters(one), "the first to wait")
        cancelled = pool.submit(other.worker.post, "/mcp", json=call, headers=session)
        until(lambda: mcp.waiters(other), "the second to wait")
        ok(replica.client(other.worker).post("/mcp", json=mcp.cancel_of(1), headers=session), 202)
        assert ok(cancelled.result(10))["error"]["code"] == -32800
        task = one.admin.submit("worker", queue=queue)
        assert task["id"] in str(mcp.result_of(spared.result()))


def test_metrics_count_only_their_own_workspace(server, pair):
    def counted(each):
        return {
            name: value
            for name, value in samples(each).items()
            if "/metrics" not in name and ("/v1" in name or "not_found" in name)
        }

    busy, quiet = pair
    before = counted(quiet)
    busy.admin.submit("worker")
    refused(busy.admin.get("/v1/tasks/none"), 404, "not_found")

    assert counted(quiet) == before
    assert counted(busy)["taskward_request_seconds_count GET /v1/tasks/{id} 404"] == 1


def test_one_that_is_over_its_rate_is_refused_and_counted_alone(migrated_url, start_server):
    server = start_server(migrated_url, rate_limit=3)
    hasty = server.workspace()
    until(lambda: hasty.admin.get("/v1/me").status_code == 429, "the limit")

    assert not [name for name in samples(server) if "rate_limited" in name or "/v1/me" in name]
    until(
        lambda: "rate_limited" in (page := hasty.admin.get("/metrics")).text and page.is_success, "its count"
    )


def test_each_log_line_names_its_own_workspace_on_a_connection_that_changes_tokens(
    migrated_url, start_server
):
    server = start_server(migrated_url, log_level="debug")
    one, other = server.workspace("one"), server.workspace("other")
    shared, expected = server.client(), [None, None]
    # After a body so large that reading it pauses, the next request starts from this one's context.
    for size in (1, 300_000):
        for each in (one, server, other, one):
            headers = {"Authorization": f"Bearer {each.admin_token}"}
            ok(
                shared.post(
                    "/v1/tasks", json={"to": "*", "subject": "Go", "body": "x" * size}, headers=headers
                ),
                201,
            )
            ok(shared.get("/healthz"))
            refused(shared.get("/v1/me"), 401, "unauthorized")
            expected += [None if each is server else each.workspace_name, None, None]

    def logged():
        return [line.get("workspace") for line in server.records() if line["event"] == "request"]

    until(lambda: len(logged()) == len(expected), "the last line")
    assert logged() == expected
