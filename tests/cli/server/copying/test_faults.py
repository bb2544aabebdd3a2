"""What `taskward copy` refuses, and what an interrupted copy leaves."""

import signal
import sys
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import sqlalchemy as sa

from harness import forking
from harness.databases import Database
from harness.programs import free_port
from harness.servers import ok, unique
from taskward.repository.operations.copying import contents
from taskward.repository.schema import metadata
from taskward.storage.database import Database as Store
from taskward.storage.dialects import JsonDocument
from taskward.storage.dialects.bulk import postgresql, sqlite
from taskward.storage.errors import CopyDiffers, CopyFailed, CopyRefused, DatabaseRefused
from taskward.storage.migrations import migrate
from tests.support.copies import copy, everything, taskward
from tests.support.receivers import Receiver
from tests.support.services import World

WATCH_SECONDS = postgresql.WATCH_SECONDS
PASSWORD = "hunter2-secret"
KILLED_AT = """
import os, sys
from taskward.repository.operations.copying.copy import Database, copy_store
copy_store(*map(Database, sys.argv[1:]), lambda at: at.stage == "indexing" and os.kill(os.getpid(), 9))
"""


@pytest.fixture(autouse=True)
def _no_wait_for_a_server(monkeypatch):
    monkeypatch.setattr(postgresql, "WATCH_SECONDS", 0)


@pytest.fixture
def source(empty_database, migrated_template):
    """A SQLite store with one task, for tests whose subject is the target."""
    with empty_database("sqlite", copy_of=migrated_template("sqlite")) as url:
        with World(url) as world:
            world.with_team().send(body="x" * 200_000)
        yield url


@pytest.fixture
def sqlite_target(empty_database, migrated_template):
    with empty_database("sqlite", copy_of=migrated_template("sqlite")) as url:
        yield url


@pytest.fixture
def receiver():
    with Receiver() as unopened:
        yield unopened


def assert_unfinished(url):
    with closing(Store(url)) as store, pytest.raises(DatabaseRefused, match="copy` that has not finished"):
        migrate(store)
    assert not everything(url)["tasks"]


def test_every_table_is_of_a_kind_that_a_copy_can_move():
    """Teach `storage/dialects/bulk/` a new type, a sequence or a foreign key before a table uses it."""
    plain = sa.Integer | sa.Boolean | sa.Float | sa.String | sa.LargeBinary | JsonDocument
    for table in metadata.tables.values():
        assert [column for column in table.c if not isinstance(column.type, plain)] == []
        assert (table.autoincrement_column, table.foreign_keys) == (None, set())


def test_a_killed_copy_keeps_servers_out_and_can_be_run_again_on_a_changed_source(
    source, database_url, tmp_path
):
    killed = forking.run([sys.executable, "-c", KILLED_AT, source, database_url])
    assert killed.returncode == -signal.SIGKILL

    served = taskward(database_url, tmp_path, "serve", "--port", "0")
    assert (served.returncode, "has not finished" in served.stderr) == (2, True)

    Database(source).sql("DELETE FROM agents WHERE name = 'watcher'")
    copy(source, database_url)
    assert everything(database_url) == everything(source)


@pytest.mark.only("postgresql")
def test_a_lost_connection_names_the_target_and_keeps_nothing(source, migrated_url):
    def cut():
        others = (
            "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        )
        Database(migrated_url).sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    with pytest.raises(CopyFailed, match=r"Could not .*postgresql://"):
        copy(source, migrated_url, at=("copying", "intake"), then=cut)

    assert_unfinished(migrated_url)
    copy(source, migrated_url)


def test_a_full_disk_is_named_and_keeps_nothing(source, sqlite_target, monkeypatch):
    begin_load = sqlite.SqliteBulk.begin_load

    def with_no_room(self):
        begin_load(self)
        self.connection.exec_driver_sql("PRAGMA max_page_count=1").close()

    with monkeypatch.context() as patch:
        patch.setattr(sqlite.SqliteBulk, "begin_load", with_no_room)
        with pytest.raises(CopyFailed, match=f"write the table .* of {sqlite_target[10:]}: .*disk is full"):
            copy(source, sqlite_target)

    assert_unfinished(sqlite_target)
    copy(source, sqlite_target)


def test_one_changed_character_in_what_arrived_fails_the_copy(source, migrated_url, database_kind):
    damage = {
        "sqlite": [
            "CREATE TRIGGER damage AFTER INSERT ON tasks"
            " BEGIN UPDATE tasks SET envelope = replace(envelope, 'x\"', 'y\"'); END"
        ],
        "postgresql": [
            "CREATE FUNCTION damage() RETURNS trigger LANGUAGE plpgsql"
            " AS $$ BEGIN new.envelope = replace(new.envelope, 'x\"', 'y\"'); RETURN new; END $$",
            "CREATE TRIGGER damage BEFORE INSERT ON tasks FOR EACH ROW EXECUTE FUNCTION damage()",
        ],
    }
    for statement in damage[database_kind]:
        Database(migrated_url).sql(statement)

    with pytest.raises(CopyDiffers, match=r"differs from the source, in tasks\."):
        copy(source, migrated_url)

    assert_unfinished(migrated_url)


@pytest.mark.only("postgresql")
def test_a_value_that_only_sqlite_would_hold_is_named_by_its_table(source, migrated_url):
    Database(source).sql("UPDATE agents SET created_at = 'yesterday'")

    with pytest.raises(CopyFailed, match=r"table agents .* does not fit its column"):
        copy(source, migrated_url)


@pytest.mark.parametrize(
    "write", ["UPDATE agents SET profile = profile || ' ' WHERE name = 'planner'", "DELETE FROM tokens"]
)
def test_a_write_during_the_copy_fails_it(world, sqlite_target, write):
    world.database.close()

    with pytest.raises(CopyRefused, match="was written to during the copy"):
        copy(world.url, sqlite_target, at="indexing", then=lambda: Database(world.url).sql(write))

    assert_unfinished(sqlite_target)


def test_an_idle_server_is_seen_at_either_end_even_if_it_starts_during_the_copy(
    source, migrated_url, sqlite_target, start_server, receiver, monkeypatch
):
    servers = []

    def start():
        servers.append(start_server(migrated_url, notify=receiver.url.replace("http", "json", 1)))
        monkeypatch.setattr(postgresql, "WATCH_SECONDS", WATCH_SECONDS)

    with pytest.raises(CopyRefused, match="began to use"):
        copy(migrated_url, sqlite_target, at="indexing", then=start)
    with pytest.raises(CopyRefused, match="is in use, so a copy could miss a write"):
        copy(migrated_url, sqlite_target)
    with pytest.raises(CopyRefused, match="is in use, by a server"):
        copy(source, migrated_url)

    # It came to no harm, and what it stored by running and being looked at does not count as data.
    ok(servers[0].admin.post("/v1/dashboard-links"), 201)
    assert servers[0].stop() == 0
    monkeypatch.setattr(postgresql, "WATCH_SECONDS", 0)
    copy(source, migrated_url)
    assert everything(migrated_url) == everything(source)


def test_a_second_copy_to_the_same_target_is_refused(source, sqlite_target, migrated_url):
    def meddle():
        with pytest.raises(CopyRefused, match="another copy"):
            copy(sqlite_target, migrated_url)

    copy(source, migrated_url, at="checking", then=meddle)

    assert everything(migrated_url) == everything(source)


def test_a_target_with_data_is_left_alone(source, world):
    world.database.close()
    before = everything(world.url)

    with pytest.raises(CopyRefused, match="already has data, as in agents, tokens"):
        copy(source, world.url)

    assert everything(world.url) == before


def test_a_finished_copy_is_recognized_until_one_of_the_two_changes(source, tmp_path):
    to = ["copy", "--to", f"sqlite:///{tmp_path}/new folder/copy.db"]
    assert "There is no folder" in taskward(source, tmp_path, *to).stderr
    (tmp_path / "new folder").mkdir()

    first, again = taskward(source, tmp_path, *to), taskward(source, tmp_path, *to)
    Database(source).sql("UPDATE agents SET active = 0 WHERE name = 'watcher'")
    changed = taskward(source, tmp_path, *to)

    assert (first.returncode, first.stdout.startswith("Copied 1 task and all else")) == (0, True)
    assert f"TASKWARD_ADMIN_TOKEN to the token in {tmp_path}/admin.token" in first.stdout
    assert (again.returncode, "already holds an exact copy" in again.stdout) == (1, True)
    assert (changed.returncode, "already has data" in changed.stderr) == (3, True)


def test_the_source_is_no_target_under_another_name(migrated_url, database_kind, tmp_path):
    if database_kind == "sqlite":
        (tmp_path / "link.db").symlink_to(migrated_url.removeprefix("sqlite:///"))
        alias = f"sqlite:///{tmp_path}/link.db"
    else:
        alias = migrated_url.replace("postgresql://", "postgresql+psycopg://")

    with pytest.raises(DatabaseRefused, match="is the source itself"):
        copy(migrated_url, alias)


def test_another_programs_table_of_the_same_name_is_left_alone(source, database_url):
    Database(database_url).sql("CREATE TABLE events AS SELECT 1 AS theirs")

    with pytest.raises(DatabaseRefused, match="needs a database of its own"):
        copy(source, database_url)

    assert everything(database_url) == {"events": {(1,): 1}}


def test_a_batch_is_bounded_by_its_bytes(source, sqlite_target, monkeypatch):
    for number in range(5):
        Database(source).sql("INSERT INTO file_chunks VALUES ('a', ?, ?)", number, bytes([number]) * 600)
    sizes, write = [], sqlite.SqliteBulk.write

    def noting(self, table, batches):
        batches = list(batches)
        sizes.extend(map(len, batches) if table.name == "file_chunks" else [])
        write(self, table, batches)

    monkeypatch.setattr(contents, "BATCH_BYTES", 1000)
    monkeypatch.setattr(sqlite.SqliteBulk, "write", noting)
    copy(source, sqlite_target)

    assert sizes == [2, 2, 1]


@pytest.mark.only("postgresql")
def test_no_row_is_lost_between_two_statements_of_a_long_table(source, migrated_url, monkeypatch):
    monkeypatch.setattr(contents, "BATCH_ROWS", 1)
    monkeypatch.setattr(postgresql, "_BATCHES_IN_A_STATEMENT", 2)

    copy(source, migrated_url)

    assert everything(migrated_url) == everything(source)


def test_a_bad_address_gets_its_cause_and_no_password_is_printed(source, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a database. " * 100)
    nobody = f"postgresql://taskward:{PASSWORD}@127.0.0.1:{free_port()}/tasks"
    for origin, arguments, status, cause in [
        (source, ["--to", ""], 2, "Set --to to sqlite:///"),
        (source, ["--to", f"{nobody}?pgbouncer=true"], 2, "--to has the option `pgbouncer`"),
        (source, ["--to", "host=127.0.0.1", f"password={PASSWORD}"], 2, "in quotes"),
        (source, ["--to", nobody], 4, "Connection refused"),
        (source, ["--to", f"{source}-wal"], 2, "is the database itself"),
        (source, ["--to", f"sqlite:///{tmp_path}/notes.txt"], 4, "notes.txt: file is not a database"),
        (f"sqlite:///{tmp_path}/missing.db", ["--to", nobody], 2, "There is no database at"),
    ]:
        done = taskward(origin, tmp_path, "copy", *arguments)

        assert (done.returncode, cause in done.stderr) == (status, True), done.stderr
        assert PASSWORD not in done.stdout + done.stderr


@pytest.mark.only("postgresql")
def test_a_database_that_cannot_take_the_copy_says_why(source, database_url):
    owner, parts, name = Database(database_url), urlsplit(database_url), unique("t").replace("-", "_")
    guest = parts._replace(netloc=f"{name}:{PASSWORD}@{parts.netloc.rpartition('@')[2]}").geturl()
    elsewhere = parts._replace(path=f"/{name}").geturl()
    with ExitStack() as stack, closing(owner.connect()) as connection:
        with pytest.raises(CopyFailed, match="does not exist"):
            copy(source, elsewhere)

        connection.execute(f"CREATE DATABASE {name} TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
        stack.callback(owner.sql, f"DROP DATABASE {name} WITH (FORCE)")
        with pytest.raises(DatabaseRefused, match="encoded as LATIN1"):
            copy(source, elsewhere)

        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
        stack.callback(owner.sql, f"DROP OWNED BY {name}; DROP ROLE {name}")
        connection.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        with pytest.raises(DatabaseRefused, match="permission denied for schema public"):
            copy(source, guest)

        # It may still not create the extension for the search index, which a store can do without.
        connection.execute(f"GRANT CREATE ON SCHEMA public TO {name}")
        copy(source, guest)
        assert everything(guest) == everything(source)
