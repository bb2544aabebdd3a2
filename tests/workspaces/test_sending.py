"""Each workspace has its own notifications, traces and retention."""

import asyncio
import time
from contextlib import ExitStack

import pytest

from harness.otlp import Collector
from harness.runners import Runner
from harness.servers import ok, task_path
from harness.waiting import until
from taskward.engine import notifications as sending
from taskward.engine.runtime import Runtime
from taskward.engine.workspaces import guest
from taskward.engine.workspaces.host import Workspaces
from taskward.notifications.receivers import open_all
from taskward.repository.outbox import recipients
from taskward.storage.database import Database
from tests.notifications.test_sending import send_now, url_of, write_to_admin
from tests.support.receivers import Receiver

pytestmark = pytest.mark.rule


@pytest.fixture
def hooks(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:
        yield [stack.enter_context(Receiver()).open() for _ in range(2)]


def test_each_receiver_hears_of_its_own_workspace_with_links_into_it(migrated_url, start_server, hooks):
    server = start_server(migrated_url, notify=url_of(hooks[0]), notify__team_a=url_of(hooks[1]))
    team, silent = server.workspace("team-a"), server.workspace()
    for each in (silent, server, team):
        write_to_admin(each.agent("worker"), f"From {each.workspace_name}")
        send_now(each)

    said = "worker has written to you: “From {0}”\n" + server.url + "/?workspace={0}"
    assert [[(each["title"], each["message"]) for each in hook.accepted] for hook in hooks] == [
        [("Taskward: 1 thing needs you", said.format("default"))],
        [("Taskward (team-a): 1 thing needs you", said.format("team-a"))],
    ]
    assert "TASKWARD_NOTIFY__TEAM_A names no workspace" in server.log

    assert (tried := team.command("notify", "test")).returncode == 0
    assert (tried.stderr, hooks[1].accepted[-1]["title"]) == ("", "Taskward (team-a): a test")
    assert len(hooks[0].received) == 1


# On SQLite, moving the clock changes the file, which by itself wakes the workspace.
@pytest.mark.only("postgresql")
def test_a_workspace_at_rest_sends_what_time_brings_and_tries_again(private_server, hooks, monkeypatch):
    team, hook = private_server.workspace(), hooks[0]
    worker = team.agent("worker")
    ok(worker.move(team.admin.submit(worker), "Working"))
    private_server.stop()
    for module, name, seconds in [
        (sending, "_LONGEST_REST_SECONDS", 1),
        (sending, "_TICK_SECONDS", 0.01),
        (sending, "_REST_FACTOR", 0),
        (guest, "_QUIET_SECONDS", 0.1),
    ]:
        monkeypatch.setattr(module, name, seconds)
    hook.statuses.append(503)

    def is_asleep(runtime):
        """A sender looks once more after the rest begins, so that look must be over."""
        has_been_quiet = time.monotonic() - runtime.pace.stirred_at > 0.6
        return runtime.pace.resting and has_been_quiet and not runtime.database.holds_connections()

    def is_sending(runtime):
        with runtime.database.read() as tx:
            return any(each.lease for each in recipients.every(tx))

    def let_time_pass(runtime):
        for count, seconds in enumerate([4000, 600]):
            until(lambda: is_asleep(runtime), "it to rest")
            assert len(hook.received) == count
            team.advance(seconds)
            hook.gets(count + 1)
            until(lambda: not is_sending(runtime), "the try to end")

    def notifying(its):
        return sending.Notifier(its, [] if its.workspace == "default" else open_all([url_of(hook)])).running()

    async def main():
        workspaces = Workspaces(Runtime(database, admin_token="x" * 32), notifying)
        async with workspaces.running():
            await asyncio.to_thread(let_time_pass, await workspaces.named(team.workspace_name))

    database = Database(private_server.database.url)
    asyncio.run(main())
    database.close()
    assert [each.status for each in hook.received] == [503, 200]
    assert "has not moved for an hour" in hook.accepted[0]["message"]


def test_spans_and_retention_go_by_workspace(migrated_url, start_server, tmp_path):
    with Collector().open() as collector:
        options = {"retention_days": 1, "retention_days__long": 9, "sweep_seconds": 0.1}
        server = start_server(migrated_url, env=collector.variables, **options)
        teams = [server.workspace("long"), server.workspace("usual"), server]
        workers = [each.agent("worker") for each in teams]
        tasks = [each.admin.submit("worker") for each in teams]
        work = ["worker", "--once", "--", "true"]
        assert Runner(tmp_path, workers[0], work, server.url, collector.variables).status() == 0
        for team, task in zip(teams[1:], tasks[1:], strict=True):
            ok(team.admin.move(task, "Canceled"))
        collector.gets(8)

        traces = [collector.spans(task["traceparent"].split("-")[1]) for task in tasks]
        assert [{span.workspace for span in spans} for spans in traces] == [{"long"}, {"usual"}, {"default"}]
        assert {span.service for span in traces[0]} == {"taskward", "taskward-runner"}

        def is_kept(number):
            return teams[number].admin.get(task_path(tasks[number])).status_code == 200

        for team in teams:
            team.advance(2 * 86_400)
        until(lambda: [*map(is_kept, range(3))] == [True, False, False], "the day-old tasks to go")
        teams[0].advance(8 * 86_400)
        until(lambda: not is_kept(0), "the last to go")
