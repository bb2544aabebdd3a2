import asyncio
import os
import time

import pytest

from harness.waiting import until
from taskward.runner import log_folders
from tests.runner.rig import reaches


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv("TASKWARD_HOME", str(tmp_path / "home"))
    return tmp_path / "home/logs"


def left(kind, name, days_ago):
    with log_folders.in_use(kind, name, 1) as folder:
        (folder / "stdout.log").touch()
    for path in (folder / "stdout.log", folder, folder.parent):
        os.utime(path, (then := time.time() - days_ago * 86_400, then))
    return folder


@pytest.mark.only("sqlite")
def test_a_worker_deletes_old_logs_but_none_that_is_recent_or_in_use(server, work, worker, queue, logs):
    silent, recent, written = left("tasks", "silent", 3), left("tasks", "recent", 1), left("tasks", "long", 3)
    (written / "stdout.log").touch()
    # Runs come last, so their going shows that the tasks have been looked at.
    old = [left("tasks", "old", 3), left("runs", "old", 3)]

    with log_folders.in_use("tasks", "silent", 1):
        work(worker, ["echo", "done"], env={"TASKWARD_RETENTION_DAYS": 2})
        until(lambda: not any(each.parent.exists() for each in old), "the old logs to go", seconds=60)

    assert all((each / "stdout.log").exists() for each in (silent, recent, written))
    assert reaches(server.admin, server.admin.submit(worker, queue=queue), "Completed")["output"] == "done\n"


@pytest.mark.parametrize("days", ["", "0", "-1", "nan", "a week"])
def test_without_a_usable_retention_no_log_is_deleted(days, logs, monkeypatch, caplog):
    monkeypatch.setenv("TASKWARD_RETENTION_DAYS", days)
    old = left("tasks", "old", 1000)

    asyncio.run(log_folders.keep_pruned())

    assert old.exists()
    assert ("must be a number above 0" in caplog.text) == bool(days)


def test_a_runner_goes_by_the_retention_of_its_own_workspace(logs, monkeypatch):
    monkeypatch.setenv("TASKWARD_RETENTION_DAYS", "1")
    monkeypatch.setenv("TASKWARD_RETENTION_DAYS__RED", "5")
    of_default = left("tasks", "old", 9)
    monkeypatch.setenv("TASKWARD_TOKEN", f"tw_{'a' * 43}.red")
    recent, old = left("tasks", "recent", 3), left("runs", "old", 9)

    async def prune():
        pruning = asyncio.create_task(log_folders.keep_pruned())
        await asyncio.to_thread(until, lambda: not old.exists(), "the old logs to go")
        pruning.cancel()

    asyncio.run(prune())
    assert (recent.exists(), of_default.exists()) == (True, True)
