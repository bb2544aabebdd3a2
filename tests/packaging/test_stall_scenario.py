"""The benchmark's `stall` scenario still runs, and passes nothing in silence. Its waits are not judged."""

import time

from bench.load import Plan
from bench.scenarios import stall
from bench.scenarios.stall import timers
from bench.scenarios.stall.scene import Stories
from harness.servers import ok


def play(size=1):
    """The cell of each deed on SQLite, and whether none missed."""
    outcome = stall.run(Plan(size=size), ["sqlite"])
    rows = [line.split("|") for line in outcome.tables[0].splitlines()[3:]]
    return {row[1].strip(): row[2].strip() for row in rows}, outcome.targets[0].met


def test_every_deed_is_done_at_a_small_size(monkeypatch):
    # One server for all, so that each API is loaded once.
    together = Stories(**timers.STORIES.settings)
    for stories in stall.ALL_STORIES:
        for story in stories.on("sqlite"):
            together.add(story)
    monkeypatch.setattr(stall, "ALL_STORIES", [together])

    cells, _ = play(size=0.002)

    assert {deed.split(":")[0] for deed in cells} == {"REST", "A2A", "MCP", "Dashboard", "Timer"}
    assert {
        deed: cell for deed, cell in cells.items() if not cell.strip("*").replace(",", "").isdigit()
    } == {}


def test_a_long_wait_a_refusal_and_a_failure_are_each_a_miss(monkeypatch):
    stories = Stories()
    monkeypatch.setattr(stall, "ALL_STORIES", [stories])

    @stories.add
    def misbehave(scene):
        with scene.deed("Nothing", excused_seconds=60):
            pass
        with scene.deed("Hold the lock", excused_seconds=-0.9), scene.server.write_lock():
            time.sleep(1)
        with scene.deed("Disable the bystander"):
            scene.admin.delete("/v1/agents/bystander").raise_for_status()
        with scene.deed("Send nothing"):
            pass
        ok(scene.admin.get("/v1/tasks/nothing"))

    cells, met = play()

    assert "*" not in cells.pop("Nothing")
    assert cells.pop("Hold the lock").startswith("**")
    assert cells == {"Disable the bystander": "**refused**", "Send nothing": "**failed**"}
    assert not met
