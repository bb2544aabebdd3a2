"""The deed of another replica: it freezes while it holds the write lock."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from psycopg import Connection

from bench.scenarios.stall.calls import BATCH, count, send_large
from bench.scenarios.stall.scene import Scene, Stories
from harness.servers import Server
from harness.waiting import until

STORIES = Stories(only_on="postgresql")

# A frozen holder can't be told from a slow one until `TASKWARD_LOCK_TIMEOUT_SECONDS` have passed.
_LOCK_TIMEOUT_SECONDS = 5
_HOLDER = (
    "SELECT state, wait_event FROM pg_stat_activity WHERE datname = current_database()"
    " AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted)"
)
_WAITER = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"


@STORIES.add
def frozen_replica(scene: Scene) -> None:
    planner, worker = scene.server.agent(), scene.server.agent()
    # Together they must be more than the sockets' buffers hold, at any `--size`.
    send_large(planner, worker, BATCH, 15_000)
    with (
        ThreadPoolExecutor() as pool,
        Server(scene.server.folder / "replica", scene.server.database.url) as replica,
        closing(replica.database.connect()) as database,
        ExitStack() as frozen,
    ):
        asked = {"limit": BATCH, "leaseSeconds": 3600}
        # Only a replica that has met another writer takes the lock before it reads.
        with replica.write_lock():
            claim = pool.submit(replica.client(worker).post, "/v1/claims", json=asked)
            until(lambda: database.execute(_WAITER).fetchone(), "the replica to wait for the lock")
            frozen.enter_context(replica.frozen())
        # The replica runs a few milliseconds at a time, until it is caught.
        while not _waits_to_send(database):
            assert not claim.done(), "the claim ended before PostgreSQL had to wait for the replica"
            frozen.close()
            time.sleep(0.002)
            frozen.enter_context(replica.frozen())
        name = "Replica: freeze in a claim of 1,000 tasks of 15 kB (5 s more allowed)"
        with scene.deed(name, excused_seconds=_LOCK_TIMEOUT_SECONDS):
            pass
        frozen.close()
        assert count(planner, "Working") == (BATCH if claim.result().status_code == 200 else 0)


def _waits_to_send(database: Connection) -> bool:
    """Whether the holder of the write lock can send no more, once it has gone as far as it can."""
    while (holder := database.execute(_HOLDER).fetchone()) and holder[0] == "active":
        if holder[1] in ("ClientWrite", "ClientRead"):
            return holder[1] == "ClientWrite"
    return False
