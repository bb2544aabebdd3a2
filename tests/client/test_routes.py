from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice

import pytest

from harness.servers import ok, unique
from harness.waiting import until
from taskward.client import calls, errors
from taskward.client.routes.events import Frames
from taskward.wire import Artifact, Check, Code, Kind, Problem, State
from tests.client.proxy import DROP, PASS, Cut

AWKWARD = {"nul": "a\0b", "big": [2**64 + 1, -(10**400)], "snake_case": "\u2028\r\n😀", "f": 0.1, "no": None}


def test_a_task_goes_through_a_question_to_its_result(connect, server, planner, worker):
    sender, doer = connect(server, planner), connect(server, worker)
    # Other tests leave broadcasts on the shared server.
    offered = doer.pulse().claimable
    task = sender.send(worker.name, "Port it", priority="high", context_id="c", ttl_seconds=600)
    assert (task.originator, task.assignee, task.context_id) == (planner.name, worker.name, "c")
    assert doer.pulse().claimable == offered + 1
    doer.start(task.id)
    doer.note(task.id, "Half way", artifacts=[Artifact("log", "text/plain", text="ok")])
    assert doer.ask(task.id, "Which port?").state is State.INPUT_REQUIRED
    assert sender.answer(task.id, "8750").message == "8750"
    doer.complete(task.id, {"port": 8750}, check=Check("make test", 0))

    done = sender.get_task(task.id)
    assert (done.state, done.output, done.check.exit_code) == (State.COMPLETED, {"port": 8750}, 0)
    assert [artifact.text for artifact in done.artifacts] == ["ok"]
    assert [e.message for e in sender.history(task.id) if e.message] == ["Half way", "Which port?", "8750"]
    assert sender.count_tasks(originator=planner.name).completed == 1


def test_each_ending_has_its_method(connect, server, planner, worker):
    sender, doer = connect(server, planner), connect(server, worker)
    first, second, third = (planner.submit(worker)["id"] for _ in range(3))
    doer.start(first)
    ended = [doer.fail(first, "a"), doer.reject(second, "b"), sender.cancel(third, "c")]
    assert [(t.state, t.message) for t in ended] == [("Failed", "a"), ("Rejected", "b"), ("Canceled", "c")]


def test_an_answer_never_claims(connect, server, planner, worker):
    with pytest.raises(errors.StateMismatch):
        connect(server, worker).answer(planner.submit(worker)["id"], "Yes")


def test_content_comes_back_exactly(connect, server, planner, worker):
    task = connect(server, planner).send(worker.name, body="\0", input=AWKWARD, metadata=AWKWARD)
    doer = connect(server, worker)
    doer.start(task.id)
    done = doer.complete(task.id, AWKWARD)
    assert (done.body, done.input, done.metadata, done.output) == ("\0", AWKWARD, AWKWARD, AWKWARD)


def test_output_that_is_false_is_still_output(connect, server, planner, worker):
    doer = connect(server, worker)
    for output in (0, False, "", [], {}):
        task = doer.start(planner.submit(worker)["id"])
        assert repr(doer.complete(task.id, output).output) == repr(output)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"input": {"scores": [1, float("nan")]}}, r"input.scores\[1\] is nan"),
        ({"metadata": {"x": float("-inf")}}, "metadata.x is -inf"),
        ({"input": Artifact("a", "b", data=float("nan"))}, "input.data is nan"),
        ({"body": "\udc80"}, "body is not valid Unicode"),
        ({"input": {"raw": b"bytes"}}, "input.raw has the type bytes"),
    ],
)
def test_content_that_json_cannot_hold_is_named_and_never_sent(connect, proxy, planner, fields, said):
    with pytest.raises(errors.InvalidContent, match=said):
        connect(proxy, planner).send("*", "A task", **fields)
    assert proxy.seen == []


def test_content_that_holds_itself_is_refused(connect, proxy, planner):
    circle = []
    circle.append(circle)
    with pytest.raises(errors.InvalidContent, match="holds itself"):
        connect(proxy, planner).send("*", input=circle)


@pytest.mark.parametrize("task_id", ["..", ".", "../me", "a?b#c", "100%"])
def test_any_id_stays_one_segment_of_the_path(connect, proxy, planner, task_id):
    with pytest.raises(errors.NotFound):
        connect(proxy, planner).get_task(task_id)
    assert proxy.seen[0].path.count("/") == 3
    assert not proxy.seen[0].path.endswith(".")
    assert "?" not in proxy.seen[0].path


def test_times_keep_their_offset_in_bodies_and_filters(connect, server, planner, worker):
    client, east = connect(server, planner), timezone(timedelta(hours=9))
    deadline = datetime(2999, 1, 1, tzinfo=east)
    task = client.send(worker.name, "A task", expires_at=deadline)
    assert task.expires_at == deadline
    before = (task.sent_at - timedelta(minutes=1)).astimezone(east)
    assert [t.id for t in client.list_tasks(to=worker.name, modified_after=before)] == [task.id]
    assert not list(client.list_tasks(to=worker.name, modified_after=datetime.now(UTC) + timedelta(hours=1)))


def test_a_list_follows_pages_and_stops_at_its_limit(connect, server, planner, worker, monkeypatch):
    monkeypatch.setattr(calls, "LARGEST_PAGE", 2)
    newest_first = [planner.submit(worker)["id"] for _ in range(5)][::-1]
    client = connect(server, planner)
    found = client.list_tasks(to=worker.name, state=[State.SUBMITTED, "working"])
    assert [task.id for task in found] == newest_first
    assert [task.id for task in client.list_tasks(to=worker.name, limit=3)] == newest_first[:3]


def test_every_code_has_an_error_class_of_its_own():
    def error(code):
        return errors.ApiError.of(Problem(type="", title="", status=400, code=code, detail="Do this."))

    for code in Code:
        assert type(error(code)) is getattr(errors, code.title().replace("_", ""))
    newer = error("from_a_newer_server")
    assert (type(newer), newer.code, str(newer)) == (errors.ApiError, "from_a_newer_server", "Do this.")


def test_a_conflict_carries_the_task_and_bad_input_its_fields(connect, server, planner, worker):
    task = planner.submit("*", queue=unique("queue"))
    ok(worker.move(task, "Working"))
    loser = connect(server, server.agent())
    with pytest.raises(errors.AlreadyClaimed) as conflict:
        loser.start(task["id"])
    assert conflict.value.task.assignee == worker.name
    with pytest.raises(errors.InvalidRequest) as invalid:
        loser.send("*", "A task", priority="urgent")
    assert [error.field for error in invalid.value.errors] == ["priority"]


def test_expected_version_guards_a_write(connect, server, planner, worker):
    client, task = connect(server, planner), planner.submit(worker)
    with pytest.raises(errors.VersionMismatch):
        client.cancel(task["id"], expected_version=task["version"] + 1)
    assert client.cancel(task["id"], expected_version=task["version"]).state is State.CANCELED


def test_identities_and_queues_are_managed(connect, server):
    admin, name = connect(server, server.admin), unique("reader")
    made = admin.register_agent(f"@{name.upper()}", kind=Kind.OBSERVER, skills=["audits"])
    assert connect(server, made).me() == admin.get_agent(name)
    assert name in [agent.name for agent in admin.list_agents()]
    second = admin.issue_token(name)
    admin.revoke_token(name, made.token_id)
    assert [token.id for token in admin.list_tokens(name)] == [second.id]
    admin.dismiss_failures(name)
    admin.disable_agent(name)
    assert not admin.get_agent(name).active

    queue = admin.set_queue(name, default_ttl_seconds=90)
    assert admin.get_queue(name).default_ttl_seconds == 90
    assert queue in admin.list_queues()


def test_waiting_is_one_long_poll_for_each_change(connect, proxy, planner, worker):
    task = planner.submit(worker)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(connect(proxy, planner).wait, task["id"], timeout=30)
        for polls, state in enumerate(["Working", "Completed"], start=2):
            until(lambda polls=polls: len(proxy.seen) == polls)
            ok(worker.move(task, state))
        assert waiting.result().state is State.COMPLETED
    assert len(proxy.seen) == 3


def test_waiting_ends_at_its_timeout_or_if_asked_at_a_question(connect, server, planner, worker):
    client, task = connect(server, planner), planner.submit(worker)
    ok(worker.move(task, "Working"))
    ok(worker.move(task, "InputRequired", message="Which?"))
    with pytest.raises(errors.WaitTimeout) as timeout:
        client.wait(task["id"], timeout=0.1)
    assert timeout.value.task.state is State.INPUT_REQUIRED
    assert client.wait(task["id"], questions=True).message == "Which?"


def test_a_wait_longer_than_the_server_takes_is_cut_into_polls(connect, proxy, worker, monkeypatch):
    monkeypatch.setattr(calls, "LONGEST_POLL", 0.05)
    assert connect(proxy, worker).claim_tasks(queues=unique("queue"), wait=0.5) == []
    assert len({seen.headers["Idempotency-Key"] for seen in proxy.seen}) == len(proxy.seen) > 1


def test_listed_events_follow_their_cursor(connect, proxy, planner, worker):
    client = connect(proxy, planner)
    cursor = client.event_cursor()
    ids = [planner.submit(worker)["id"] for _ in range(2)]
    assert [event.task_id for event in client.list_events(cursor)] == ids
    following = client.list_events(cursor, follow=True)
    assert [event.task_id for event in islice(following, 2)] == ids
    proxy.script = [DROP]
    later = planner.submit(worker)
    assert next(following).task_id == later["id"]


def test_a_cut_stream_resumes_with_no_event_missed_or_repeated(connect, proxy, planner, worker):
    cursor = planner.head_cursor()
    ids = [planner.submit(worker)["id"] for _ in range(5)]
    proxy.script = [Cut(2), DROP, Cut(1)]
    events = islice(connect(proxy, planner).stream_events(cursor), 5)
    assert [event.task_id for event in events] == ids
    assert len(proxy.seen) == 4


def test_a_stream_from_now_misses_nothing_when_it_drops_before_an_event(connect, proxy, planner, worker):
    planner.submit(worker)
    meanwhile = []
    proxy.script = [PASS, lambda: meanwhile.append(planner.submit(worker)["id"])]
    assert [next(connect(proxy, planner).stream_events("now")).task_id] == meanwhile


def test_a_cursor_that_is_not_kept_ends_the_stream(connect, server, planner):
    with pytest.raises(errors.CursorExpired):
        next(connect(server, planner).stream_events(10**12))


def test_frames_are_found_wherever_the_bytes_are_cut():
    stream = ': hello\r\n\r\nid: 1\ndata: "a\u2028b"\n\ndata:[1,\r\ndata: 2]\r\n\r\ndata: cut'.encode()
    for size in range(1, len(stream)):
        frames = Frames()
        found = [data for at in range(0, len(stream), size) for data in frames.add(stream[at : at + size])]
        assert found == ['"a\u2028b"'.encode(), b"[1,\n2]"]


def test_a_workspace_is_made_archived_and_restored(connect, server):
    admin, name = connect(server, server.admin), unique("team")
    made = admin.create_workspace(name)
    inside = connect(server, server.client(admin.issue_workspace_token(name).token))
    assert (inside.workspace, inside.me().name, admin.workspace) == (name, made.operator, "default")
    assert inside.token != made.token
    assert admin.archive_workspace(name).archived_at == admin.get_workspace(name).archived_at is not None
    with pytest.raises(errors.Unauthorized):
        inside.me()
    assert admin.restore_workspace(name) in list(admin.list_workspaces())
    assert inside.me().name == made.operator
