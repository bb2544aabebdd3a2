"""What is sent and when, by the services alone."""

import pytest

from taskward.calls.group_commit import commit_together
from taskward.domain.messages import NewMessage
from taskward.domain.runs.run import TurnChange
from taskward.repository.outbox import recipients
from taskward.services import messages, notifications
from taskward.services.identity import agents
from taskward.services.runs import certificates, turns
from tests.services.schedules.test_firing import put, wait
from tests.support.landings import REPOSITORY


class Phone:
    """One receiver, with a sender that never fails unless it is told to."""

    def __init__(self, world, key="phone"):
        self.world, self.key = world, key
        self.write(notifications.register, [key])

    def write(self, service, *args, **options):
        with self.world.database.write() as tx:
            return service(tx, *args, **options)

    def look(self, hurry=True):
        with self.world.database.read() as tx:
            return notifications.look(tx, self.key, hurry=hurry)

    def gets(self, hurry=True, cause=None):
        found = self.look(hurry)
        assert self.write(notifications.begin, found, "lease")
        if found.news:
            self.write(notifications.settle, self.key, "lease", found.news, delivered=not cause, cause=cause)
        return found.news

    def texts(self):
        return [entry.text for entry in news.entries] if (news := self.gets()) else []


def ask(world, task=None, words="Which port?"):
    task = task or world.change("worker-1", world.send("admin", "worker-1"), "Working")
    return world.change("worker-1", task, "InputRequired", message=words)


def close_a_run(world):
    return world.run(certificates.archive_run, "admin", world.start_run().id)


def write_to_admin(world, count):
    note = NewMessage.parse({"to": "admin", "subject": "Hello"})
    commit_together(
        world.database, [world.call(messages.send_message, "worker-1", note) for _ in range(count)]
    )


def test_a_question_and_a_closed_run_are_sent_once_and_a_second_question_is_new(world):
    phone, task, run = Phone(world), ask(world), close_a_run(world)

    news = phone.gets()

    assert news.title == "Taskward: a run was cancelled, and 1 thing needs you"
    assert news.entries == [
        (f"Run {run.id[-8:]} “a goal” was cancelled.", ("runs", run.id)),
        (f"worker-1 has a question about task {task.id[-8:]} “work”: “Which port?”", ("tasks", task.id)),
    ]
    assert phone.gets() is None
    ask(world, world.change("admin", task, "Working", message="8750"))
    assert phone.gets().total == 1


def test_a_new_receiver_gets_what_waits_as_one_message_and_no_earlier_run(world):
    close_a_run(world)
    write_to_admin(world, 600)
    phone = Phone(world)

    with world.statements() as statements:
        news = phone.gets()

    assert (news.title, len(news.entries)) == ("Taskward: 600 things need you", 20)
    assert len(statements) < 70
    assert phone.gets() is None


def test_of_two_replicas_that_found_the_same_news_one_sends_it(world):
    phone, _ = Phone(world), ask(world)
    first, second, late = phone.look(), phone.look(), phone.look()

    assert phone.write(notifications.begin, first, "first")
    assert not phone.write(notifications.begin, second, "second")
    assert phone.look().news is None
    phone.write(notifications.settle, phone.key, "first", first.news, delivered=True, cause=None)
    assert not phone.write(notifications.begin, late, "late")


@pytest.mark.rule
def test_a_lease_holds_while_it_is_renewed_and_passes_on_when_its_sender_dies(world):
    phone, _ = Phone(world), close_a_run(world)
    phone.write(notifications.begin, phone.look(), "first")

    world.advance(15)
    phone.write(notifications.renew, phone.key, "first")
    world.advance(15)
    assert phone.look().news is None
    world.advance(6)
    assert phone.gets().total == 1


@pytest.mark.rule
def test_what_comes_with_time_alone_is_sent_once(world):
    phone, task = Phone(world), world.task_in("Working")
    assert phone.gets() is None

    world.advance(3601)

    assert phone.texts() == [f"Task {task.id[-8:]} “work” has not moved for an hour."]
    world.advance(3601)
    assert phone.gets() is None


@pytest.mark.rule
def test_an_absence_is_new_after_a_real_return_but_not_after_a_flicker_or_a_restart(world):
    phone, presence = Phone(world), world.database.presence
    sent_at = world.send(to="worker-2").sent_at

    def seen(seconds_ago):
        with world.database.read() as tx:
            presence.note("worker-2", "request", tx.now - presence.absent_after / 120 * seconds_ago)

    def wait(*steps):
        return [text for seconds in steps for text in (world.advance(seconds), phone.texts())[1]]

    assert "no worker is there" in wait(121)[0]
    seen(110)
    assert wait(0, 11) == []
    with world.database.read() as tx:
        presence.started(sent_at, tx.now)
        presence.reached_database(tx.now)
    for _ in range(3):
        assert wait(0, 61) == []
        with world.database.read() as tx:
            presence.reached_database(tx.now)
    seen(0)
    for step in (0, 61, 61):
        world.advance(step)
        with world.database.read() as tx:
            presence.reached_database(tx.now)
        texts = phone.texts()
    assert "no worker is there" in texts[0]


@pytest.mark.rule
def test_an_agent_that_goes_on_failing_is_one_piece_of_news(world):
    phone = Phone(world)
    for _ in range(3):
        world.task_in("Failed")
    assert "has failed several tasks" in phone.texts()[0]

    world.task_in("Failed")

    assert phone.gets() is None


@pytest.mark.rule
def test_a_burst_waits_until_it_is_over_but_not_for_ever_and_messages_keep_a_gap(world):
    phone, waited = Phone(world), 0
    while not (write_to_admin(world, 1), news := phone.gets(hurry=False))[1]:
        world.advance(1.5)
        waited += 1
    assert news.total == waited + 1
    assert 10 < waited <= 22

    write_to_admin(world, 1)
    world.advance(3)
    assert phone.gets(hurry=False) is None
    world.advance(7)
    assert phone.gets(hurry=False).total == 1


@pytest.mark.rule
def test_a_receiver_that_was_down_gets_what_it_missed_but_nothing_settled(world, monkeypatch):
    monkeypatch.setattr(notifications, "_EVENTS_AT_ONCE", 6)
    monkeypatch.setattr(notifications, "_EVENTS_BEHIND", 2)
    phone, task, _ = Phone(world), ask(world), close_a_run(world)
    while not phone.gets(cause="it refused the connection"):
        pass
    world.change("admin", task, "Working", message="8750")
    close_a_run(world)
    assert phone.look().news is None

    world.advance(2)
    while not (news := phone.gets()):
        pass

    assert news.title == "Taskward: 2 runs have closed"
    assert world.sql("SELECT * FROM outbox") == []


def test_a_url_that_no_replica_has_gathers_nothing_and_is_forgotten(world):
    kept, _ = Phone(world, "kept"), Phone(world, "removed")
    close_a_run(world)
    world.advance(31 * 86_400)
    kept.gets()
    assert world.sql("SELECT * FROM outbox") == []

    Phone(world, "new")

    with world.database.read() as tx:
        assert [each.id for each in recipients.every(tx)] == ["kept", "new"]


@pytest.mark.rule
def test_a_schedule_that_cannot_fire_gives_its_cause(world):
    put(world)
    world.run(agents.disable, "admin", "worker-1")

    reason = wait(world).reason

    assert Phone(world).texts() == [f"The schedule tidy cannot fire: “{reason}”"]


@pytest.mark.rule
@pytest.mark.parametrize(("state", "said"), [("Completed", "changed nothing"), ("Failed", "three turns")])
def test_a_waiting_run_is_said_to_have_changed_nothing_only_if_its_work_is_done(world, state, said):
    run = world.start_run(repository=REPOSITORY)
    [task] = world.claim("worker-1", taskId=world.send(runId=run.id).id)
    result = {"unchanged": True, "output": "Up to date"} if state == "Completed" else {"message": "No"}
    world.change("worker-1", task, state, fence=task.fence, **result)
    for _ in range(3):
        turn, _ = world.open_turn(run)
        world.run(turns.change_turn, "planner", run.id, turn.id, TurnChange.parse({"state": "failed"}))
        world.advance(100)

    assert [said in text for text in Phone(world).texts() if text.startswith("Run")] == [True]
