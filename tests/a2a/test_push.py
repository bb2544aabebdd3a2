"""Push notifications from real servers. Every URL here is a receiver of the test's own, on loopback."""

import asyncio
from contextlib import ExitStack
from functools import cache
from itertools import groupby

import psutil
import pytest

from harness.servers import ok, task_path, unique
from harness.teams import ask, finish, take
from harness.waiting import until
from taskward.a2a.webhooks import post
from taskward.domain.tasks.conversations import MOST_TARGETS, Target
from taskward.services.outbox import LEASE, PER_HOST
from taskward.wire import Kind
from tests.a2a.peers import endpoint, message
from tests.support.proxies import server_class
from tests.support.receivers import Receiver

NOT_FOUND, INVALID = -32001, -32602


@pytest.fixture(scope="module")
def pushing(empty_database, tmp_path_factory, new_receiver):
    """`pushing(kind, number)` is a server that may push to loopback. A test that stops it starts it again."""
    with ExitStack() as stack:
        database = cache(lambda kind, group: stack.enter_context(empty_database(kind)))

        @cache
        def process(kind, number, group="replicas"):
            folder = tmp_path_factory.mktemp("pushing")
            server = server_class(kind)(folder, database(kind, group), push_allow="127.0.0.1")
            return stack.enter_context(server)

        yield process


@pytest.fixture
def server(pushing):
    """Alone on its database: a replica would send some of its notifications, and log their failures."""
    return pushing("sqlite", 0, "alone")


@pytest.fixture(scope="module")
def new_receiver():
    """Receivers outlive the servers, so that no retry goes to a port that has become someone else's."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(Receiver())


@pytest.fixture
def receiver(new_receiver):
    return new_receiver().open()


def rpc(caller, method, version="1.0", to=None, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return caller.post(endpoint(to), json=body, headers={"A2A-Version": version} if version else {}).json()


def send(planner, worker, url, **config):
    """The id of a task whose updates go to that URL."""
    configuration = {"returnImmediately": True, "taskPushNotificationConfig": {"url": url, **config}}
    reply = rpc(planner, "SendMessage", to=worker, message=message("Work"), configuration=configuration)
    assert "result" in reply, reply
    return reply["result"]["task"]["id"]


def configs(caller, verb, task_id, **params):
    method = f"{verb}TaskPushNotificationConfig" + "s" * (verb == "List")
    return rpc(caller, method, taskId=task_id, **params)


def add_chunk(worker, task, text):
    body = {"fence": task["fence"], "artifacts": [{"name": "log", "text": text}]}
    ok(worker.patch(task_path(task), json=body))


def told(receiver, task_id):
    """Each state and each artifact's text that the receiver accepted, in the order of arrival."""
    updates = [update for body in receiver.accepted for update in body.values()]
    return [
        each["artifact"]["parts"][0]["text"]
        if "artifact" in each
        else each["status"]["state"].removeprefix("TASK_STATE_")
        for each in updates
        if each["taskId"] == task_id
    ]


def told_by_the_end(receiver, task_id):
    until(lambda: "COMPLETED" in told(receiver, task_id), "the last notification")
    return told(receiver, task_id)


def logged(server, event, task_id):
    def find():
        return [each for each in server.records() if (each["event"], each.get("task")) == (event, task_id)]

    return until(find, f"{event} in the log")[0]


def owed(server, task_id):
    joined = "outbox JOIN push_targets ON id = target_id"
    return server.sql(f"SELECT count(*) FROM {joined} WHERE task_id = ?", task_id)[0][0]


def test_each_update_is_posted_with_the_token_and_the_credentials(server, planner, worker, receiver):
    authentication = {"scheme": "Bearer", "credentials": "secret-1"}
    url = receiver.url.replace("//", "//name:secret-2@") + "?key=secret-3"
    task_id = send(planner, worker, url, token="secret-4", authentication=authentication)
    finish(worker, take(worker, task_id))

    assert told_by_the_end(receiver, task_id) == ["WORKING", "Done", "COMPLETED"]
    for each in receiver.received:
        assert each.path == "/hook?key=secret-3"
        assert each.headers["Authorization"] == "Bearer secret-1"
        assert each.headers["X-A2A-Notification-Token"] == "secret-4"
        assert each.headers["Content-Type"] == "application/a2a+json"
    assert "secret-" not in server.log


def test_a_0_3_client_is_pushed_the_whole_task_in_its_own_form(planner, worker, receiver):
    parts = [{"kind": "text", "text": "Work"}]
    sent = {"kind": "message", "messageId": unique("message"), "role": "user", "parts": parts}
    authentication = {"schemes": ["Bearer"], "credentials": "b"}
    config = {"url": receiver.url, "token": "a", "authentication": authentication}
    configuration = {"blocking": False, "pushNotificationConfig": config}
    task = rpc(planner, "message/send", None, worker, message=sent, configuration=configuration)["result"]
    finish(worker, take(worker, task))

    last = receiver.gets(2)
    assert [(body["kind"], body["id"], body["status"]["state"]) for body in receiver.accepted] == [
        ("task", task["id"], "working"),
        ("task", task["id"], "completed"),
    ]
    assert last.body["artifacts"][0]["parts"] == [{"kind": "text", "text": "Done"}]
    assert last.headers["Content-Type"] == "application/json"
    assert (last.headers["X-A2A-Notification-Token"], last.headers["Authorization"]) == ("a", "Bearer b")


def test_updates_outlast_a_receiver_that_is_down_and_a_server_that_is_killed(
    pushing, database_kind, new_receiver
):
    server, receiver = pushing(database_kind, 0), new_receiver()
    planner, worker = server.agent(), server.agent()
    task = take(worker, send(planner, worker, receiver.url))
    logged(server, "push_undelivered", task["id"])
    add_chunk(worker, task, "one")
    ask(worker, task)
    ok(planner.move(task, "Working", message="That one"))
    finish(worker, take(worker, task))

    server.kill()
    receiver.open()
    server.advance(LEASE.total_seconds())
    server.start()

    states = [state for state, _ in groupby(told_by_the_end(receiver, task["id"]))]
    assert states == ["WORKING", "one", "INPUT_REQUIRED", "WORKING", "Done", "COMPLETED"]
    until(lambda: not owed(server, task["id"]), "the outbox to empty")


@pytest.mark.only("sqlite", "postgresql", "proxied")
def test_two_replicas_send_each_update_once_and_in_order(pushing, database_kind, receiver):
    first, second = pushing(database_kind, 0), pushing(database_kind, 1)
    planner, worker = first.agent(), first.agent()
    through = [worker, second.client(worker)]
    chunks = [str(number) for number in range(12)]
    # With the first notification open, both replicas are woken while a backlog waits.
    receiver.answering.clear()
    task = take(worker, send(planner, worker, receiver.url))
    receiver.gets()
    for number, text in enumerate(chunks):
        add_chunk(through[number % 2], task, text)
        if number == 6:
            receiver.answering.set()
    finish(through[1], task)

    assert told_by_the_end(receiver, task["id"]) == ["WORKING", *chunks, "Done", "COMPLETED"]


def test_a_replica_sends_what_another_died_with(pushing, database_kind, receiver):
    replicas = [pushing(database_kind, number) for number in (0, 1)]
    planner, worker = replicas[0].agent(), replicas[0].agent()
    receiver.answering.clear()
    task = take(worker, task_id := send(planner, worker, receiver.url))
    port = receiver.gets().from_port

    def is_sending(server):
        return any(each.laddr.port == port for each in psutil.Process(server.process.pid).net_connections())

    survivor, doomed = sorted(replicas, key=is_sending)
    doomed.kill()
    doomed.spawn()
    receiver.answering.set()
    survivor.advance(LEASE.total_seconds())
    finish(survivor.client(worker), task)

    assert told_by_the_end(receiver, task_id) == ["WORKING", "WORKING", "Done", "COMPLETED"]
    doomed.ready()


def test_a_retry_does_not_repeat_what_the_receiver_accepted(server, planner, worker, receiver):
    receiver.statuses = [200, 200, 503]
    task_id = send(planner, worker, receiver.url)
    finish(worker, take(worker, task_id))

    assert told_by_the_end(receiver, task_id) == ["WORKING", "Done", "COMPLETED"]
    assert logged(server, "push_undelivered", task_id)["cause"] == "it answered 503"


def test_a_receiver_that_hangs_delays_no_other(server, planner, worker, new_receiver, receiver):
    dead = new_receiver().open()
    dead.answering.clear()
    for _ in range(3 * PER_HOST):
        take(worker, task_id := send(planner, worker, dead.url))
    dead.gets(PER_HOST)

    configs(planner, "Create", task_id, url=receiver.url)
    finish(worker, worker.task(task_id))

    assert told_by_the_end(receiver, task_id) == ["Done", "COMPLETED"]
    assert len(dead.received) == PER_HOST
    assert f'"127.0.0.1:{dead.port}"' not in server.log, "it waited for a delivery to time out"
    dead.answering.set()


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_a_failure_and_is_not_followed(server, planner, worker, new_receiver, status):
    moved, elsewhere = new_receiver().open(), new_receiver().open()
    moved.statuses, moved.headers = [status], {"Location": elsewhere.url}
    take(worker, task_id := send(planner, worker, moved.url))

    assert logged(server, "push_undelivered", task_id)["cause"] == f"it answered {status}"
    assert not elsewhere.received


def test_loopback_is_refused_unless_it_is_allowed_at_the_time_of_sending(start_server, receiver):
    server = start_server(push_allow="127.0.0.1")
    planner, worker = server.agent(), server.agent()
    by_address = send(planner, worker, receiver.url)
    server.settings["push_allow"] = None
    server.restart()
    by_name = send(planner, worker, receiver.url.replace("127.0.0.1", "localhost"))

    error = configs(planner, "Create", by_name, url=receiver.url)["error"]
    assert error["code"] == INVALID
    assert "TASKWARD_PUSH_ALLOW" in error["message"]
    for task_id in (by_address, by_name):
        take(worker, task_id)
        assert "TASKWARD_PUSH_ALLOW" in logged(server, "push_undelivered", task_id)["cause"]
    assert not receiver.received


def test_the_connection_goes_to_the_vetted_address_and_past_any_proxy(new_receiver, receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", (proxy := new_receiver().open()).url)
    monkeypatch.setenv("no_proxy", "")
    host, asked = f"localhost:{receiver.port}", []
    secrets = dict.fromkeys(["token", "scheme", "credentials"])
    where = {"url": f"http://{host}/hook", "host": host, "legacy": False, "server_url": ""}
    target = Target(id="1", name="1", task_id="1", owner="planner", owner_kind=Kind.AGENT, **secrets, **where)

    async def resolve(name, port):
        asked.append(name)
        return ["127.0.0.1"]

    async def send_with_no_other_resolver():
        system = asyncio.get_running_loop().getaddrinfo

        async def getaddrinfo(name, *rest, **options):
            asked.append(name)
            return await system(name, *rest, **options)

        asyncio.get_running_loop().getaddrinfo = getaddrinfo
        await post(target, b"{}", ["localhost"], resolve)

    asyncio.run(send_with_no_other_resolver())

    assert asked == ["localhost"]
    assert [each.headers["Host"] for each in receiver.received] == [host]
    assert not proxy.received


def test_configs_are_created_read_listed_and_deleted(server, planner, worker, new_receiver):
    kept, deleted = new_receiver().open(), new_receiver().open()
    task_id = planner.submit(worker)["id"]
    given = {"url": kept.url, "token": "a", "authentication": {"scheme": "Basic", "credentials": "b"}}
    first = configs(planner, "Create", task_id, **given)["result"]
    second = configs(planner, "Create", task_id, id="mine", url=deleted.url)["result"]

    assert first == {"id": first["id"], "taskId": task_id, **given}
    assert configs(planner, "Get", task_id, id="mine")["result"] == second
    assert configs(planner, "List", task_id)["result"]["configs"] == [first, second]
    for _ in range(2):
        assert "error" not in configs(planner, "Delete", task_id, id="mine")
    assert configs(planner, "Get", task_id, id="mine")["error"]["code"] == NOT_FOUND

    finish(worker, take(worker, task_id))
    assert told_by_the_end(kept, task_id) == ["WORKING", "Done", "COMPLETED"]
    assert not deleted.received


def test_a_corrected_config_gets_what_the_wrong_one_missed(server, planner, worker, new_receiver, receiver):
    task_id = send(planner, worker, new_receiver().url, id="mine")
    finish(worker, take(worker, task_id))
    logged(server, "push_undelivered", task_id)

    configs(planner, "Create", task_id, id="mine", url=receiver.url)

    assert told_by_the_end(receiver, task_id) == ["WORKING", "Done", "COMPLETED"]


def test_only_its_owner_sees_or_deletes_a_config(server, planner, worker, receiver):
    task_id, stranger = send(planner, worker, receiver.url, id="mine", token="secret"), server.agent()

    for verb, params in {"Create": {"url": receiver.url}, "List": {}, "Delete": {"id": "mine"}}.items():
        assert configs(stranger, verb, task_id, **params)["error"]["code"] == NOT_FOUND
    for other in (stranger, worker, server.admin, server.agent(kind="observer")):
        assert configs(other, "Get", task_id, id="mine")["error"]["code"] == NOT_FOUND
        assert receiver.url not in str(configs(other, "List", task_id))
        configs(other, "Delete", task_id, id="mine")
    assert configs(planner, "Get", task_id, id="mine")["result"]["token"] == "secret"


def test_a_config_that_could_not_be_sent_is_refused_when_it_is_made(planner, worker, receiver):
    task_id = planner.submit(worker)["id"]
    wrong = [{"url": "hook"}, {"token": "a\r\nX: b"}, {"authentication": {"scheme": "A", "credentials": "é"}}]

    for fields in wrong:
        assert (
            configs(planner, "Create", task_id, **{"url": receiver.url} | fields)["error"]["code"] == INVALID
        )
    replies = [configs(planner, "Create", task_id, url=receiver.url) for _ in range(MOST_TARGETS + 1)]
    assert ["error" in reply for reply in replies] == [False] * MOST_TARGETS + [True]
