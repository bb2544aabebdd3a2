import json

import pytest

from tests.support.inflight import Stream
from tests.support.load import under_load
from tests.support.proxies import nginx, pgbouncer
from tests.support.servers import Caller, ok


@pytest.mark.only("sqlite")
def test_events_pass_through_nginx_at_once(server, replica, planner, worker):
    with (
        nginx(server, replica) as url,
        Caller(url, worker.token) as remote,
        remote.stream("GET", "/v1/events/stream?cursor=now", timeout=3) as stream,
    ):
        assert stream.headers["content-encoding"] == "gzip"
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        task = planner.submit(worker)
        assert next(events)["taskId"] == task["id"]
        for state in ("Working", "Completed"):
            ok(remote.move(task, state))
            assert next(events)["state"] == state


@pytest.mark.only("postgresql")
def test_replicas_migrate_work_and_wake_through_pgbouncer_in_transaction_mode(database_url, start_server):
    with pgbouncer(database_url) as pooled:
        starting = [start_server(pooled, wait=False) for _ in range(2)]
        server, replica = (process.ready() for process in starting)
        with Stream(replica.admin, cursor="now") as stream:
            task = server.admin.submit("*")
            assert next(stream.within(3))["taskId"] == task["id"]
        # Enough of each statement for a driver to begin preparing it, which PgBouncer would break.
        with under_load(server, replica) as load:
            load.go_on(150)
        for id, task in load.acknowledged.items():
            assert replica.admin.task(id) == task
        assert [record for record in server.records() + replica.records() if record["level"] == "error"] == []
