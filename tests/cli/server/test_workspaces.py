"""The commands that open the database cover every workspace."""

import json
from pathlib import Path

import pytest

from harness.databases import Database
from harness.servers import Server
from tests.support.workspace_stores import NAMES, make_older

ARCHIVE = "UPDATE workspaces SET archived_at = 1 WHERE name = ?"


@pytest.fixture
def taskward(deployment, tmp_path):
    return lambda *words, token=None: Server(tmp_path, deployment.url, token=token).command(*words)


@pytest.mark.only("sqlite")
def test_a_backup_opens_as_a_database_and_no_earlier_file_passes_for_a_fresh_one(
    deployment, taskward, tmp_path, start_server
):
    file = tmp_path / "nightly.db"
    deployment.store().sql(ARCHIVE, "b-team")
    make_older(deployment.store("b-team"))
    assert "and 2 other workspaces" in taskward("backup", file).stdout
    restored = start_server(f"sqlite:///{file}")
    tasks = restored.client(deployment.tokens["a-team"]).walk("/v1/tasks")
    assert [each["subject"] for each in tasks] == ["a-team"]
    restored.kill()

    live = deployment.store("a-team").file
    assert "would overwrite" in taskward("backup", live).stderr
    live.write_bytes(b"garbage" * 1000)
    deployment.store("b-team").sql("DELETE FROM tasks")
    again, compacted = taskward("backup", file), taskward("compact")

    for done in (again, compacted):
        assert (done.returncode, "failed in the workspace a-team." in done.stderr) == (3, True)
    assert [line.partition(":")[0] for line in compacted.stdout.splitlines()] == ["default", "b-team"]
    folder = Path(f"{file}.workspaces")
    assert [each.name for each in folder.glob("*.db")] == ["b-team.db"]
    assert Database(f"sqlite:///{file}", "b-team").sql("SELECT id FROM tasks") == []
    assert Database(f"sqlite:///{folder}/a-team.db.stale").sql("SELECT count(*) FROM tasks") == [(1,)]


def test_sweep_spares_the_archived_and_repair_goes_on_past_a_damaged_one(deployment, taskward):
    stores = [deployment.store(name) for name in ("default", *NAMES)]
    stores[0].sql(ARCHIVE, "b-team")
    for store in stores:
        store.advance(7200)

    swept = taskward("sweep")

    assert [json.loads(line)["workspace"] for line in swept.stderr.splitlines()] == ["default", "a-team"]
    assert [each.sql("SELECT state FROM tasks")[0][0] for each in stores] == ["Expired"] * 2 + ["Submitted"]

    stores[1].sql("DROP TABLE tokens")
    stores[2].sql("DELETE FROM tasks")
    repaired = taskward("repair", "--json")

    assert (repaired.returncode, "a-team: The table tokens is missing" in repaired.stderr) == (3, True)
    assert len(json.loads(repaired.stdout)["workspaces"]["b-team"]["unknown"]) == 1
    make_older(stores[2])
    assert "b-team: Left out, as it is archived" in taskward("repair").stderr


def test_export_and_import_follow_the_flag_and_else_the_token(deployment, taskward, tmp_path):
    file, token = tmp_path / "tasks.jsonl", deployment.tokens["a-team"]

    assert "1 task of the workspace a-team" in taskward("export", file, token=token).stdout
    assert json.loads(file.read_text())["subject"] == "a-team"
    assert taskward("import", file, "--workspace", "b-team", token=token).returncode == 0
    assert taskward("import", file, token=token.rpartition(".")[0]).returncode == 2
    unknown = taskward("import", file, "--workspace", "../x")

    assert (unknown.returncode, "There is no workspace `../x`" in unknown.stderr) == (2, True)
    counts = [deployment.store(name).sql("SELECT count(*) FROM tasks") for name in ("default", *NAMES)]
    assert counts == [[(1,)], [(1,)], [(2,)]]
