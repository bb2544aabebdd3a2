"""A migration of many workspaces goes on after a kill, and a damaged one takes no other down."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from harness import metrics
from harness.databases import Database
from harness.servers import ok, refused
from harness.waiting import until
from taskward.storage.migrations import HEAD
from tests.support.workspace_stores import NAMES, make_older


def revisions(deployment):
    return [deployment.store(name).sql("SELECT version_num FROM taskward_version")[0][0] for name in NAMES]


def subjects(caller):
    reply = caller.get("/v1/tasks")
    return reply.is_success and [each["subject"] for each in reply.json()["items"]]


def test_a_migration_that_is_killed_between_two_goes_on(deployment, start_server):
    for name in NAMES:
        make_older(deployment.store(name))

    with deployment.store("b-team").write_lock():
        server = start_server(deployment.url, lock_timeout_seconds=0.2)
        first, second = (server.client(deployment.tokens[name]) for name in NAMES)
        assert until(lambda: subjects(first), "the first to be migrated") == ["a-team"]
        refused(second.get("/v1/tasks"), 503, "unavailable")
        server.kill()
    assert revisions(deployment) == [HEAD, "0015"]

    server.start()
    until(lambda: revisions(deployment) == [HEAD, HEAD], "the second to be migrated, unasked")
    assert until(lambda: subjects(second), "the second to serve") == ["b-team"]


def harms(store, folder):
    """Each is a harm, what the fault must say, and the cure. The first is done before the start."""

    def by_sql(harm, words, cure):
        return lambda: store.sql(harm), words, lambda: store.sql(cure)

    version = "UPDATE taskward_version SET version_num = "
    newer = by_sql(f"{version}'9999'", "newer release", f"{version}'{HEAD}'")
    table = by_sql("ALTER TABLE locks RENAME TO x", "table locks is missing", "ALTER TABLE x RENAME TO locks")
    if store.kind == "postgresql":
        rename = "ALTER SCHEMA {} RENAME TO {}".format
        return [table, by_sql(rename(store.schema, "x"), "no tables", rename("x", store.schema)), newer]
    with closing(store.connect()) as live, closing(sqlite3.connect(folder / "good.db")) as good:
        live.backup(good)

    def remove():
        for ending in ("", "-wal", "-shm"):
            Path(f"{store.file}{ending}").unlink(missing_ok=True)

    def garbage():
        store.file.write_bytes(b"garbage" * 1000)

    def restore():
        remove()
        shutil.copy(folder / "good.db", draft := store.file.with_suffix(".draft"))
        draft.replace(store.file)

    return [(garbage, "not a database", restore), (remove, "is missing", restore)]


def test_a_damaged_one_shows_its_fault_and_comes_back_once_restored(deployment, start_server, tmp_path):
    store, server = deployment.store("a-team"), None

    def fault():
        return ok(server.admin.get("/v1/workspaces"))["items"][0].get("fault")

    for harm, words, cure in harms(store, tmp_path):
        harm()
        server = server or start_server(deployment.url)
        damaged, other = (server.client(deployment.tokens[name]) for name in NAMES)
        logged = len(server.records())
        if words == "is missing":
            refused(damaged.post("/v1/tasks", json={"to": "*", "subject": "Lost"}), 503, "unavailable")

        assert words in until(lambda damaged=damaged: damaged.get("/v1/tasks") and fault(), "the fault")

        for _ in range(20):
            refused(damaged.get("/v1/tasks"), 503, "unavailable")
        other.submit("worker-1")
        server.admin.submit("worker-1")
        assert len(server.records()) - logged < 8
        assert words != "is missing" or not store.file.exists()

        cure()
        assert until(lambda damaged=damaged: subjects(damaged), "it to come back") == ["a-team"]
        assert not fault()


@pytest.mark.only("sqlite")
def test_a_corrupt_page_closes_it_and_never_replaces_a_good_backup(deployment, start_server, tmp_path):
    server, store = start_server(deployment.url), deployment.store("a-team")
    damaged, backup = server.client(deployment.tokens["a-team"]), tmp_path / "nightly.db"
    assert server.command("backup", backup).returncode == 0
    server.stop()
    [(page,)] = store.sql("SELECT rootpage FROM sqlite_master WHERE name = 'tasks'")
    with store.file.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"garbage!" * 512)
    server.start()

    until(lambda: "can't be opened" in damaged.get("/v1/tasks").text, "it to be closed")

    assert metrics.samples(server)["taskward_damaged_workspaces"] == 1
    refused(damaged.post("/v1/tasks", json={"to": "*", "subject": "Lost"}), 503, "unavailable")
    for command in (["backup", backup], ["workspace", "restore", " A-Team"]):
        done = server.command(*command)
        assert (done.returncode, "malformed" in done.stderr) == (3, True)
    assert Database(f"sqlite:///{backup}.workspaces/a-team.db.stale").sql("SELECT count(*) FROM tasks") == [
        (1,)
    ]
