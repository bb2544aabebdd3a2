"""Deeds with full batches, and with tasks that wait for one another."""

from concurrent.futures import ThreadPoolExecutor

from bench.scenarios.stall.calls import BATCH, a2a, claim_all, count, ids, mcp, move_all, send_all
from bench.scenarios.stall.scene import Scene, Stories
from harness.servers import ok
from harness.teams import finish, take, working

STORIES = Stories()
_MOST_DEPENDENCIES = 500


@STORIES.add
def many_dependents(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    first, second = working(planner, worker), planner.submit(worker)
    with scene.deed("REST: send 1,000 tasks that depend on the same two"):
        waiting = send_all(planner, worker, [{"dependsOn": ids([first, second])}] * scene.sized(BATCH))
    with scene.deed("MCP: complete a task with 1,000 dependents"):
        mcp(worker, "finish_task", taskId=first["id"], fence=first["fence"], output="Done")
    assert ids(planner.task(waiting[-1])["blockedBy"]) == [second["id"]]
    with scene.deed("A2A: cancel a task with 1,000 dependents"):
        a2a(planner, worker, "CancelTask", id=second["id"])
    assert planner.task(second)["state"] == "Canceled"
    form = scene.browser.form(f"/tasks/{second['id']}", "reassign")
    with scene.deed("Dashboard: retry a task with 1,000 dependents"):
        scene.browser.submit("reassign", form, to=worker.name)
    last = take(worker, planner.task(second)["replacedBy"])
    with scene.deed("REST: complete a task that frees 1,000 dependents"):
        finish(worker, last)
    with scene.deed("REST: claim 1,000 tasks that had dependencies"):
        held = claim_all(worker, len(waiting))
    with scene.deed("REST: cancel 1,000 held tasks"):
        move_all(planner, held, "Canceled")
    scene.settle()


@STORIES.add
def one_dependent_each(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = claim_all(worker, len(send_all(planner, worker, [{"maxAttempts": 2}] * scene.sized(BATCH))))
    with scene.deed("REST: send 1,000 tasks that each depend on another"):
        waiting = send_all(planner, worker, [{"dependsOn": [task["id"]]} for task in held])
    assert all(task["blockedBy"] for task in waiting)
    with scene.deed("REST: fail 1,000 tasks that are retried"):
        failed = move_all(worker, held, "Failed", message="No luck")
    assert all(task["replacedBy"] for task in failed)
    scene.settle()


@STORIES.add
def widest_dependencies(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = claim_all(worker, len(send_all(planner, worker, [{}] * scene.sized(_MOST_DEPENDENCIES))))
    fullest_batch = [{"dependsOn": ids(held)}] * scene.sized(20)
    waiting = [task for _ in range(4) for task in send_all(planner, worker, fullest_batch)]
    with scene.deed("REST: send 20 tasks that each depend on 500"):
        waiting += send_all(planner, worker, fullest_batch)
    with scene.deed("REST: complete 500 tasks that 100 depend on"):
        move_all(worker, held, "Completed", output="Done")
    with scene.deed("REST: claim 100 tasks that each depended on 500"):
        claim_all(worker, len(waiting))


@STORIES.add
def shared_dependents(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = claim_all(worker, len(send_all(planner, worker, [{}] * 10)))
    waiting = send_all(planner, worker, [{"dependsOn": ids(held)}] * scene.sized(BATCH))
    with (
        scene.deed("REST: ten completions at once, with the same 1,000 dependents"),
        ThreadPoolExecutor(10) as pool,
    ):
        list(pool.map(lambda task: finish(worker, task), held))
    assert not planner.task(waiting[-1]).get("blockedBy")


@STORIES.add
def batches_at_once(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    awaited = working(planner, worker)
    batch = [{"dependsOn": [awaited["id"]]}] * scene.sized(BATCH)
    with (
        scene.deed("REST: five callers each send 1,000 dependents of one task"),
        ThreadPoolExecutor(5) as pool,
    ):
        sent = list(pool.map(lambda _: send_all(planner, worker, batch), range(5)))
    with scene.deed("REST: complete a task that frees 5,000 dependents"):
        finish(worker, awaited)
        scene.until(lambda: not scene.server.sql("SELECT 1 FROM late_dependents LIMIT 1"))
    assert not any(planner.task(tasks[-1]).get("blockedBy") for tasks in sent)


@STORIES.add
def disabled_agent(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = claim_all(worker, len(send_all(planner, worker, [{}] * scene.sized(BATCH))))
    assert count(planner, "Working") == len(held)
    with scene.deed("REST: disable an agent that holds 1,000 tasks"):
        scene.admin.delete(f"/v1/agents/{worker.name}").raise_for_status()
    assert not ok(scene.admin.get(f"/v1/agents/{worker.name}"))["active"]
    scene.settle()
