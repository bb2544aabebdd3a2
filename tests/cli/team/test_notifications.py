"""`up` with TASKWARD_NOTIFY."""

import asyncio

from harness.runners import pid_in
from taskward.home import Home, read_line
from taskward.team import home_server, notifications
from tests.support.receivers import Receiver


def test_a_server_of_an_earlier_up_gets_the_urls_and_the_runs_end_is_out_before_up_exits(
    repository, monkeypatch
):
    home = Home.locate()
    with Receiver().open() as hook:
        try:
            monkeypatch.setenv("TASKWARD_RATE_LIMIT", "777")
            asyncio.run(home_server.ensure(home, 0, print))
            url = read_line(home.server_url)
            monkeypatch.delenv("TASKWARD_RATE_LIMIT")
            monkeypatch.setenv("no_proxy", "*")
            monkeypatch.setenv("TASKWARD_NOTIFY", f"json://127.0.0.1:{hook.port}/s3cr3t")

            up = repository.up("env > $NOTES/env; touch a.txt")
            branch = up.ends(0).strip()
            server = pid_in(home.server_pid)
            settings = server.environ()
            server.kill()
        finally:
            asyncio.run(home_server.stop(home))

    [sent] = hook.accepted
    assert sent["title"] == "Taskward: a run was delivered"
    assert f"was delivered, on the branch {branch}. “All done”\n{url}/runs/" in sent["message"]
    assert "Restarting the server" in up.log
    assert settings["TASKWARD_RATE_LIMIT"] == "777"
    assert "s3cr3t" not in up.log + (repository.notes / "env").read_text()


def test_up_hands_over_only_the_urls_of_its_own_workspace(tmp_path, monkeypatch):
    with Receiver() as hook:
        monkeypatch.setenv("TASKWARD_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("TASKWARD_NOTIFY", f"json://127.0.0.1:{hook.port}/of-default")
        home, said = Home.locate(), []
        try:
            asyncio.run(home_server.ensure(home, 0, print))
            monkeypatch.setenv("TASKWARD_NOTIFY", f"json://127.0.0.1:{hook.port}/stray")
            assert asyncio.run(notifications.wanted("red", said.append)) == {}
            monkeypatch.setenv("TASKWARD_NOTIFY__RED", f"json://127.0.0.1:{hook.port}/of-red")
            asyncio.run(home_server.hand_over_urls(home, "red", said.append, alone=True))
            settings = pid_in(home.server_pid).environ()
        finally:
            asyncio.run(home_server.stop(home))

    assert settings["TASKWARD_NOTIFY"].endswith("/of-default")
    assert settings["TASKWARD_NOTIFY__RED"].endswith("/of-red")
    assert ["TASKWARD_NOTIFY__RED" in line for line in said] == [True, True]


def test_up_says_that_a_server_which_is_not_its_own_lacks_the_urls(project, monkeypatch):
    monkeypatch.setenv("TASKWARD_NOTIFY", "json://127.0.0.1/")

    project.up().says("Nothing will be sent to URL 1 (JSON) of TASKWARD_NOTIFY")
