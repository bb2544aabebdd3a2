"""On PostgreSQL a group is prepared without the write lock, and counts only if nobody wrote meanwhile."""

import pytest
import sqlalchemy as sa

from taskward.calls.group_commit import commit_together
from taskward.domain.tasks.requests import ClaimRequest, Heartbeat, NewTask
from taskward.services.tasks import claims, tasks
from taskward.storage.dialects import WRITE_LOCK
from tests.support.services import World

pytestmark = pytest.mark.only("postgresql")

_OWN_LOCKS = sa.text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()")


@pytest.fixture
def replica(world):
    """Another process on the same database. `world` has not seen it write."""
    with World(world.url) as other:
        other.callers = world.callers
        world.database.writes_alone = lambda: True
        yield other


def interrupted(call, action):
    """A job that runs the call, with the action behind its first run. It notes if each run had the lock."""

    def job(tx):
        job.locked.append(bool(tx.buffer.connection.scalar(_OWN_LOCKS)))
        reply = call(tx)
        if len(job.locked) == 1:
            action()
        return reply

    job.locked = []
    return job


def claiming(world, who):
    return world.call(claims.claim, who, ClaimRequest())


def test_of_two_replicas_that_claim_one_task_the_one_that_was_overtaken_gets_nothing(world, replica):
    task = world.send()
    job = interrupted(claiming(world, "worker-1"), lambda: replica.claim("worker-2"))

    [(won, error)] = commit_together(world.database, [job])

    assert (won.tasks, error, job.locked) == ([], None, [False, True])
    assert world.get(task).assignee == "worker-2"


def test_a_reply_that_wrote_nothing_is_checked_too(world, replica):
    job = interrupted(claiming(world, "worker-1"), replica.send)

    [(won, _)] = commit_together(world.database, [job])

    assert len(won.tasks) == 1


def test_a_write_that_leaves_no_event_overtakes_too(world, replica):
    world.send()
    [held] = world.claim("worker-1")
    beat = world.call(claims.heartbeat, "worker-1", held.id, Heartbeat(fence=held.fence))
    job = interrupted(beat, lambda: replica.heartbeat("worker-1", held, fence=held.fence, note="halfway"))

    commit_together(world.database, [job])

    assert world.get(held).lease.note == "halfway"


def test_a_group_that_finds_the_lock_taken_waits_for_it_and_starts_again(world, replica):
    with replica.database.engine.connect() as holder:
        send = world.call(tasks.send_task, "planner", NewTask(to="*", subject="once"))
        job = interrupted(send, lambda: holder.exec_driver_sql(f"SELECT pg_advisory_lock({WRITE_LOCK})"))
        begin = world.database.dialect.begin_write

        def begin_once_freed(connection):
            holder.exec_driver_sql(f"SELECT pg_advisory_unlock({WRITE_LOCK})")
            begin(connection)

        world.database.dialect.begin_write = begin_once_freed
        [(sent, _)] = commit_together(world.database, [job])

    assert job.locked == [False, True]
    assert [event.task_id for event in world.events()] == [sent.id]


def test_once_another_writer_is_seen_the_lock_comes_first(world, replica):
    del world.database.writes_alone
    replica.send()
    world.send()
    job = interrupted(claiming(world, "worker-1"), lambda: None)
    world.database._shared_at += 3600

    commit_together(world.database, [job])

    assert job.locked == [True]
