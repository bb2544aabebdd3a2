"""On PostgreSQL, workspaces share connections, and each must still find its own tables and its own rivals."""

import copy
from contextlib import ExitStack, closing

import pytest

from taskward.calls.group_commit import commit_together
from taskward.domain.tasks.requests import Heartbeat
from taskward.repository.workspaces import workspaces
from taskward.services.tasks import claims
from taskward.services.workspaces import build_store
from tests.calls.test_late_lock import claiming, interrupted
from tests.support.proxies import leave_search_path
from tests.support.services import World

pytestmark = pytest.mark.only("postgresql")


@pytest.fixture
def inside():
    """`inside(world, name)` is that process's view of a workspace. Given `made`, it exists already."""
    with ExitStack() as stack:

        def inside(world, name, made=None):
            view = copy.copy(world)
            view.database = stack.enter_context(closing(world.database.for_workspace(name)))
            view.database.writes_alone = lambda: True
            view.callers = dict((made or world).callers)
            if made:
                return view
            with world.database.write() as tx:
                workspaces.reserve(tx, name)
            build_store(view.database)
            with world.database.write() as tx:
                workspaces.set_ready(tx, name)
            return view.with_team()

        yield inside


def test_a_late_lock_notices_another_replicas_commit_and_no_other_workspaces(world, inside):
    own = inside(world, "own")
    with World(world.url) as process:
        replica = inside(process, "own", made=own)

        task = own.send()
        job = interrupted(claiming(own, "worker-1"), lambda: replica.claim("worker-2"))
        [(won, error)] = commit_together(own.database, [job])
        assert (won.tasks, error, job.locked) == ([], None, [False, True])
        held = own.get(task)
        assert held.assignee == "worker-2"

        # A reply that writes nothing.
        job = interrupted(claiming(own, "worker-1"), replica.send)
        [(won, _)] = commit_together(own.database, [job])
        assert len(won.tasks) == 1

        # A rival that leaves no event.
        beat = own.call(claims.heartbeat, "worker-2", held.id, Heartbeat(fence=1))
        job = interrupted(beat, lambda: replica.heartbeat("worker-2", held, fence=1, note="halfway"))
        commit_together(own.database, [job])
        assert (own.get(held).lease.note, job.locked) == ("halfway", [False, True])

        job = interrupted(beat, world.send)
        commit_together(own.database, [job])
        assert job.locked == [False]


def test_statements_prepared_for_one_workspace_write_to_the_next_that_has_the_connection(world, inside):
    both, sent = [inside(world, name) for name in ("one", "other")], ([], [])
    for _ in range(5):
        for each, ids in zip(both, sent, strict=True):
            ids.append(each.send().id)
            for view in both:
                view.database.close()

    assert both[0].database.engine.pool.checkedin() <= 2
    with both[0].database.write() as tx:
        assert tx.buffer.connection.exec_driver_sql("SELECT count(*) FROM pg_prepared_statements").scalar()
    for each, ids in zip(both, sent, strict=True):
        assert [event.task_id for event in each.events()] == ids


@pytest.mark.only("proxied")
def test_a_server_that_starts_on_a_session_with_a_stray_path_finds_default(database_url, inside):
    with World(database_url) as world:
        task = world.with_team().send()
        inside(world, "other")
        for path in ("taskward_ws_other", "taskward_ws_other, public", "", "nowhere"):
            leave_search_path(database_url, path)
            with World(database_url) as started:
                assert [event.task_id for event in started.events()] == [task.id], path
