"""Deeds of one caller with the largest requests and replies."""

import json
from concurrent.futures import ThreadPoolExecutor

from bench.scenarios.stall.calls import (
    A2A_HEADERS,
    BATCH,
    MCP_HEADERS,
    Json,
    a2a,
    a2a_message,
    claim_all,
    count,
    keyed,
    mcp,
    move_all,
    rpc,
    send_large,
    text,
    tool_call,
)
from bench.scenarios.stall.scene import Scene, Stories
from harness.boards import Forum, upload
from harness.servers import ok, task_path
from harness.teams import working

STORIES = Stories()


def _rows(scene: Scene) -> Json:
    """3.5 MB of JSON."""
    return {"rows": [{"id": number, "name": f"row {number}"} for number in range(scene.sized(100_000))]}


@STORIES.add
def many_rows(scene: Scene) -> None:
    planner, worker, rows = scene.server.agent(), scene.server.agent(), _rows(scene)
    with scene.deed("REST: send and read 100,000 JSON rows"):
        assert planner.task(planner.submit(worker, input=rows))["input"] == rows
    with scene.deed("A2A: send 100,000 JSON rows"):
        task = a2a(planner, worker, "SendMessage", **a2a_message({"data": rows}))["task"]
    assert planner.task(task)["input"] == rows
    with scene.deed("A2A: read 100,000 JSON rows"):
        assert a2a(planner, worker, "GetTask", id=task["id"])["history"][0]["parts"][0]["data"] == rows
    with scene.deed("MCP: send and read 100,000 JSON rows"):
        sent = json.loads(mcp(planner, "send_task", to=worker.name, input=rows))
        assert "row 0" in mcp(planner, "read_task", taskId=sent["id"])
    assert planner.task(sent)["input"] == rows
    with scene.deed("Dashboard: open a task with 100,000 JSON rows"):
        scene.browser.open(f"/tasks/{task['id']}", worker.name)
        scene.browser.open(f"/texts/task/{task['id']}?at=input", "row 0")


@STORIES.add
def rows_in_odd_places(scene: Scene) -> None:
    planner, worker, rows = scene.server.agent(), scene.server.agent(), _rows(scene)
    with scene.deed("A2A: send 100,000 JSON rows as metadata, by HTTP+JSON"):
        path, send = (
            f"/agents/{worker.name}/a2a/rest/message:send",
            a2a_message({"text": "Work"}, metadata=rows),
        )
        ok(planner.post(path, json=send, headers=A2A_HEADERS))
    with scene.deed("REST: send a list of 1,300,000 empty lists"):
        lists = json.dumps([[]] * scene.sized(1_300_000), separators=(",", ":"))
        content = f'{{"to": "{worker.name}", "input": {{"lists": {lists}}}}}'
        sent = planner.post("/v1/tasks", content=content, headers={"Content-Type": "application/json"})
        assert sent.status_code == 201
    assert count(planner, "Submitted") == 2


@STORIES.add
def refused_requests(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    unknown = {f"field{number}": number for number in range(scene.sized(150_000))}
    with scene.deed("REST: be refused 150,000 unknown fields"):
        ok(planner.post("/v1/tasks", json={"to": worker.name, "subject": "Work", **unknown}), 422)
    with scene.deed("A2A: be refused 150,000 empty parts"):
        send = rpc("SendMessage", **a2a_message(*[{}] * len(unknown)))
        assert "error" in planner.post(f"/agents/{worker.name}/a2a", json=send, headers=A2A_HEADERS).json()
    with scene.deed("MCP: be refused 150,000 unknown arguments"):
        call = tool_call("send_task", to=worker.name, subject="Work", **unknown)
        assert ok(planner.post("/mcp", json=call, headers=MCP_HEADERS))["result"]["isError"]
    with scene.deed("REST: be refused a header of 1 MB"):
        assert planner.get("/v1/me", headers={"Padding": "x" * 1_000_000}).status_code == 413
    assert count(planner, "Submitted") == 0


@STORIES.add
def largest_result(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    task = working(planner, worker)

    def add_artifacts() -> None:
        artifacts = [{"name": "log", "text": text(3900)} for _ in range(scene.sized(BATCH))]
        change = {"fence": task["fence"], "artifacts": artifacts}
        worker.patch(task_path(task), json=change, headers=keyed()).raise_for_status()

    for _ in range(7):
        add_artifacts()
    with scene.deed("REST: add 1,000 artifacts, for a result of 32 MB"):
        add_artifacts()
    with scene.deed("MCP: complete a task with a result of 32 MB"):
        mcp(worker, "finish_task", taskId=task["id"], fence=task["fence"], output="Done")
    with scene.deed("A2A: read a result of 32 MB"):
        artifacts = a2a(planner, worker, "GetTask", id=task["id"])["artifacts"]
    assert sum(len(each["parts"]) for each in artifacts) == 8 * scene.sized(BATCH) + 1
    with scene.deed("Dashboard: open a task with a result of 32 MB"):
        scene.browser.open(f"/tasks/{task['id']}", "Completed")


@STORIES.add
def notes_on_large_results(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = [working(planner, worker) for _ in range(3)]
    for task in held * 8:
        log = {"name": "log", "text": f"\x1b[32m\N{ROCKET}\x1b[0m\r\n{text(scene.sized(3_000_000))}"}
        change = {"fence": task["fence"], "artifacts": [log]}
        worker.patch(task_path(task), json=change, headers=keyed()).raise_for_status()

    def add_notes(task: Json) -> None:
        note = {"fence": task["fence"], "message": "Going on"}
        for _ in range(2):
            worker.patch(task_path(task), json=note, headers=keyed()).raise_for_status()

    with (
        scene.deed("REST: notes on three tasks at once, each with 24 MB of logs"),
        ThreadPoolExecutor() as pool,
    ):
        list(pool.map(add_notes, held))


@STORIES.add
def large_claims(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    tasks = len(send_large(planner, worker, scene.sized(BATCH), 15_000))
    with scene.deed("REST: claim 1,000 tasks of 15 kB"):
        held = claim_all(worker, tasks)
    with scene.deed("REST: complete 1,000 tasks of 15 kB"):
        move_all(worker, held, "Completed", output="Done")
    tasks = len(send_large(planner, worker, scene.sized(20), 3_900_000))
    with scene.deed("REST: claim 20 tasks of 4 MB"):
        # A reply may hold fewer than were asked for.
        while tasks:
            won = worker.claim(limit=tasks)
            assert won
            tasks -= len(won)


@STORIES.add
def files_and_transcripts(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    task, content = working(planner, worker), text(scene.sized(25 * 2**20)).encode()
    with scene.deed("REST: upload and download a file of 25 MiB"):
        assert worker.get(f"/v1/files/{upload(worker, content)}").content == content
    entries = [{"kind": "stdout", "text": text(3900)} for _ in range(scene.sized(BATCH))]
    with scene.deed("REST: add 24 MB to a transcript, 1,000 entries at a time"):
        for batch in range(1, 7):
            added = {"batch": batch, "entries": entries, "fence": task["fence"]}
            worker.post(f"{task_path(task)}/transcript", json=added).raise_for_status()
    with scene.deed("Dashboard: download a transcript of 20 MiB"):
        scene.browser.open(f"/tasks/{task['id']}/transcript/download", entries[-1]["text"])


@STORIES.add
def long_posts(scene: Scene) -> None:
    author = scene.server.agent()
    forum, posts = Forum(author), scene.sized(20)
    for _ in range(posts):
        forum.post(author, "Finding " + "*a* [b](c) `d` " * 6600)
    with scene.deed("REST: post 100,000 characters, and search for one"):
        forum.post(author, text(100_000))
        assert ok(author.get("/v1/search", params={"q": "g", "limit": 100}))["items"]
    with scene.deed("Dashboard: open a topic with 20 posts of 100 kB of Markdown"):
        scene.browser.open(f"/topics/{forum.topic['id']}", "Finding")


@STORIES.add
def batch_of_calls(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    calls = [tool_call("send_task", to=worker.name, body=text(75_000)) for _ in range(scene.sized(50))]
    with scene.deed("MCP: send a batch of 50 calls of 75 kB"):
        replies = ok(planner.post("/mcp", json=calls, headers=MCP_HEADERS))
    refused = [each for each in replies if "error" in each or each["result"].get("isError")]
    assert not refused, f"{len(refused)} calls were refused, the first with {refused[0]}"
    assert count(planner, "Submitted") == len(calls)
