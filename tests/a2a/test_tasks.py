"""Sending, resending, reading and listing, with the work done through REST."""

import asyncio
from datetime import datetime, timedelta

import pytest
from a2a.types import AgentCard, GetExtendedAgentCardRequest
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError, UnsupportedOperationError
from google.protobuf.json_format import ParseDict

from harness.servers import ok, refused, task_path, unique
from harness.teams import ask, finish, reassign, take
from harness.waiting import until
from tests.a2a.peers import BINDINGS, VERSION, drain, message, outline, parts_of, state, texts

pytestmark = pytest.mark.anyio
on_sqlite = pytest.mark.only("sqlite")


def ids(page):
    return [task["id"] for task in page["tasks"]]


@on_sqlite
async def test_a_card_needs_no_token_and_names_both_bindings(server, connect, planner):
    made = {"name": unique("reviewer"), "description": "Reviews patches", "skills": ["python"]}
    agent = server.client(ok(server.admin.post("/v1/agents", json=made), 201)["token"], made["name"])
    card = ok(server.client().get(f"/agents/{agent.name}/.well-known/agent-card.json"))
    assert (card["name"], card["description"]) == (agent.name, "Reviews patches")
    assert [skill["name"] for skill in card["skills"]] == ["python"]
    assert {face["protocolBinding"] for face in card["supportedInterfaces"]} == set(BINDINGS)

    peer = await connect(planner, agent)
    assert (await peer.client.get_extended_agent_card(GetExtendedAgentCardRequest())).name == agent.name


@on_sqlite
def test_a_card_has_the_fields_of_0_3_unless_1_0_is_asked_for(server):
    nobody, path = server.client(), "/.well-known/agent-card.json"
    either, new = nobody.get(path), nobody.get(path, headers=VERSION)
    assert (either.json()["url"], either.headers["vary"]) == (
        f"{server.url}/a2a",
        "A2A-Version, Authorization",
    )
    assert ParseDict(new.json(), AgentCard()).name == "Taskward"
    assert nobody.get(path, headers={"If-None-Match": either.headers["etag"]}).status_code == 304
    assert nobody.get(path, headers={"If-None-Match": new.headers["etag"]}).status_code == 200


@on_sqlite
async def test_the_teams_card_broadcasts_with_the_options_given(connect, planner, worker, queue):
    team = await connect(planner, None)
    task = await team.post(message("Anyone"), queue=queue, priority="high", ttlSeconds=600, maxAttempts=2)
    (held,) = worker.claim(queues=[queue])
    assert (held["id"], held["to"], held["priority"]) == (task["id"], "AGENT:*", "high")
    assert (held["maxAttempts"], bool(held["expiresAt"])) == (2, True)
    assert (await team.get(task))["metadata"]["taskward"]["assignee"] == worker.name
    # Its lease would lapse, and its retry go to a later test's worker.
    finish(worker, held)


async def test_one_message_sent_three_times_is_one_task(peer, planner, worker):
    same = message("Deploy")
    tasks = await asyncio.gather(*(peer.post(same) for _ in range(3)))
    assert [task["id"] for task in tasks] == [
        task["id"] for task in planner.walk("/v1/tasks", to=worker.name)
    ] * 3


@on_sqlite
async def test_a_resend_gets_the_result_but_other_content_or_another_caller_is_new(
    server, connect, peer, worker
):
    same = message("Deploy")
    task = await peer.post(same)
    finish(worker, take(worker, task))
    again = await peer.send(same)
    assert (again["id"], state(again)) == (task["id"], "COMPLETED")

    changed = await peer.post(same | {"parts": [{"text": "Roll back"}]})
    foreign = await (await connect(server.agent(), worker)).post(same)
    assert len({task["id"], changed["id"], foreign["id"]}) == 3


@on_sqlite
async def test_a_resent_answer_does_not_answer_the_next_question(peer, worker):
    task = await peer.post(message("Clean up"))
    ask(worker, take(worker, task))
    answer = message("Yes", taskId=task["id"])
    await peer.post(answer)
    ask(worker, take(worker, task))
    assert state(await peer.post(answer)) == "INPUT_REQUIRED"


@on_sqlite
async def test_a_message_to_a_working_task_joins_its_history(peer, worker):
    task = await peer.post(message("Write", contextId="book"))
    held = take(worker, task)
    after = await peer.post(message("In French", taskId=task["id"]))
    assert (state(after), after["contextId"]) == ("WORKING", "book")
    assert [texts(said) for said in after["history"]] == [["Write"], ["In French"]]
    assert [texts(said) for said in (await peer.get(task, historyLength=1))["history"]] == [["In French"]]
    assert "history" not in await peer.get(task, historyLength=0)

    with pytest.raises(InvalidParamsError):
        await peer.post(message("In Dutch", taskId=task["id"], contextId="another"))
    finish(worker, held)


@on_sqlite
async def test_an_ended_task_takes_no_message_and_no_subscriber(peer, worker):
    task = await peer.post(message("Write"))
    held = take(worker, task)
    await peer.cancel(task)
    refused(worker.move(held, "Completed", fence=held["fence"]), 409, "invalid_transition")
    assert state(await peer.get(task)) == "CANCELED"
    with pytest.raises(UnsupportedOperationError):
        await peer.post(message("More", taskId=task["id"]))
    with pytest.raises(UnsupportedOperationError):
        await drain(peer.subscribe(task))


@on_sqlite
async def test_anothers_task_is_not_found(server, connect, peer, worker):
    task = await peer.post(message("Private"))
    stranger = await connect(server.agent(), worker)
    for attempt in (
        stranger.get,
        stranger.cancel,
        lambda task: drain(stranger.subscribe(task)),
        lambda task: stranger.post(message("Mine", taskId=task["id"])),
    ):
        with pytest.raises(TaskNotFoundError):
            await attempt(task)
    assert ids(await stranger.list()) == []


@on_sqlite
async def test_an_expired_task_is_canceled_with_its_reason(clocked_server, connect):
    planner = clocked_server.agent()
    peer = await connect(planner, clocked_server.agent())
    task = await peer.post(message("Soon"), ttlSeconds=60)
    clocked_server.advance(61)
    until(lambda: planner.task(task)["state"] == "Expired")
    task = await peer.get(task)
    truth = task["metadata"]["taskward"]
    assert (state(task), truth["state"], truth["reason"]) == ("CANCELED", "Expired", "expired")
    assert ids(await peer.list(status="TASK_STATE_CANCELED")) == [task["id"]]


@pytest.mark.rule
async def test_a_retry_stays_live_under_its_first_id(peer, worker):
    task = await peer.post(message("Flaky"), maxAttempts=2)
    stream = peer.subscribe(task)
    await anext(stream)
    finish(worker, take(worker, task), "Failed", output=None, message="Timed out")
    assert state(await peer.get(task)) in ("SUBMITTED", "WORKING")
    assert ids(await peer.list(status="TASK_STATE_FAILED")) == []

    (second,) = worker.claim(queues=["default"], wait=10)
    assert second["id"] != task["id"]
    finish(worker, second)
    events = await drain(stream)
    assert "FAILED" not in outline(events)
    assert outline(events)[-2:] == ["output", "COMPLETED"]
    assert {update["taskId"] for event in events for update in event.values()} == {task["id"]}
    assert [(each["id"], state(each)) for each in (await peer.list())["tasks"]] == [(task["id"], "COMPLETED")]


@on_sqlite
async def test_a_reassigned_task_is_answered_and_cancelled_under_its_first_id(server, peer, planner):
    task, other = await peer.post(message("Port it")), server.agent()
    replacement = reassign(planner, task, other)["replacementTaskId"]
    ask(other, take(other, replacement))
    now = await peer.get(task)
    assert (now["id"], state(now)) == (task["id"], "INPUT_REQUIRED")
    assert now["metadata"]["taskward"]["assignee"] == other.name

    await peer.post(message("The first", taskId=task["id"]))
    assert take(other, replacement)["message"] == "The first"
    assert (await peer.cancel(task))["id"] == task["id"]
    assert planner.task(replacement)["state"] == "Canceled"


async def test_a_list_pages_by_newest_status_and_filters(peer, worker):
    first, second, third = [await peer.post(message("Work", contextId=name)) for name in "aab"]
    finish(worker, take(worker, first))

    page = await peer.list(pageSize=2)
    last = await peer.list(pageSize=2, pageToken=page["nextPageToken"])
    assert ids(page) + ids(last) == [first["id"], third["id"], second["id"]]
    assert (page["totalSize"], last["nextPageToken"]) == (3, "")
    assert "artifacts" not in page["tasks"][0]

    assert ids(await peer.list(contextId="a")) == [first["id"], second["id"]]
    assert ids(await peer.list(statusTimestampAfter=page["tasks"][0]["status"]["timestamp"])) == [first["id"]]
    (done,) = (await peer.list(status="TASK_STATE_COMPLETED", includeArtifacts=True, historyLength=0))[
        "tasks"
    ]
    assert (parts_of(done), "history" in done) == ({"output": [{"text": "Done"}]}, False)
    assert ids(await peer.list(status="TASK_STATE_AUTH_REQUIRED")) == []


@pytest.mark.parametrize("binding", BINDINGS[:1])
async def test_a_note_moves_the_status_time_and_the_list_but_not_rests_time(peer, planner, worker):
    first, second = [take(worker, await peer.post(message("Work"))) for _ in range(2)]
    stream = peer.subscribe(first)
    await anext(stream)
    before = await peer.list()
    assert ids(before) == [second["id"], first["id"]]

    ok(worker.patch(task_path(first), json={"fence": first["fence"], "message": "Half"}))
    noted = (await anext(stream))["statusUpdate"]["status"]
    await stream.aclose()
    await peer.post(message("Hurry", taskId=first["id"]))
    assert (await peer.get(first))["status"] == noted

    page = await peer.list(pageSize=1)
    rest = await peer.list(pageSize=1, pageToken=page["nextPageToken"])
    assert (ids(page), ids(rest)) == ([first["id"]], [second["id"]])
    assert page["tasks"][0]["status"] == noted
    at = datetime.fromisoformat(noted["timestamp"])
    assert ids(await peer.list(statusTimestampAfter=noted["timestamp"])) == [first["id"]]
    assert ids(await peer.list(statusTimestampAfter=(at + timedelta(microseconds=1)).isoformat())) == []

    assert planner.task(first)["lastModifiedAt"] == first["lastModifiedAt"]
    assert not list(planner.walk("/v1/tasks", to=worker.name, modifiedAfter=second["lastModifiedAt"]))
