"""Deeds with runs of thousands of tasks."""

from bench.scenarios.stall.calls import BATCH, Json, claim_all, count, ids, mcp, move_all, send_all
from bench.scenarios.stall.scene import Scene, Stories
from harness.servers import ok, task_path
from harness.teams import Team, receipt_of, report

STORIES = Stories()


def _send(team: Team, each_fields: list[Json]) -> list[Json]:
    return send_all(team.coordinator, team.worker, [{"runId": team.id, **fields} for fields in each_fields])


def _held(team: Team, tasks: int) -> list[Json]:
    return claim_all(team.worker, len(_send(team, [{}] * tasks)))


@STORIES.add
def stopped_and_archived(scene: Scene) -> None:
    team, tasks = Team(scene.server), scene.sized(BATCH)
    with scene.deed("REST: send 1,000 tasks in a run"):
        _send(team, [{}] * tasks)
    with scene.deed("REST: claim 1,000 tasks of a run"):
        held = claim_all(team.worker, tasks)
    _send(team, [{"dependsOn": [task["id"]]} for task in held])
    with scene.deed("REST: begin a turn in a run of 2,000"):
        _, in_turn = team.turn()
    # A turn may observe again only after news.
    team.tell()
    with scene.deed("MCP: observe a run of 2,000"):
        assert "Ship it" in mcp(in_turn, "observe_run")
    with scene.deed("REST: stop a run with 1,000 held and 1,000 waiting"):
        team.steer("stop")
    assert count(team.admin, "Canceled", runId=team.id) == tasks
    scene.settle()
    with scene.deed("Dashboard: open each page of a run of 3,000"):
        for tab in ("", "/tasks", "/graph", "/timeline", "/turns"):
            scene.browser.open(f"/runs/{team.id}{tab}", "Ship it")
        for path in ("/", "/runs"):
            scene.browser.open(path, "Ship it")
    with scene.deed("REST: resume a run of 3,000"):
        assert team.steer("resume")["state"] == "active"
    with scene.deed("REST: archive a run of 3,000"):
        team.steer("archive")
    assert count(team.admin, "Canceled", runId=team.id) == 3 * tasks


@STORIES.add
def wide_run(scene: Scene) -> None:
    team = Team(scene.server)
    held = _held(team, scene.sized(500))
    _send(team, [{"dependsOn": ids(held)}] * 2)
    form = scene.browser.form(f"/runs/{team.id}", "archive")
    with scene.deed("Dashboard: archive a run where two tasks depend on 500"):
        scene.browser.submit("archive", form, sure="on")
    assert count(team.admin, "Canceled", runId=team.id) == len(held) + 2
    scene.settle()


@STORIES.add
def over_budget(scene: Scene) -> None:
    team = Team(scene.server, budgetUsd=1)
    held = _held(team, scene.sized(BATCH))
    call = {"key": "call", "costUsd": 2, "fence": held[0]["fence"]}
    with scene.deed("REST: spend the budget of a run with 1,000 held"):
        team.worker.post(f"{task_path(held[0])}/usage", json=call).raise_for_status()
    assert count(team.admin, "Canceled", runId=team.id) == len(held)
    scene.settle()


@STORIES.add
def delivered(scene: Scene) -> None:
    team = Team(scene.server)
    stopped = team.working()
    ok(team.admin.post(f"{task_path(stopped)}/handoffs", json={"action": "remove_from_scope"}), 201)
    with scene.deed("REST: send 1,000 tasks in a run with an open receipt"):
        waiting = _send(team, [{}] * scene.sized(BATCH))
    assert waiting[-1]["blockedBy"]
    receipt = receipt_of(team.admin, stopped)
    with scene.deed("REST: confirm a stop that 1,000 tasks wait for"):
        ok(report(team.worker, receipt))
    held = claim_all(team.worker, len(waiting))
    with scene.deed("REST: complete 1,000 tasks of a run"):
        move_all(team.worker, held, "Completed", output="Done")
    with scene.deed("REST: certify a run of 1,000"):
        team.complete(team.admin).raise_for_status()
    assert team.run["state"] == "closed"
