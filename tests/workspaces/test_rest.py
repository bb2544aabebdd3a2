"""An idle workspace holds nothing and still keeps its promises, and a stuck one holds up no other."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from datetime import datetime

import psutil
import pytest

from harness import metrics
from harness.postgres import Cluster
from harness.servers import Server, ok, task_path
from harness.waiting import until
from taskward.engine.runtime import Runtime
from taskward.engine.timers import Grace
from taskward.engine.workspaces.host import Workspaces
from taskward.repository.workspaces import workspaces
from tests.server.test_outages import check_grace

WRITE_LOCKS = (
    "SELECT granted FROM pg_locks WHERE locktype = 'advisory'"
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) ORDER BY 1"
)


def threads(server):
    return {each.id for each in psutil.Process(server.process.pid).threads()}


def let_rest(team):
    """Call it just after a write. Of the threads that then end, at most two are writers."""
    awake = threads(team)
    until(lambda: len(awake - threads(team)) >= 3, "the workspace to rest")


def own_threads():
    """All but those of the pools that the workspaces share."""
    shared = ("guest_", "reader_", "watcher_", "pulses_", "asyncio_")
    return {each for each in threading.enumerate() if not each.name.startswith(shared)}


def test_a_resting_workspace_holds_no_thread_and_no_connection(world, database_kind):
    async def scenario():
        host = Workspaces(Runtime(world.database, admin_token=None), beside=nullcontext)
        async with host.running():
            before = own_threads()
            with world.database.write() as tx:
                workspaces.reserve(tx, "team")
            await host.build_store("team")
            with world.database.write() as tx:
                workspaces.set_ready(tx, "team")
            runtime = await host.named("team")
            await runtime.write(lambda tx: None)

            def held():
                pool = runtime.database.engine.pool
                # On PostgreSQL, those that are checked in belong to all the workspaces.
                idle = pool.checkedin() if database_kind == "sqlite" else 0
                return sorted(each.name for each in own_threads() - before), pool.checkedout() + idle

            names, connections = held()
            assert (names, connections > 0) == (["presence", "timers", "writer"], True)
            await asyncio.to_thread(until, lambda: held() == ([], 0), "it to hold nothing")

    asyncio.run(scenario())


# Behind the pooler no notification comes, so that is the harder case of PostgreSQL.
@pytest.mark.only("sqlite", "proxied")
def test_a_resting_replica_hears_of_commits_and_keeps_the_times_that_a_killed_one_set(
    database_url, start_server
):
    first = start_server(database_url)
    second = start_server(database_url, wait=False)
    team = first.workspace()
    survivor = second.ready().workspace(team.workspace_name, team.admin_token)
    worker = team.agent()
    task = survivor.admin.submit(worker)
    team.advance(11)

    with ThreadPoolExecutor() as pool:
        changed = pool.submit(survivor.admin.get, task_path(task), params={"afterVersion": 1, "wait": 30})
        until(lambda: metrics.samples(survivor)["taskward_waiters"], "the request to wait")
        survivor.admin.submit(worker)
        let_rest(survivor)
        schedule = {"everySeconds": 3, "task": {"to": worker.name, "subject": "On time"}}
        ok(team.admin.put("/v1/schedules/often", json=schedule))
        (leased,) = worker.claim(taskId=task["id"], leaseSeconds=4)
        first.kill()
        ((due_at,),) = team.sql("SELECT lease_expires_at FROM tasks WHERE id = ?", leased["id"])
        assert ok(changed.result(timeout=20))["version"] == 2

    # Read beside the server, since a request would wake it.
    until(lambda: team.sql("SELECT 1 FROM tasks WHERE id = ? AND ended_at IS NOT NULL", leased["id"]))
    lapsed = survivor.admin.task(leased)
    assert lapsed["reason"] == "lease_lapsed"
    ((ended_at,),) = team.sql("SELECT ended_at FROM tasks WHERE id = ?", leased["id"])
    # A grace would have made it at least 6 seconds.
    assert 0 <= (ended_at - due_at) / 1e6 < 5
    (fired, *_) = [each for each in survivor.admin.walk("/v1/tasks") if each["subject"] == "On time"]
    assert datetime.fromisoformat(fired["sentAt"]).timestamp() <= ended_at / 1e6


def two_leases(team):
    """Past the grace of its opening, and at rest."""
    planner, worker = team.agent(), team.agent()
    team.advance(11)
    sent = [planner.submit(worker) for _ in range(2)]
    tasks = [worker.claim(taskId=each["id"])[0] for each in sent]
    let_rest(team)
    return planner, worker, *tasks


def test_leases_in_a_resting_workspace_get_their_grace_after_the_process_was_frozen(start_server):
    team = start_server(sweep_seconds=0.1).workspace()
    # The last connection to close locks the file, and the server must not freeze just then.
    with team.database.session() as bystander:
        bystander.execute("SELECT 1 FROM ledger").fetchall()
        leases = two_leases(team)
        with team.frozen():
            team.advance(600)
            time.sleep(3)  # A process knows that it slept only by a gap in its own clock.
    check_grace(team, *leases)


def test_leases_in_a_resting_workspace_get_their_grace_after_a_brief_outage(tmp_path):
    with Cluster() as cluster, Server(tmp_path, cluster.url, sweep_seconds=0.1) as server:
        other, team = server.workspace(), server.workspace()
        leases = two_leases(team)
        team.advance(600)
        cluster.stop()
        until(lambda: "database_unavailable" in server.log, "the server to notice")
        time.sleep(0.3)  # For one look at the pulses.
        cluster.start()
        # So that the other workspace is the one to find the shared connections dead.
        until(lambda: other.admin.get("/v1/tasks").is_success, "the server to recover")
        check_grace(team, *leases)


@pytest.mark.only("sqlite")
def test_a_grace_is_whole_although_the_process_froze_just_after_reading_the_time(world):
    with world.database.read() as tx:
        ledger = tx.ledger
    minute_ago = ledger.reading.after - 60_000_000
    grace = Grace(world.database)

    assert not grace.is_over(ledger._replace(reading=ledger.reading._replace(after=minute_ago)))
    assert not grace.is_over(ledger)


def lifecycle(server):
    worker = server.agent()
    (task,) = worker.claim(taskId=server.admin.submit(worker)["id"])
    return ok(worker.move(task, "Completed", fence=task["fence"]))["state"]


def test_a_held_write_lock_delays_no_other_workspace(server):
    stuck, other = server.workspace(), server.workspace()
    with ThreadPoolExecutor() as pool:
        with stuck.write_lock():
            waiting = pool.submit(stuck.agent)
            assert [lifecycle(other), lifecycle(server)] == ["Completed"] * 2
            assert not waiting.done()
        assert waiting.result().token
    with server.write_lock():
        assert lifecycle(other) == "Completed"


@pytest.mark.only("postgresql")
def test_a_replica_frozen_in_one_workspaces_write_delays_no_other(migrated_url, start_server):
    first, second = (start_server(migrated_url, wait=False, lock_timeout_seconds=60) for _ in range(2))
    stuck, other = first.ready().workspace(), second.ready().workspace()
    with ThreadPoolExecutor() as pool, ExitStack() as freeze:
        with stuck.write_lock():
            waiting = pool.submit(stuck.agent)
            until(lambda: (False,) in first.sql(WRITE_LOCKS), "the write to wait for the lock")
            freeze.enter_context(first.frozen())

        assert [lifecycle(other), lifecycle(second)] == ["Completed"] * 2
        assert (True,) in first.sql(WRITE_LOCKS)
        assert not waiting.done()
    assert waiting.result().token
