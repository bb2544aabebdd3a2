"""A stopped deployment with several workspaces, and the harm that can come to one."""

import sqlite3
from contextlib import ExitStack, closing
from functools import cache
from types import SimpleNamespace

import pytest

from harness.databases import Database
from harness.servers import Server

NAMES = ("a-team", "b-team")


@pytest.fixture(scope="session")
def deployment_template(empty_database, migrated_template, tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def template(kind):
            url = stack.enter_context(empty_database(kind, copy_of=migrated_template(kind)))
            with Server(tmp_path_factory.mktemp("template"), url) as server:
                views = [server, *map(server.workspace, NAMES)]
                for view in views:
                    view.admin.submit(view.agent("worker-1"), subject=view.workspace_name, ttlSeconds=3600)
                assert server.stop() == 0
            return url, {view.workspace_name: view.admin_token for view in views[1:]}

        yield template


@pytest.fixture
def deployment(database_kind, deployment_template, empty_database):
    """`default` and NAMES each have one task, whose subject is the workspace's name."""
    template, tokens = deployment_template(database_kind)
    with empty_database(database_kind, copy_of=template) as url:
        if database_kind == "sqlite":
            for name in ("default", *NAMES):
                (file := Database(url, name).file).parent.mkdir(exist_ok=True)
                with (
                    closing(Database(template, name).connect()) as one,
                    closing(sqlite3.connect(file)) as two,
                ):
                    one.backup(two)
        yield SimpleNamespace(url=url, tokens=tokens, store=lambda name="default": Database(url, name))


def make_older(store):
    """Undoes the migrations after 0015."""
    for statement in ("DROP TABLE workspaces", "DROP TABLE workspace_pulses"):
        store.sql(statement)
    store.sql("UPDATE taskward_version SET version_num = '0015'")
