"""Bad requests get their binding's own error, and the limits of REST hold."""

import json
import re

import pytest

from harness.servers import Server, ok
from harness.teams import Team
from tests.a2a.peers import BINDINGS, JSONRPC, REST, VERSION, bare, endpoint, message

pytestmark = pytest.mark.only("sqlite")

EXCEPTION_TEXT = re.compile(
    r"Traceback|\w+Error\b|Exception|pydantic|lf\.a2a|Failed to parse|line \d+ column|codec|object has no"
)
AT_ONCE = {"configuration": {"returnImmediately": True}}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"max_request_bytes": 20_000, "max_nesting": 16}
    with Server(tmp_path_factory.mktemp("strict"), **limits) as server:
        yield server


@pytest.fixture(autouse=True)
def _quiet_log(database_kind, server):
    before = len(server.log)
    yield
    assert not EXCEPTION_TEXT.search(server.log[before:]), server.log[before:]


def error_of(reply, binding, code, status):
    """Checks that a reply is JSON-RPC's error `code`, or HTTP+JSON's `status`, and returns its message."""
    assert not EXCEPTION_TEXT.search(reply.text), reply.text
    error = reply.json()["error"]
    if binding == JSONRPC:
        assert (reply.json()["jsonrpc"], error["code"]) == ("2.0", code or error["code"]), error
        assert reply.status_code == (200 if code else status)
    else:
        assert (reply.status_code, error["code"], error["status"].isupper()) == (status, status, True), error
    return error["message"]


def options(**given):
    return {"message": message("Hi"), "metadata": {"taskward": given}}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


BAD_SENDS = {
    "no message": {},
    "a message that is text": {"message": "Hi"},
    "no parts": {"message": message()},
    "parts that are no list": {"message": message() | {"parts": 7}},
    "an empty part": {"message": message({})},
    "a part of two kinds": {"message": message({"text": "a", "url": "b"})},
    "bytes that are not base64": {"message": message({"raw": "not base64!"})},
    "bytes of which none is base64": {"message": message({"raw": "@@@@"})},
    "no id": {"message": message("Hi", messageId="")},
    "an unknown role": {"message": message("Hi", role="ROLE_KING")},
    "a context with NUL": {"message": message("Hi", contextId="a\0b")},
    "an endless context": {"message": message("Hi", contextId="c" * 5000)},
    "too deep": {"message": message({"data": nested(17)})},
    "an unknown priority": options(priority="urgent"),
    "a negative time to live": options(ttlSeconds=-1),
    "a fraction of an attempt": options(maxAttempts=1.5),
    "an unknown option": options(prority="high"),
    "options that are text": {"message": message("Hi"), "metadata": {"taskward": "high"}},
}


@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
def test_a_bad_send_is_invalid_and_makes_no_task(planner, worker, binding, method):
    for fault, params in BAD_SENDS.items():
        reply = planner.send(bare(planner, binding, worker, method, **params, **AT_ONCE), stream=True)
        assert worker.claim(queues=["default"]) == [], fault
        reply.read()
        assert error_of(reply, binding, -32602, 400), fault


@pytest.mark.parametrize(
    "query",
    [
        {"status": "TASK_STATE_SLEEPING"},
        {"status": 99},
        {"pageSize": 0},
        {"pageSize": 101},
        {"pageSize": "many"},
        {"pageToken": "made up"},
        {"historyLength": -1},
        {"statusTimestampAfter": "yesterday"},
    ],
    ids=str,
)
def test_a_bad_filter_is_refused_and_lists_nothing(planner, worker, binding, query):
    error_of(planner.send(bare(planner, binding, worker, "ListTasks", **query)), binding, -32602, 400)


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe{"], ids=repr)
def test_what_is_not_json_is_a_parse_error(planner, worker, binding, body):
    path = endpoint(worker) + ("/rest/message:send" if binding == REST else "")
    reply = planner.post(path, content=body, headers=VERSION | {"Content-Type": "application/json"})
    error_of(reply, binding, -32700, 400)


def test_a_body_of_another_type_is_told_which_to_send(planner, worker):
    reply = planner.post(endpoint(worker), content="<task/>", headers=VERSION | {"Content-Type": "text/xml"})
    assert "application/json" in error_of(reply, JSONRPC, -32005, 400)


def spoilt(value):
    """Copies of some JSON, each with one value replaced by one of another kind."""
    yield from (junk for junk in (None, -1, 10**400, "\0é", [[]], {"x": 1}) if junk != value)
    if isinstance(value, dict):
        yield from (value | {key: bad} for key in value for bad in spoilt(value[key]))
    elif isinstance(value, list) and value:
        yield from ([bad, *value[1:]] for bad in spoilt(value[0]))


NEW = message({"raw": "AA==", "metadata": {}}, {"data": {}}, taskId="", extensions=["x"])
OLD = {
    "messageId": "m",
    "role": "user",
    "parts": [{"kind": "file", "file": {"bytes": "AA=="}}],
    "metadata": {},
}
OLD_REST = {"messageId": "m", "role": "ROLE_USER", "content": [{"file": {"fileWithBytes": "AA=="}}]}


@pytest.mark.parametrize(
    ("method", "headers", "params"),
    [
        ("SendStreamingMessage", VERSION, {"message": NEW, "configuration": {"historyLength": 1}}),
        ("ListTasks", VERSION, {"contextId": "c", "pageToken": "", "status": 1}),
        ("GetTask", VERSION, {"id": "x", "historyLength": 1}),
        ("DeleteTaskPushNotificationConfig", VERSION, {"taskId": "x", "id": "y"}),
        ("message/stream", {}, {"message": OLD, "configuration": {"historyLength": 1}}),
        ("tasks/resubscribe", {}, {"id": "x"}),
        ("tasks/get", {}, {"id": "x", "historyLength": 1}),
        ("/message:stream", VERSION, {"message": NEW, "metadata": {"taskward": {"queue": "q"}}}),
        ("/v1/message:stream", {}, {"message": OLD_REST}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_spoilt_value_is_an_internal_error_or_shows_an_exception(planner, worker, method, headers, params):
    for bad in spoilt(params):
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": bad}
        path, body = (f"/rest{method}", bad) if method.startswith("/") else ("", call)
        with planner.stream("POST", endpoint(worker) + path, json=body, headers=headers) as reply:
            first = next(reply.iter_lines())
        error = json.loads(first.removeprefix("data:")).get("error", {})
        assert reply.status_code < 500, bad
        assert error.get("code") not in (-32603, 500), bad
        assert not EXCEPTION_TEXT.search(first), bad


@pytest.mark.parametrize("headers", [VERSION, {}], ids=["1.0", "0.3"])
@pytest.mark.parametrize(
    ("call", "code"),
    [
        ([], -32600),
        (7, -32600),
        ({"jsonrpc": "2.0", "id": 1}, -32600),
        ({"jsonrpc": "1.0", "id": 1, "method": "GetTask"}, -32600),
        ({"jsonrpc": "2.0", "id": {}, "method": "GetTask"}, -32600),
        ({"jsonrpc": "2.0", "id": 1, "method": "Dance"}, -32601),
    ],
    ids=str,
)
def test_a_bad_envelope_gets_the_code_of_json_rpc(planner, worker, headers, call, code):
    error_of(planner.post(endpoint(worker), json=call, headers=headers), JSONRPC, code, 400)


def test_only_a_version_with_a_served_major_and_minor_is_served(planner, worker, binding):
    def reply(method, version, **params):
        request = bare(planner, binding, worker, method, **params)
        request.headers["A2A-Version"] = version
        return planner.send(request)

    for version in ("9.0", "1.9", "1.1.0", "1", "1.0rc1", "0.3", "", "one"):
        for method in ("SendMessage", "SendStreamingMessage"):
            error_of(reply(method, version, message=message("Hi"), **AT_ONCE), binding, -32009, 400)
    for version in ("1.0", "1.0.7"):
        assert ok(reply("ListTasks", version)).get("error") is None
    assert not list(planner.walk("/v1/tasks", to=worker.name))


def test_the_methods_of_0_3_refuse_every_other_version(planner, worker):
    task, url = planner.submit(worker)["id"], endpoint(worker)
    for version, served in {"": True, "0.3": True, "0.3.0": True, "0.5": False, "0.2.5": False}.items():
        headers = {"A2A-Version": version}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": task}}
        replies = {
            JSONRPC: planner.post(url, json=call, headers=headers),
            REST: planner.get(f"{url}/rest/v1/tasks/{task}", headers=headers),
        }
        for binding, reply in replies.items():
            if served:
                assert "error" not in ok(reply)
            else:
                assert "A2A-Version" in error_of(reply, binding, -32009, 400)
        if not served:
            stream = planner.post(url, json=call | {"method": "tasks/resubscribe"}, headers=headers)
            assert "-32009" in stream.text


def test_a_page_token_that_the_server_never_gave_is_refused(planner, worker):
    about = {"taskId": planner.submit(worker)["id"], "pageToken": "next"}
    reply = planner.send(bare(planner, JSONRPC, worker, "ListTaskPushNotificationConfigs", **about))
    assert "pageToken" in error_of(reply, JSONRPC, -32602, 400)


def test_the_version_may_be_in_the_query(planner, worker, binding):
    request = bare(planner, binding, worker, "ListTasks")
    del request.headers["A2A-Version"]
    request.url = request.url.copy_merge_params(VERSION)
    assert "error" not in ok(planner.send(request))
    request.url = request.url.copy_merge_params({"A2A-Version": "1.9"})
    error_of(planner.send(request), binding, -32009, 400)


@pytest.mark.parametrize("method", ["GetTask", "CancelTask", "SubscribeToTask"])
def test_an_unknown_task_is_not_found(planner, worker, binding, method):
    error_of(planner.send(bare(planner, binding, worker, method, id="nothing")), binding, -32001, 404)


@pytest.mark.parametrize("token", [None, "wrong"])
def test_no_method_is_served_without_a_good_token(server, worker, binding, token):
    nobody = server.client(token)
    for method in ("SendMessage", "SendStreamingMessage", "ListTasks", "GetTask", "SubscribeToTask"):
        reply = nobody.send(bare(nobody, binding, worker, method))
        error_of(reply, binding, None, 401)
        assert reply.headers["www-authenticate"].startswith("Bearer")


def test_an_observer_and_a_turn_may_not_send(server, binding):
    team = Team(server)
    for caller in (server.agent(kind="observer"), team.turn()[1]):
        request = bare(caller, binding, team.worker, "SendMessage", message=message("Hi"), **AT_ONCE)
        error_of(caller.send(request), binding, None, 403)
    assert team.worker.claim(queues=["default"]) == []


def test_a_stream_of_0_3_is_refused_with_its_status(server, worker):
    call = {"jsonrpc": "2.0", "id": 1, "method": "message/stream", "params": {"message": OLD}}
    error_of(server.agent(kind="observer").post(endpoint(worker), json=call), JSONRPC, None, 403)


def test_a_request_past_the_size_limit_is_refused(planner, worker, binding):
    request = bare(planner, binding, worker, "SendMessage", message=message("x" * 20_000), **AT_ONCE)
    error_of(planner.send(request), binding, None, 413)
    chunked = planner.post(request.url, content=iter([request.content]), headers=VERSION)
    error_of(chunked, binding, None, 413)


def test_the_rate_limit_holds(start_server):
    limited = start_server(rate_limit=1)
    planner = limited.agent()
    for binding in BINDINGS:
        replies = (planner.send(bare(planner, binding, None, "ListTasks")) for _ in range(50))
        reply = next(reply for reply in replies if reply.status_code != 200)
        error_of(reply, binding, None, 429)
        assert int(reply.headers["retry-after"]) >= 1


def test_the_routes_take_a_trailing_slash_and_shadow_nothing(server, planner, worker):
    call = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {}}
    for path in (endpoint(None), endpoint(worker)):
        for end in ("", "/"):
            assert ok(planner.post(path + end, json=call, headers=VERSION))["result"]["tasks"] == []
            assert ok(planner.get(f"{path}/rest/tasks{end}", headers=VERSION))["tasks"] == []
    assert ok(planner.get("/v1/tasks"))["items"] == []
    assert planner.get("/tenant/tasks", headers=VERSION).status_code == 404
    assert not [path for path in ok(planner.get("/openapi.json"))["paths"] if "a2a" in path]
