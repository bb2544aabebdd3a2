"""A standing `up` and a schedule, night after night."""

import asyncio
import socket
from datetime import timedelta

import pytest

from harness.databases import Database
from harness.runners import lives, pid_in
from harness.waiting import until
from taskward.cli.main import run as taskward
from taskward.client import Client
from taskward.home import Home, write_line
from taskward.team import home_server
from taskward.team.run_files import RunFiles

GOAL = "test -e $NOTES/quiet || echo newer >> versions.txt"


class Nights:
    def __init__(self, home, client):
        self.client, self._database = client, Database(f"sqlite:///{home.database}")
        self._moved_to = client.get_schedule("deps").created_at

    def go_to(self, moment):
        self._database.advance((moment - self._moved_to).total_seconds())
        self._moved_to = moment

    def next(self):
        """Moves the clock to two at night, and returns that slot."""
        self.go_to(at := self.client.get_schedule("deps").next_at)
        return self.slot(at)

    def slot(self, at):
        def decided():
            return next((s for s in self.client.get_schedule("deps").slots if s.scheduled_at == at), None)

        return until(decided, "the slot")


@pytest.fixture
def nights(repository, capsys):
    """One command in a new repository, with no server and no team yet."""
    home = Home.locate()
    try:
        # The home's last port is taken, so its server gets a free one, and not the usual one.
        with socket.socket() as taken:
            taken.bind(("127.0.0.1", 0))
            write_line(home.server_url, f"http://127.0.0.1:{taken.getsockname()[1]}")
            when = ["--cron", "0 2 * * *", "--timezone", "America/New_York"]
            assert taskward(["schedule", "add", "deps", *when, GOAL]) == 0
        assert "No `taskward up` is standing by" in capsys.readouterr().err
        with Client() as client:
            yield Nights(home, client)
    finally:
        asyncio.run(home_server.stop(home))


def test_each_night_gets_its_own_branch_from_the_base_as_it_then_is(repository, nights, capsys):
    up, runs = repository.up().says("Standing by"), []
    for night in ("first", "second"):
        base = repository.commit("versions.txt", f"{night}\n")
        slot = nights.next()
        up.says(f"Run {slot.run_id[-8:]} is delivered")

        runs.append(run := nights.client.get_run(slot.run_id))
        assert (run.schedule, run.scheduled_at) == ("deps", slot.scheduled_at)
        assert repository.git("rev-parse", f"{run.repository.branch}^", "main").split() == [base, base]
        assert repository.git("show", f"{run.repository.branch}:versions.txt") == f"{night}\nnewer"

    assert len({run.repository.branch for run in runs}) == 2
    assert taskward(["run", "show", runs[0].id]) == taskward(["schedule", "show", "deps"]) == 0
    shown = capsys.readouterr()
    assert ("deps, for 20" in shown.out, f"run {runs[1].id[-8:]}" in shown.out, shown.err) == (True, True, "")


def test_a_night_that_waits_for_a_person_waits_through_a_reboot_and_holds_back_the_next(repository, nights):
    (repository.notes / "quiet").touch()
    client, up = nights.client, repository.up().says("Standing by")
    run_id = nights.next().run_id
    up.says("Only a person can move the run now")
    up.says(f"taskward run complete {run_id[-8:]}")
    waiting, second_night = client.get_run(run_id), client.get_schedule("deps").next_at

    up.process.terminate()
    up.ends(0)
    (server := pid_in(Home.locate().server_pid)).kill()
    until(lambda: not lives(server), "the server to end")
    nights.go_to(second_night + timedelta(hours=5))
    up = repository.up().says("Only a person can move the run now")

    assert nights.slot(second_night).outcome == "skipped"
    run = client.get_run(run_id)
    assert (run.attention_reason, run.turn_count) == ("no_progress", waiting.turn_count)

    # Paused, it is served by no `up` when it closes.
    client.pause_run(run_id)
    up.process.terminate()
    up.ends(0)
    nights.go_to(second_night + timedelta(hours=6))
    repository.up().says("Standing by")
    until(lambda: client.get_team(repository.name).standing_by, "`up` to look")
    client.archive_run(run_id)
    until(RunFiles.of(run_id).finished_mark.exists, "the report")
    assert nights.next().outcome == "fired"
