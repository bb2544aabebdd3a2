"""Deeds of the server itself: timers with 1,000 or more rows due at once."""

from bench.scenarios.stall.calls import BATCH, claim_all, count, move_all, send_all, send_large
from bench.scenarios.stall.scene import Scene, Stories
from harness.teams import HOUR, Team

_DAY = 24 * HOUR

STORIES = Stories(retention_days=0.25)


@STORIES.add
def everything_comes_due(scene: Scene) -> None:
    team, tasks = Team(scene.server, maxAttempts=2), scene.sized(BATCH)
    planner, worker = team.coordinator, team.worker
    expiring = send_all(planner, team.other, [{"runId": team.id, "ttlSeconds": 300}] * tasks)
    send_all(planner, team.other, [{"runId": team.id, "dependsOn": [task["id"]]} for task in expiring])
    with scene.deed("Timer: 1,000 tasks of a run expire, each with a dependent"):
        scene.advance(300)
        scene.until(lambda: count(planner, "Expired") == tasks)
    claim_all(worker, len(send_all(planner, worker, [{"runId": team.id}] * tasks)), lease=300)
    with scene.deed("Timer: 1,000 leases of a run lapse"):
        scene.advance(300)
        scene.until(lambda: count(planner, "Failed") == tasks)
    with scene.deed("Timer: 1,000 receipts time out, and 1,000 retries come due"):
        scene.settle()
    receipts = list(team.admin.walk("/v1/handoffs", runId=team.id, limit=500))
    assert [receipt["sloMissed"] for receipt in receipts] == [True] * tasks


@STORIES.add
def retention(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    held = claim_all(worker, len(send_large(planner, worker, scene.sized(BATCH), 3000)))
    move_all(worker, held, "Completed", output="Done")
    with scene.deed("Timer: retention deletes 1,000 tasks, with events and keys"):
        scene.advance(1.1 * _DAY)
        scene.until(lambda: count(planner, "Completed") == 0)
