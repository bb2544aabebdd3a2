"""Servers, and receivers that are down, slow or failing."""

import asyncio
from datetime import timedelta

import pytest

from harness import dashboard_links, metrics
from harness.servers import invalid, ok, refused
from harness.waiting import until
from taskward.domain.refusals import Unavailable
from taskward.engine import notifications as sending
from taskward.engine.runtime import Runtime
from taskward.notifications.receivers import open_all
from taskward.services import notifications
from tests.notifications.test_news import ask

SECRET = "s3cr3tw0rd"


def url_of(hook):
    return f"json://127.0.0.1:{hook.port}/{SECRET}"


def write_to_admin(agent, subject):
    ok(agent.post("/v1/messages", json={"to": "admin", "subject": subject}), 201)


def send_now(server):
    return ok(server.admin.post("/v1/notifications/send"))["receivers"]


def test_two_replicas_and_a_restart_tell_each_receiver_once_whatever_the_others_do(
    migrated_url, start_server, hook, other_hook, mailbox
):
    well, slow = hook.open(), other_hook.open()
    slow.answering.clear()
    options = {"wait": False, "public_url": "https://tasks.example.org/team", "log_level": "debug"}
    first = start_server(migrated_url, notify=f"{url_of(well)} {mailbox.url}", **options)
    second = start_server(migrated_url, notify=f"{url_of(slow)} {url_of(well)}", **options)
    worker = first.ready().agent("worker-1")
    second.ready()
    task = first.admin.submit(worker, subject="Port it")
    worker.move(task, "Working")
    worker.move(task, "InputRequired", message="Which port?")

    # Nothing hurries this one.
    assert well.gets().body["message"] == (
        f"worker-1 has a question about task {task['id'][-8:]} “Port it”: “Which port?”\n"
        f"https://tasks.example.org/team/tasks/{task['id']}"
    )
    slow.gets()
    assert [each["cause"] for each in send_now(first)] == [None, "it refused the connection"]
    assert metrics.samples(first)["taskward_notifications_total failed"] >= 1
    refused(worker.post("/v1/notifications/send"), 403, "forbidden")
    invalid(
        first.admin.post("/v1/notifications/send", headers={"Idempotency-Key": "k" * 256}), "Idempotency-Key"
    )
    slow.answering.set()

    # A server that stops sends what is due first.
    second.stop()
    write_to_admin(worker, "Last words")
    assert first.stop() == 0
    assert "Last words" in well.accepted[1]["message"]

    mailbox.open()
    first.advance(60)
    assert [each["cause"] for each in send_now(first.start())] == [None, None]
    assert [mail["Subject"] for mail in mailbox.received] == ["Taskward: 2 things need you"]
    assert (len(well.received), len(slow.received)) == (2, 1)
    [failure] = [each for each in first.records() if each["event"] == "notification_failed"]
    assert (failure["receiver"], failure["cause"]) == ("URL 2 (E-Mail)", "it refused the connection")
    stored = first.sql("SELECT * FROM push_targets")
    assert len(stored) == 3
    assert SECRET not in f"{stored} {first.log} {second.log} {first.admin.get('/metrics').text}"


@pytest.mark.only("sqlite")
def test_a_failure_is_shown_where_people_look_and_a_silent_receiver_lets_the_server_stop(
    migrated_url, start_server, hook
):
    hook.open().statuses.append(500)
    server = start_server(migrated_url, notify=url_of(hook))
    write_to_admin(server.agent("worker-1"), "Hello")
    send_now(server)
    hook.answering.clear()

    link = ok(server.admin.post("/v1/dashboard-links"), 201)["url"]
    for shown in (dashboard_links.follow(server.client(), link).text, server.command("inbox").stderr):
        assert "The last notification to URL 1 (JSON)" in shown
        assert "it answered 500 Internal Server Error" in shown
    assert hook.gets(2).body["message"] == f"worker-1 has written to you: “Hello”\n{server.url}/"
    # The receiver would keep it for half a minute.
    server.process.terminate()
    assert server.process.wait(15) == 0


@pytest.mark.only("sqlite")
def test_a_bad_url_stops_the_start(start_server):
    server = start_server(notify=f"json://127.0.0.1/ slack://{SECRET}", wait=False)

    assert server.process.wait(30) == 2
    assert server.log.startswith("taskward: TASKWARD_NOTIFY: URL 2 (slack://) is refused")
    assert SECRET not in server.log


@pytest.mark.rule
def test_neither_a_send_that_outlasts_its_lease_nor_an_outage_after_it_causes_a_repeat(
    world, hook, monkeypatch
):
    settle, outages = notifications.settle, [Unavailable("down")]

    def settle_after_an_outage(*args, **options):
        if outages:
            raise outages.pop()
        settle(*args, **options)

    monkeypatch.setattr(notifications, "settle", settle_after_an_outage)
    monkeypatch.setattr(sending, "_RENEW_SECONDS", 0.02)
    monkeypatch.setattr(sending, "_TICK_SECONDS", 0.02)
    [receiver] = open_all([url_of(hook.open())])
    hook.answering.clear()
    ask(world)

    def look():
        with world.database.read() as tx:
            return notifications.look(tx, receiver.id, hurry=True), tx.now

    def be_slow():
        hook.gets()
        for _ in range(2):
            world.advance(15)
            until(lambda: (seen := look())[0].before.due_at - seen[1] > timedelta(seconds=15), "a renewal")
        assert look()[0].news is None
        hook.answering.set()

    async def main():
        runtime = Runtime(world.database, admin_token="x" * 32)
        async with runtime.running(), (notifier := sending.Notifier(runtime, [receiver])).running():
            await asyncio.gather(notifier.send_now(20), asyncio.to_thread(be_slow))

    asyncio.run(main())
    world.advance(60)
    assert (outages, len(hook.received), look()[0].news) == ([], 1, None)
