"""`taskward copy` keeps its promises for all the workspaces together."""

import signal
import sys

import pytest

from harness import forking
from harness.databases import Database
from taskward.storage.dialects.bulk import postgresql
from taskward.storage.errors import CopyFailed, CopyRefused
from tests.cli.server.copying.test_faults import assert_unfinished
from tests.support.copies import copy, everything
from tests.support.workspace_stores import NAMES, make_older

KILLED_IN_THE_SECOND = """
import os, sys
from taskward.repository.operations.copying.copy import Database, copy_store
from taskward.storage.dialects.bulk import postgresql
postgresql.WATCH_SECONDS = 0
copy_store(*map(Database, sys.argv[1:]), lambda at: "b-team" in at.table and os.kill(os.getpid(), 9))
"""
WRITE = "UPDATE agents SET profile = profile || ' ' WHERE name = 'worker-1'"


@pytest.fixture(autouse=True)
def _no_wait_for_a_server(monkeypatch):
    monkeypatch.setattr(postgresql, "WATCH_SECONDS", 0)


def test_a_copy_killed_between_two_keeps_servers_out_and_is_run_again_on_a_changed_source(
    deployment, database_kind, empty_database, migrated_template
):
    kind = "sqlite" if database_kind == "postgresql" else "postgresql"
    with empty_database(kind, copy_of=migrated_template(kind)) as target:
        killed = forking.run([sys.executable, "-c", KILLED_IN_THE_SECOND, deployment.url, target])
        assert killed.returncode == -signal.SIGKILL
        assert everything(target, "a-team")["tasks"]
        assert_unfinished(target)

        deployment.store("a-team").sql(WRITE)
        make_older(deployment.store("b-team"))
        copy(deployment.url, target)

        for name in ("default", *NAMES):
            assert everything(target, name) == everything(deployment.url, name)
        if kind == "sqlite":
            assert copy(deployment.url, target).was_there
            deployment.store("a-team").sql(WRITE)
            with pytest.raises(CopyRefused, match="already has data"):
                copy(deployment.url, target)


def test_a_write_to_one_that_has_already_arrived_fails_the_copy(deployment, new_database):
    target, first = new_database("sqlite"), deployment.store("a-team")

    with pytest.raises(CopyRefused, match=r"a.team.* was written to during the copy"):
        copy(deployment.url, target, at="indexing", then=lambda: first.sql(WRITE))

    assert_unfinished(target)


@pytest.mark.only("sqlite")
def test_a_store_that_no_copy_made_is_left_alone_and_a_lost_one_is_named(deployment, new_database):
    theirs = Database(target := new_database("sqlite"), "b-team").file
    theirs.parent.mkdir()
    theirs.write_text("Someone's only copy")

    for _ in range(2):
        with pytest.raises(CopyRefused, match=r"b-team\.db, which exists already"):
            copy(deployment.url, target)
    assert theirs.read_text() == "Someone's only copy"

    deployment.store("a-team").file.unlink()
    with pytest.raises(CopyFailed, match=r"a-team\.db is missing"):
        copy(deployment.url, target)
