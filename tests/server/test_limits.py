import json
import socket
from contextlib import ExitStack

import pytest

from harness.servers import Server, ok, refused, task_path
from harness.waiting import until
from tests.support.inflight import settle

MIB = 1024 * 1024


@pytest.fixture(scope="module")
def strict_server(tmp_path_factory):
    limits = {"rate_limit": 10, "max_request_bytes": 2000, "max_nesting": 4, "max_result_bytes": 2500}
    with Server(tmp_path_factory.mktemp("strict"), **limits) as server:
        yield server


def body_of(size, to):
    frame = json.dumps({"to": to.name, "body": ""})
    return json.dumps({"to": to.name, "body": "x" * (size - len(frame))}).encode()


def test_a_request_of_4_mib_is_stored_and_one_byte_more_is_refused(planner, worker):
    too_large = body_of(4 * MIB + 1, worker)
    for content in (too_large, iter([too_large[:MIB], too_large[MIB:]])):
        problem = refused(planner.post("/v1/tasks", content=content), 413, "too_large")
        assert "TASKWARD_MAX_REQUEST_BYTES" in problem["detail"]
    task = ok(planner.post("/v1/tasks", content=body_of(4 * MIB, worker)), 201)
    assert list(worker.walk("/v1/tasks", to=worker.name)) == [task]


@pytest.mark.parametrize(
    "start",
    [b"Content-Length: 1000000000\r\n\r\n", b"Transfer-Encoding: chunked\r\n\r\nffffff\r\n" + b" " * 3000],
    ids=["declared", "chunked"],
)
def test_a_request_that_is_too_large_is_refused_before_it_ends(strict_server, start):
    head = f"POST /v1/tasks HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {strict_server.agent().token}\r\n"
    with socket.create_connection(("127.0.0.1", strict_server.port), timeout=10) as connection:
        connection.sendall(head.encode() + start)
        assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.only("sqlite")
def test_stalled_uploads_keep_nobody_out_and_can_still_finish(server, planner, worker):
    body = body_of(3 * MIB, worker)
    head = f"POST /v1/tasks HTTP/1.1\r\nAuthorization: Bearer {planner.token}\r\n"
    head += f"Content-Length: {len(body)}\r\n\r\n"
    with ExitStack() as stalled:
        for _ in range(20):
            connection = stalled.enter_context(socket.create_connection(("127.0.0.1", server.port), 60))
            connection.sendall(head.encode() + body[:-1])
        settle(server)
        ok(planner.post("/v1/tasks", content=body), 201)
        connection.sendall(body[-1:])
        assert connection.recv(12) == b"HTTP/1.1 201"
    assert [task["body"] for task in worker.walk("/v1/tasks", to=worker.name)] == [
        json.loads(body)["body"]
    ] * 2


def test_nesting_is_a_setting(strict_server):
    planner = strict_server.agent()
    planner.submit("*", input=[[[1]]])
    deep = planner.post("/v1/tasks", json={"to": "*", "input": [[[[1]]]]})
    assert "TASKWARD_MAX_NESTING" in refused(deep, 422, "invalid_request")["detail"]


def test_a_result_cannot_grow_without_end_and_the_task_can_still_complete(strict_server):
    planner, worker = strict_server.agent(), strict_server.agent()
    task = ok(worker.move(planner.submit(worker), "Working"))
    more = {"artifacts": [{"name": "log", "mediaType": "text/plain", "text": "x" * 1500}]}
    ok(worker.patch(task_path(task), json=more))
    problem = refused(worker.patch(task_path(task), json=more), 413, "too_large")
    assert "TASKWARD_MAX_RESULT_BYTES" in problem["detail"]
    assert len(ok(worker.move(task, "Completed"))["artifacts"]) == 1


def test_an_agent_over_its_rate_is_told_when_to_retry_and_slows_nobody_else(strict_server, queue):
    eager, calm = strict_server.agent(), strict_server.agent()
    replies = [
        eager.post("/v1/tasks", json={"to": calm.name, "subject": "Go", "queue": queue}) for _ in range(60)
    ]
    limited = [reply for reply in replies if reply.status_code != 201]
    assert 0 < len(limited) <= 50
    for reply in limited:
        assert "TASKWARD_RATE_LIMIT" in refused(reply, 429, "rate_limited")["detail"]
        assert int(reply.headers["retry-after"]) >= 1
    assert ok(calm.get("/v1/tasks/counts", params={"queue": queue}))["Submitted"] == 60 - len(limited)
    until(lambda: eager.get("/v1/me").is_success, "the limit to ease")
