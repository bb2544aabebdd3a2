"""The server that `up` starts, and `down`."""

import asyncio
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest

from harness.runners import lives, pid_in
from harness.waiting import until
from taskward.cli.main import run
from taskward.home import Home, read_line, write_line
from taskward.team import home_server
from taskward.team.run_files import RunFiles


@pytest.fixture
def home(repository):
    yield (home := Home.locate())
    asyncio.run(home_server.stop(home))


def test_two_ups_start_one_server_which_is_revived_and_stays_until_down(repository, home, capsys):
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        write_line(home.server_url, stale := f"http://127.0.0.1:{taken.getsockname()[1]}")
        first, second = repository.up(repository.WAITS), repository.up("touch b.txt")
        second.ends(0)
    url, server = read_line(home.server_url), pid_in(home.server_pid)
    assert url != stale
    assert (first.log + second.log).count("Starting a server") == 1
    assert home.server_log.read_text().count('"serving"') == 1

    repository.waiting_agent()
    server.kill()
    for child in first.children():
        with suppress(psutil.Error):
            if child.cmdline()[-1:] == ["taskward.team.processes.runner"] and not child.children():
                child.kill()
    first.says("The server had died, and was started again").says("The runner of lead was killed")
    repository.let_go()
    first.ends(0)

    server = pid_in(home.server_pid)
    assert (lives(server), read_line(home.server_url)) == (True, url)
    assert run(["down"]) == 0
    printed = capsys.readouterr()
    assert ("Stopped the server" in printed.out, printed.err) == (True, "")
    until(lambda: not lives(server), "the server to end")
    assert run(["report", RunFiles.all()[0].run_id[-8:]]) == 0
    assert capsys.readouterr().out.startswith("# Delivered")
    assert run(["report", "unknown"]) == 4


def test_down_speaks_of_an_up_that_stands_by(repository, home, capsys):
    repository.up("--port", "0").says("Standing by")

    assert run(["down"]) == 0

    assert "An `up` is still running" in capsys.readouterr().err


def test_down_leaves_alone_a_process_that_got_a_dead_servers_id(home, capsys):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        write_line(home.server_pid, str(other.pid))

        assert run(["down"]) == 0

    assert other.returncode == 0
    assert capsys.readouterr().err == "No server that `up` started is running.\n"


def test_a_server_that_cannot_start_is_explained(repository, home, monkeypatch):
    monkeypatch.setenv("TASKWARD_POOL_SIZE", "many")

    up = repository.up("--port", "0", "touch a.txt")

    up.ends(2)
    assert "The server did not start. TASKWARD_POOL_SIZE" in up.log.splitlines()[-1]


def test_ups_of_two_workspaces_share_the_server_and_nothing_else(repository, home, monkeypatch, capsys):
    def taskward(*arguments, status=0):
        assert run(list(arguments)) == status
        return "".join(capsys.readouterr())

    asyncio.run(home_server.ensure(home, 0, lambda _: None))
    tokens = {name: taskward("workspace", "add", name).strip() for name in ("red", "blue")}
    monkeypatch.setenv("TASKWARD_TOKEN", tokens["red"])
    red = repository.up(repository.WAITS).says("under way in workspace red")

    monkeypatch.setenv("TASKWARD_TOKEN", tokens["blue"])
    monkeypatch.setenv("TASKWARD_URL", read_line(home.server_url))
    # The agent sends from a file, for which the sandbox must let it keep a journal.
    sends = """echo '{"subject": "x"}' | taskward send --to '*' --from - 2> sent.txt; true"""
    branch = repository.up(sends).ends(0).strip()
    assert repository.git("show", f"{branch}:sent.txt") == "Sent 1 task."
    (files,) = RunFiles.all()
    assert "# Delivered" in taskward("report", files.run_id)
    taskward("schedule", "add", "nightly", "true", "--every", "1d")
    assert "Removed 1 folder" in taskward("clean")
    assert (len(RunFiles.all("red")), RunFiles.all("default")) == (1, [])

    assert "another workspace: red" in taskward("down", status=3)
    repository.waiting_agent()
    repository.let_go()
    red.ends(0)
    assert "Stopped the server" in taskward("down")
    assert not {"runs", "logs", "workers", "spending", "servers"} & {
        each.name for each in home.path.iterdir()
    }
