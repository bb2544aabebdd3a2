"""The `workspace` commands, and one home that is used in several workspaces."""

import os
import shlex
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from harness.servers import unique
from taskward.client import Client
from taskward.home import Home
from taskward.runner.landing.run_folder import Rules, RunFolder
from taskward.team import preflight
from taskward.wire import Workspace


@pytest.fixture
def token(taskward):
    return taskward("workspace", "add", unique("team")).ok().strip()


def saved(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_workspace_is_added_listed_archived_and_restored(taskward, token, monkeypatch):
    name = token.partition(".")[2]

    def status():
        return next(row.split()[1] for row in taskward("workspace", "list").ok().splitlines() if name in row)

    assert "exists already" in taskward("workspace", "add", name.upper()).error(3)
    assert "Try equipe-cafe." in taskward("workspace", "add", "Équipe Café").error(3)
    taskward("workspace", "archive", name).ok()
    assert status() == "archived"
    with monkeypatch.context() as inside:
        inside.setenv("TASKWARD_TOKEN", token)
        assert f"token of workspace {name}" in taskward("list").error(3)
    taskward("workspace", "restore", name).ok()
    assert status() == "active"

    with monkeypatch.context() as terminal:
        terminal.setattr(sys.stdout, "isatty", lambda: True)
        told = taskward("workspace", "token", name).ok()
    assert "set TASKWARD_TOKEN" in told
    monkeypatch.setenv("TASKWARD_TOKEN", told.split()[-1])
    assert "Only the built-in `admin`" in taskward("workspace", "list").error(3)
    assert f"in workspace {name}" in taskward("dashboard", "--no-open").err
    taskward("agent", "rotate", "admin").ok()
    monkeypatch.setenv("TASKWARD_TOKEN", token)
    taskward("list").error(3)


def test_the_list_gives_a_fault_whole(taskward, monkeypatch):
    damaged = Workspace("payments", datetime.now(UTC), fault="a long path " * 30 + "is not a database")
    monkeypatch.setattr(Client, "list_workspaces", lambda _: [damaged])
    assert f"payments is damaged: {damaged.fault}" in taskward("workspace", "list").ok()


def test_saved_tokens_and_records_stay_in_their_workspace(taskward, token, name, monkeypatch, tmp_path):
    home, workspace = Home.locate(), token.partition(".")[2]
    (rows := tmp_path / "rows.jsonl").write_text('{"subject": "A row"}\n')
    taskward("send", "--to", name, "--from", rows).ok()
    of_default = saved(home.path)

    monkeypatch.setenv("TASKWARD_TOKEN", token)
    assert taskward("list", "--as", name, "--json").json() == []
    taskward("send", "--to", name, "--from", rows).ok()
    (task,) = taskward("list", "--json").json()
    taskward("claim", "--as", name).ok()
    # The saved token is revoked, and its successor is of the workspace too.
    with Client() as operator:
        operator.revoke_token(name, next(operator.list_tokens(name)).id)
    assert taskward("complete", "--as", name, "--json").json()["id"] == task["id"]
    taskward("send", "--to", name, "Another").ok()
    worker = [sys.executable, "-m", "taskward", "worker", "--as", name, "--once", "--", "true"]
    assert f"tasks in workspace {workspace}" in subprocess.run(worker, capture_output=True, text=True).stderr

    own = home.path / "workspaces" / workspace
    assert {"servers", "sent", "workers", "logs"} <= {folder.name for folder in own.iterdir()}
    assert saved(home.path) == of_default | saved(own)

    for cut_short in (token.partition(".")[0], token[1:]):
        monkeypatch.setenv("TASKWARD_TOKEN", cut_short)
        assert "does not accept" in taskward("list", "--as", name).error(3)
    assert saved(home.path) == of_default | saved(own)


@pytest.mark.parametrize("cli", ["claude", "gemini"])
def test_what_connect_prints_in_a_workspace_does_not_start_in_default(taskward, monkeypatch, cli):
    monkeypatch.setenv("TASKWARD_TOKEN", token := f"tw_{'x' * 43}.payments")
    parts = taskward("connect", cli, "--json").json()
    assert token not in str(parts)
    monkeypatch.delenv("TASKWARD_TOKEN")
    if cli == "claude":
        bridge = shlex.split(parts.pop("interactive").splitlines()[0].partition(" -- ")[2])
        assert "workspace payments" in taskward(*bridge[bridge.index("mcp") :]).error(2)
    del parts["setup"]
    for shell in parts.values():
        ran = subprocess.run(["/bin/sh", "-c", shell], env={"PATH": "/none"}, capture_output=True, text=True)
        assert (ran.returncode, ran.stderr) == (1, "Set TASKWARD_TOKEN to a token of workspace payments.\n")


def test_the_trial_of_a_workspaces_check_is_not_the_admin_of_default(taskward, monkeypatch, tmp_path):
    monkeypatch.setenv("TASKWARD_TOKEN", f"tw_{'x' * 43}.payments")
    variables = preflight.variables_for(RunFolder.create(tmp_path / "run", tmp_path / "team", None, Rules()))
    monkeypatch.setattr(os, "environ", variables)
    assert "the admin token is never used" in taskward("list").error(2)
