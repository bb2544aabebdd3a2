import json
import socket

import pytest

from harness.servers import ok, unique
from harness.teams import Team
from harness.waiting import until
from tests.support.mcp import cancel_of, request, result_of, waiters

sqlite = pytest.mark.only("sqlite")
CURRENT = {"MCP-Protocol-Version": "2026-07-28"}


def error(reply, status):
    body = ok(reply, status)
    assert body["jsonrpc"] == "2.0"
    assert body.get("id", "left out") is not None
    assert not any(word in reply.text for word in ("Traceback", "pydantic", "Error:", ".py")), reply.text
    return body["error"]


def test_either_replica_answers_under_any_host_with_no_redirect(connect, server, replica, planner, worker):
    foreign = {"Host": "tasks.example.com"}
    task = connect(server, planner, headers=foreign, path="/mcp/")("send_task", to=worker.name, body="Go")
    held = connect(replica, worker, headers=foreign, mode="legacy")("claim_task", taskId=task["id"])
    for path, process in (("/mcp", server), ("/mcp/", replica)):
        progress = request("report_progress", taskId=task["id"], fence=held["fence"], message=path)
        reply = process.client(worker).post(path, json=progress, headers=foreign)
        assert (reply.status_code, reply.headers.get("mcp-session-id")) == (200, None)
        assert planner.task(task)["message"] == path


@sqlite
def test_a_missing_unknown_or_spent_token_is_401(server):
    team = Team(server)
    turn, spent = team.turn()
    ok(team.change_turn(turn))
    for caller in (server.client(), server.client("tw_unknown"), spent):
        reply = caller.post("/mcp", json=request("list_tasks"))
        assert error(reply, 401)["data"] == {"code": "unauthorized"}
        assert (reply.headers["www-authenticate"], reply.json()["id"]) == ("Bearer", 1)


@sqlite
def test_a_page_of_another_origin_is_refused(server, worker):
    for origin in ("https://elsewhere.example", "null"):
        error(worker.post("/mcp", json=request("list_tasks"), headers={"Origin": origin}), 403)
    ok(worker.post("/mcp", json=request("list_tasks"), headers={"Origin": server.url}))


@sqlite
def test_malformed_requests_get_json_rpc_errors_and_stay_out_of_the_log(server, worker):
    secret = unique("secret")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    for headers in ({}, CURRENT):
        for body in (b"", b"{" + secret.encode(), b"\xff", b'{"a": NaN}', b'"\\ud800"', b"[" * 5000):
            assert error(worker.post("/mcp", content=body, headers=headers), 400)["code"] == -32700
        for body in ([], secret, {"id": 1, "method": secret}, call | {"id": {}}, call | {"id": None}):
            assert error(worker.post("/mcp", json=body, headers=headers), 400)["code"] == -32600
    assert worker.post("/mcp", content=b'{"id": 4, "params": {"a": NaN}}').json()["id"] == 4
    for body, code in (
        (call | {"method": secret}, -32601),
        (call | {"method": "tools/list", "params": {"cursor": secret}}, -32602),
        (call | {"params": {"name": secret}}, -32602),
        (call | {"params": {"name": "taskward_wait", "arguments": secret}}, -32602),
        (call | {"method": "initialize", "params": {"protocolVersion": [secret]}}, -32602),
    ):
        assert error(worker.post("/mcp", json=body), 200)["code"] == code
    for method in (secret, "notifications/cancelled", "notifications/progress"):
        ok(
            worker.post("/mcp", json={"jsonrpc": "2.0", "method": method, "params": {"requestId": [secret]}}),
            202,
        )
    error(worker.post("/mcp", json=call, headers={"MCP-Protocol-Version": secret}), 400)
    error(worker.post("/mcp", json=call | {"method": "subscriptions/listen"}, headers=CURRENT), 406)
    assert worker.get("/mcp").headers["allow"] == "POST"
    wrong = result_of(worker.post("/mcp", json=request("send_task", to=worker.name, bodey=secret)))
    assert "`bodey` is not an argument" in wrong["detail"]
    assert secret not in server.log
    assert worker.token not in server.log
    assert not [line for line in server.records() if "notification" in line["event"]]


@sqlite
def test_a_batch_is_served_in_the_one_revision_that_has_batches(planner, worker):
    sends = [request("send_task", to=worker.name, body="Go") | {"id": name} for name in ("a", "b")]
    batch = [*sends, cancel_of(9), 7, {"jsonrpc": "2.0", "id": "c", "method": "initialize"}]
    key = {"Idempotency-Key": unique("key")}
    first = ok(planner.post("/mcp", json=batch, headers=key))
    assert [(each.get("id", "none"), each.get("error", {}).get("code")) for each in first] == [
        *(("a", None), ("b", None), ("none", -32600), ("c", -32600))
    ]
    assert ok(planner.post("/mcp", json=batch, headers=key | {"MCP-Protocol-Version": "2025-03-26"})) == first
    assert ok(planner.post("/mcp", json=[cancel_of(9)]), 202) is None
    for version in ("2025-06-18", "2025-11-25", "2026-07-28"):
        reply = planner.post("/mcp", json=sends, headers={"MCP-Protocol-Version": version})
        assert error(reply, 400)["code"] == -32600
    error(planner.post("/mcp", json=sends * 26), 400)
    assert len(list(planner.walk("/v1/tasks", to=worker.name))) == 2


@sqlite
def test_a_reply_is_one_line_for_any_reader(planner, worker):
    text = "a\u2028b\u2029c\x85d"
    read = request("read_task", taskId=planner.submit(worker, body=text)["id"])
    reply = planner.post("/mcp", json=read)
    assert (len(list(reply.iter_lines())), result_of(reply)["body"]) == (1, text)


@sqlite
def test_a_call_repeated_under_its_key_writes_once(planner, worker):
    key = {"Idempotency-Key": unique("key")}
    sends = [
        planner.post("/mcp", json=request("send_task", to=worker.name, body="Go"), headers=key) for _ in "12"
    ]
    assert result_of(sends[0]) == result_of(sends[1])
    assert len(list(planner.walk("/v1/tasks", to=worker.name))) == 1


@sqlite
def test_a_claim_whose_caller_hung_up_takes_no_task(server, planner, worker, queue):
    body, before = json.dumps(request("claim_task", queues=[queue], wait=45)), waiters(server)
    head = f"POST /mcp HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {worker.token}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        until(lambda: waiters(server) > before, "the claim to wait")
    until(lambda: waiters(server) <= before, "the claim to be dropped")
    assert worker.claim(taskId=planner.submit(worker, queue=queue)["id"])


def test_the_limits_of_rest_hold_and_a_failure_shows_no_exception(start_server):
    server = start_server(rate_limit=5, max_request_bytes=4096, max_nesting=8)
    planner, hasty = server.agent(), server.agent()
    large = planner.post("/mcp", json=request("send_task", to=hasty.name, body="x" * 4096))
    assert "TASKWARD_MAX_REQUEST_BYTES" in error(large, 413)["message"]
    assert large.json()["id"] == 1

    for depth, accepted in ((7, True), (8, False)):
        caller, fields = server.agent(), {"to": hasty.name, "input": json.loads("[" * depth + "]" * depth)}
        assert caller.post("/v1/tasks", json=fields).is_success is accepted
        assert ("id" in result_of(caller.post("/mcp", json=request("send_task", **fields)))) is accepted

    server.sql("DROP TABLE locks")
    broken = planner.post("/mcp", json=request("lock", name="deploy"))
    assert broken.status_code in (500, 503)
    assert error(broken, broken.status_code)["code"] == -32603
    assert "locks" not in broken.text
    assert broken.json()["id"] == 1
    batch = [request("lock", name="deploy"), request("list_agents") | {"id": 2}]
    failed, served = ok(server.agent().post("/mcp", json=batch))
    assert (failed["id"], failed["error"]["code"], served["result"]["isError"]) == (1, -32603, False)

    def limited():
        reply = hasty.post("/mcp", json=request("list_tasks"))
        return reply if reply.status_code == 429 else None

    reply = next(filter(None, (limited() for _ in range(500))))
    assert (error(reply, 429)["data"]["code"], reply.headers["retry-after"]) == ("rate_limited", "1")


@pytest.mark.rule
def test_only_a_tools_arguments_may_hold_very_many_values(planner, worker):
    many = {"rows": list(range(11_000))}

    def send(**more):
        params = {
            "name": "taskward_send_task",
            "arguments": {"to": worker.name, "subject": "Go", "input": many},
        }
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params | more}
        return planner.post("/mcp", json=body)

    assert ok(send(_meta=many), 413)["error"]["data"] == {"code": "too_large"}
    ok(send())
    assert [task["input"] for task in worker.walk("/v1/tasks", to=worker.name)] == [many]


@pytest.mark.rule
def test_a_batch_shares_the_limit_on_values_and_a_call_that_may_wait_is_small(worker):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"_meta": {"rows": [0] * 4000}}}
    assert len(ok(worker.post("/mcp", json=[ping] * 2))) == 2
    assert error(worker.post("/mcp", json=[ping] * 3), 413)["data"] == {"code": "too_large"}
    wait = json.dumps(request("read_messages"))
    assert "result" in ok(worker.post("/mcp", content=wait + " " * 60_000))
    assert "taskward_read_messages" in error(worker.post("/mcp", content=wait + " " * 70_000), 413)["message"]


@pytest.mark.rule
def test_no_call_of_a_large_batch_is_refused_for_the_size_of_the_others(planner, worker):
    calls = [request("send_task", to=worker.name, body="x" * 75_000) | {"id": n} for n in range(50)]
    replies = ok(planner.post("/mcp", json=calls))
    assert [reply.get("result", {}).get("isError") for reply in replies] == [False] * 50
