"""The database is busy, broken or gone, and then comes back."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from harness.postgres import Cluster
from harness.servers import Server, ok, refused, task_path
from harness.waiting import until
from taskward.domain.refusals import Unavailable
from taskward.repository.tasks.tables import tasks
from tests.support.inflight import Pending, Stream, settle
from tests.support.load import under_load

BROADCAST = {"to": "*", "subject": "Go"}


def unavailable(reply):
    refused(reply, 503, "unavailable")
    assert int(reply.headers["retry-after"]) >= 1


def after_a_tick(planner, worker):
    """Returns once the server's clocks have run from start to end."""
    for _ in range(2):
        task = planner.submit(worker, expiresAt="2020-01-01T00:00:00Z")
        assert ok(planner.get(task_path(task), params={"afterVersion": 1, "wait": 20}))["state"] == "Expired"


def check_grace(server, planner, worker, returning, gone):
    """Both leases ran out while the server could not hear from their holder, who gets 10 seconds."""
    after_a_tick(planner, worker)
    ok(worker.post(f"{task_path(returning)}/heartbeat", json={"fence": returning["fence"]}))
    assert planner.task(gone)["state"] == "Working"
    server.advance(11)
    assert until(lambda: planner.task(gone)["reason"], "the lease to lapse") == "lease_lapsed"
    assert planner.task(returning)["state"] == "Working"


def two_leases(server):
    """Past the grace of the server's own start, so that what follows must earn another."""
    planner, worker = server.agent(), server.agent()
    server.advance(11)
    tasks = [worker.claim(taskId=planner.submit(worker)["id"])[0] for _ in range(2)]
    return planner, worker, *tasks


def test_a_server_that_has_just_started_gives_workers_time_to_reconnect(migrated_url, start_server):
    server = start_server(migrated_url, sweep_seconds=0.1)
    leases = two_leases(server)
    server.stop()
    server.advance(600)
    check_grace(server.start(), *leases)


@pytest.mark.only("sqlite")
def test_a_server_that_wakes_from_sleep_gives_workers_time_to_reconnect(migrated_url, start_server):
    server = start_server(migrated_url, sweep_seconds=0.1)
    leases = two_leases(server)
    with server.frozen():
        server.advance(600)
        time.sleep(3)  # A process knows that it slept only by a gap in its own clock.
    check_grace(server, *leases)


def test_a_server_outlives_postgresql_and_then_gives_workers_time_to_reconnect(tmp_path):
    with (
        Cluster() as cluster,
        Server(tmp_path, cluster.url, sweep_seconds=0.1, lock_timeout_seconds=1) as server,
    ):
        planner, worker, *tasks = two_leases(server)
        # Frozen, so that it can't see the later time before it loses the database.
        with server.frozen():
            server.advance(600)
            cluster.stop()
        unavailable(planner.post("/v1/tasks", json=BROADCAST))
        unavailable(planner.get("/v1/tasks"))
        unavailable(server.client("tw_never_seen").get("/v1/me"))
        unavailable(planner.get("/readyz"))
        ok(planner.get("/healthz"))
        until(lambda: [record for record in server.records() if record["level"] != "info"], "a warning")
        cluster.start()
        until(lambda: planner.get("/readyz").is_success, "the server to recover")
        check_grace(server, planner, worker, *tasks)
        assert list(planner.walk("/v1/tasks", to="*")) == []


def test_a_write_that_cannot_get_the_lock_is_unavailable_and_reads_go_on(migrated_url, start_server):
    server = start_server(migrated_url, lock_timeout_seconds=0.5)
    planner = server.agent()
    with server.write_lock():
        writes = [Pending(planner, "POST", "/v1/tasks", BROADCAST) for _ in range(20)]
        assert list(planner.walk("/v1/tasks")) == []
        for write in writes:
            unavailable(write.reply())
    task = planner.submit("*")
    assert list(planner.walk("/v1/tasks")) == [task]


@pytest.mark.only("postgresql")
def test_a_frozen_replica_cannot_keep_the_write_lock(migrated_url, start_server):
    starting = [start_server(migrated_url, wait=False, lock_timeout_seconds=1) for _ in range(2)]
    server, replica = (process.ready() for process in starting)
    planner = server.agent()
    remote = replica.client(planner)
    locks = "SELECT 1 FROM pg_locks JOIN pg_database d ON d.oid = database AND datname = current_database()"
    with server.database.connect() as barrier:
        # The replica takes the write lock, then stops at this table, where it is frozen.
        barrier.execute("BEGIN; LOCK TABLE tasks IN SHARE MODE")
        stuck = Pending(remote, "POST", "/v1/tasks", BROADCAST)
        until(
            lambda: server.sql(f"{locks} WHERE NOT granted AND locktype = 'relation'"), "the replica to write"
        )
        with replica.frozen():
            barrier.execute("COMMIT")
            until(
                lambda: planner.post("/v1/tasks", json=BROADCAST).status_code == 201, "the lock to be freed"
            )
    acknowledged = stuck.reply()
    if acknowledged.is_error:
        unavailable(acknowledged)
    remote.submit("*")
    assert len(list(planner.walk("/v1/tasks"))) == 2 + acknowledged.is_success


@pytest.mark.only("postgresql")
def test_a_replica_frozen_while_it_is_sent_a_large_result_cannot_keep_the_write_lock(
    migrated_url, start_server
):
    starting = [start_server(migrated_url, wait=False, lock_timeout_seconds=each) for each in (1, 60)]
    server, replica = (process.ready() for process in starting)
    planner = server.agent()
    # Together they are more than the sockets' buffers hold.
    ok(planner.post("/v1/tasks", json=BROADCAST | {"body": "x" * 15_000}), 201)
    copy = ", ".join({"seq": "-n", "id": "n::text"}.get(each.name, f'"{each.name}"') for each in tasks.c)
    names = ", ".join(f'"{column.name}"' for column in tasks.c)
    server.sql(f"INSERT INTO tasks ({names}) SELECT {copy} FROM tasks, generate_series(1, 1000) n")
    batch = [BROADCAST | {"dependsOn": [str(n) for n in range(start, 1001, 2)]} for start in (1, 2)]
    waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = '{}'"
    with server.database.connect() as barrier:
        remote = replica.client(planner)
        ok(remote.get("/v1/tasks/1"))
        # Having met another writer, the replica takes the lock before it reads. Its read then waits here.
        with server.database.write_lock():
            stuck = Pending(remote, "POST", "/v1/tasks/batch", {"tasks": batch})
            until(lambda: server.sql(waiting.format("advisory")), "the replica to wait for the lock")
            barrier.execute("BEGIN; LOCK TABLE tasks")
        until(
            lambda: server.sql(
                waiting.format("relation")
                + " AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted)"
            ),
            "the replica to read",
        )
        with replica.frozen():
            barrier.execute("COMMIT")
            until(lambda: server.sql(waiting.format("ClientWrite")), "the result to fill the buffers")
            until(
                lambda: planner.post("/v1/tasks", json=BROADCAST).status_code == 201, "the lock to be freed"
            )
    unavailable(stuck.reply())
    remote.submit("*")
    assert server.sql("SELECT count(*) FROM tasks") == [(1003,)]


@contextmanager
def failing_commits(server):
    if server.database.kind == "postgresql":
        server.sql(
            "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
            "CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON tasks INITIALLY DEFERRED"
            " FOR EACH ROW EXECUTE FUNCTION fail()"
        )
        yield
        server.sql("DROP FUNCTION fail CASCADE")
    else:
        if not psutil.LINUX:
            pytest.skip("only Linux can limit the files of a running process")
        process = psutil.Process(server.process.pid)
        before = process.rlimit(psutil.RLIMIT_FSIZE)
        log = Path(server.database.url.removeprefix("sqlite:///") + "-wal")
        process.rlimit(psutil.RLIMIT_FSIZE, (log.stat().st_size, before[1]))
        yield
        process.rlimit(psutil.RLIMIT_FSIZE, before)


def test_a_commit_that_fails_is_an_error_and_leaves_no_trace(private_server):
    server, planner = private_server, private_server.agent()
    request = {"json": BROADCAST | {"body": "private " * 20_000}, "headers": {"Idempotency-Key": "once"}}
    with Stream(planner, cursor="now") as stream:
        with failing_commits(server):
            unavailable(planner.post("/v1/tasks", **request))
            if server.database.kind == "sqlite":
                unavailable(planner.get("/readyz"))
            assert list(planner.walk("/v1/tasks")) == []
        task = ok(planner.post("/v1/tasks", **request), 201)
        assert next(stream)["taskId"] == task["id"]
    assert list(planner.walk("/v1/tasks")) == [task]
    assert "private" not in server.log.replace(str(server.folder), "")


@pytest.mark.only("postgresql")
@pytest.mark.skipif(not psutil.LINUX, reason="only Linux can limit the files of a running process")
def test_the_clocks_outlive_a_log_that_cannot_be_written(private_server):
    planner, worker = private_server.agent(), private_server.agent()
    process = psutil.Process(private_server.process.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (0, process.rlimit(psutil.RLIMIT_FSIZE)[1]))
    # Each sweep tries to log its count.
    for _ in range(2):
        after_a_tick(planner, worker)
    assert "swept" not in private_server.log


@pytest.mark.only("postgresql")
def test_waiters_wake_after_the_listen_connection_drops(server, replica, planner, worker):
    listeners = "FROM pg_stat_activity WHERE datname = current_database() AND query ILIKE 'LISTEN%'"
    with Stream(replica.client(worker), cursor="now") as stream:
        settle(replica)
        until(lambda: len(server.sql(f"SELECT 1 {listeners}")) == 2, "both processes to listen")
        server.sql(f"SELECT pg_terminate_backend(pid, 5000) {listeners}")
        task = planner.submit(worker)
        assert next(stream.within(3))["taskId"] == task["id"]
    until(lambda: len(server.sql(f"SELECT 1 {listeners}")) == 2, "both processes to listen again")


@pytest.mark.only("sqlite")
def test_sweep_repair_and_backup_share_the_file_with_a_busy_server(server, tmp_path):
    commands = [["sweep"], ["repair"], ["backup", tmp_path / "copy.db"]]
    with under_load(server, pairs=2) as load, ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda arguments: server.command(*arguments), commands))
        load.go_on(5)
    assert [result.stderr for result in results if result.returncode] == []


@pytest.mark.only("postgresql")
def test_an_internal_error_of_postgresql_is_an_outage(world):
    with pytest.raises(Unavailable, match="File too large"), world.database.write() as tx:
        tx.buffer.connection.exec_driver_sql(
            "DO $$ BEGIN RAISE 'File too large' USING ERRCODE = 'XX000'; END $$"
        )


@pytest.mark.only("postgresql")
def test_a_connection_that_breaks_before_its_rollback_is_still_an_outage(world):
    def fail_and_lose_the_connection():
        with world.database.write() as tx:
            pid = tx.buffer.connection.connection.driver_connection.info.backend_pid
            world.sql("SELECT pg_terminate_backend(:pid, 10000)", pid=pid)
            raise Unavailable("the disk is full")

    with pytest.raises(Unavailable, match="the disk is full"):
        fail_and_lose_the_connection()
    assert world.send().state == "Submitted"
