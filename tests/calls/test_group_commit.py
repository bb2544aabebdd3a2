import threading

import pytest
import sqlalchemy as sa
from msgspec.structs import replace
from structlog.testing import capture_logs

from taskward.calls.group_commit import commit_together
from taskward.calls.service import Idempotency, Service
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import NewAgent
from taskward.domain.limits import Limits
from taskward.domain.refusals import Refusal, Unavailable
from taskward.domain.tasks.requests import ClaimRequest, NewTask, TaskChange, TaskPageRequest
from taskward.repository.tasks import tasks as task_store
from taskward.services.identity import agents
from taskward.services.tasks import claims, tasks
from taskward.storage.errors import SwapLost
from tests.support.services import World, refused


def sending(world, subject, **fields):
    return world.call(tasks.send_task, "planner", NewTask.parse({"to": "*", "subject": subject, **fields}))


def changing(world, who, task, state, **fields):
    return world.call(tasks.change_task, who, task.id, TaskChange.parse({"state": state, **fields}))


def subjects(world):
    return sorted(task.subject for task in world.run(tasks.list_tasks, "admin", TaskPageRequest()).items)


@pytest.mark.parametrize("reads_back", [False, True])
def test_a_job_that_fails_after_writing_undoes_only_itself(world, reads_back):
    def fails(tx):
        sending(world, "undone")(tx)
        if reads_back:
            assert len(world.call(tasks.list_tasks, "admin", TaskPageRequest())(tx).items) == 2
        raise ZeroDivisionError

    outcomes = commit_together(world.database, [sending(world, "a"), fails, sending(world, "b")])

    assert [type(outcome.error) for outcome in outcomes] == [type(None), ZeroDivisionError, type(None)]
    assert subjects(world) == ["a", "b"]
    assert [event.id for event in world.events()] == [1, 2]


def test_an_undone_registration_is_not_remembered(world):
    def fails(tx):
        world.call(agents.register, "admin", NewAgent.parse({"name": "ghost"}))(tx)
        sending(world, "undone", to="ghost")(tx)
        raise ZeroDivisionError

    _, (_, error) = commit_together(world.database, [fails, sending(world, "a", to="ghost")])

    assert error.code == "unknown_recipient"
    with refused("unknown_recipient"):
        world.send(to="ghost")


def test_a_statement_that_the_database_refuses_fails_only_its_own_job(world):
    first = world.send(subject="first")

    def duplicates(tx):
        task_store.insert(tx, task_store.get(tx, first.id))

    outcomes = commit_together(world.database, [sending(world, "a"), duplicates, sending(world, "b")])

    assert [outcome.error is None for outcome in outcomes] == [True, False, True]
    assert subjects(world) == ["a", "b", "first"]


def test_a_failed_commit_gives_nobody_a_success(world):
    def refuse(connection, cursor, statement, *_):
        if statement.endswith("COMMIT"):
            # The real database ends the transaction, and refuses what comes in the commit's place.
            cursor.execute("ROLLBACK")
            return "SELECT * FROM no_such_table", ()
        return statement, _[0]

    sa.event.listen(world.database.engine, "before_cursor_execute", refuse, retval=True)
    outcomes = commit_together(world.database, [sending(world, "a"), sending(world, "b")])
    sa.event.remove(world.database.engine, "before_cursor_execute", refuse)

    assert all(outcome.error is not None and outcome.value is None for outcome in outcomes)
    assert subjects(world) == []


def test_the_swap_refuses_a_row_that_is_no_longer_as_it_was_read(world):
    task = world.send()
    with world.database.read() as tx:
        stale = task_store.get(tx, task.id)
    world.change("worker-1", task, "Working")

    [(_, error)] = commit_together(
        world.database, [lambda tx: task_store.swap(tx, stale, replace(stale, version=2))]
    )

    assert isinstance(error, SwapLost)
    assert world.get(task).assignee == "worker-1"


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_of_a_cancel_and_a_completion_in_one_commit_the_first_wins_everywhere(world, order):
    task = world.task_in("Working")
    rivals = [
        changing(world, "planner", task, "Canceled"),
        changing(world, "worker-1", task, "Completed", output=1),
    ]

    won, lost = commit_together(world.database, [rivals[index] for index in order])

    assert (won.value.state, won.value.output) == [("Canceled", None), ("Completed", 1)][order[0]]
    assert lost.error.code == "invalid_transition"
    assert lost.error.task == won.value == world.get(task)
    assert [entry.state for entry in world.history(task)] == ["Submitted", "Working", won.value.state]


def test_claims_in_one_commit_see_each_others_writes_in_order_of_priority(world):
    world.send(subject="old")
    world.send(subject="low", priority="low")
    claim = [world.call(claims.claim, who, ClaimRequest()) for who in ["worker-1", "worker-2"] * 2]

    _, *outcomes = commit_together(world.database, [sending(world, "urgent", priority="high"), *claim])

    assert [[task.subject for task in won.tasks] for won, _ in outcomes] == [["urgent"], ["old"], ["low"], []]


def test_one_key_twice_in_one_commit_is_one_task(world):
    twins = [sending(world, "once"), sending(world, "once")]
    for twin in twins:
        twin.idempotency = Idempotency("key", "same")

    first, second = commit_together(world.database, twins)

    assert first.value == second.value
    assert subjects(world) == ["once"]


def test_a_batch_costs_the_same_statements_whatever_its_size(world):
    def cost(size):
        sent = [
            task for task, _ in commit_together(world.database, [sending(world, "a") for _ in range(size)])
        ]
        jobs = [
            job
            for task in sent
            for job in (changing(world, "worker-1", task, "Working"), sending(world, "b"))
        ]
        with world.statements() as statements:
            assert not any(error for _, error in commit_together(world.database, jobs))
        return len(statements)

    cost(1)  # The first batch also reads the agents and queues.
    assert cost(40) == cost(2)


def test_a_job_that_is_no_longer_wanted_does_not_run(world):
    gone, kept = sending(world, "gone"), sending(world, "kept")
    commit_together(world.database, [gone, kept], wanted=lambda job: job is kept)
    assert subjects(world) == ["kept"]


@pytest.mark.only("sqlite")
def test_no_service_that_writes_takes_an_observer_or_a_revoked_token_even_when_called_directly(world):
    services = [value for module in (agents, claims, tasks) for value in vars(module).values()]
    writing = [service for service in services if isinstance(service, Service) and service.writes]
    assert {Action.MANAGE_AGENTS, Action.CLAIM, Action.CHANGE_TASK} <= {service.action for service in writing}
    world.run(agents.disable, "admin", "worker-1")
    for service in writing:
        for who, code in [("watcher", "forbidden"), ("worker-1", "unauthorized")]:
            with refused(code), world.database.write() as tx:
                service(tx, world.callers[who])


@pytest.mark.only("sqlite")
def test_artifacts_stop_at_the_result_limit_and_the_task_can_still_end(database_url):
    with World(database_url, limits=Limits(result_bytes=1000)).with_team() as world:
        task, artifact = world.task_in("Working"), {"name": "part", "text": "x" * 600}
        world.change("worker-1", task, artifacts=[artifact])
        with pytest.raises(Refusal, match="TASKWARD_MAX_RESULT_BYTES"):
            world.change("worker-1", task, artifacts=[artifact])
        assert len(world.change("worker-1", task, "Completed", output="y" * 600).artifacts) == 1


@pytest.mark.only("sqlite")
def test_a_page_and_a_claim_of_huge_tasks_stop_short_and_lose_none(world):
    sent = {world.send(body="x" * 3_500_000).id for _ in range(6)}

    first = world.run(tasks.list_tasks, "admin", TaskPageRequest())
    second = world.run(tasks.list_tasks, "admin", TaskPageRequest(cursor=first.next_cursor))

    assert (len(first.items), first.has_more, second.has_more) == (4, True, False)
    assert {task.id for task in first.items + second.items} == sent
    assert [len(world.claim("worker-1", limit=10)) for _ in range(2)] == [4, 2]


def test_rows_that_fail_to_be_sent_are_never_acknowledged(world, monkeypatch):
    def fail_once(*_):
        monkeypatch.undo()
        raise MemoryError

    monkeypatch.setattr(world.database.dialect, "write_rows", fail_once)
    flushes = world.call(agents.register, "admin", NewAgent.parse({"name": "new"}))

    (sent, _), _ = commit_together(world.database, [sending(world, "a"), flushes])

    assert world.get(sent) == sent


@pytest.mark.parametrize("fault", ["refused by the database", "failed in Python"])
def test_rows_that_fail_while_they_are_sent_ahead_are_never_acknowledged(world, monkeypatch, fault):
    first, write_rows, senders = world.send(subject="first"), world.database.dialect.write_rows, []

    def noting(*arguments):
        senders.append(threading.current_thread().name)
        if fault == "failed in Python" and len(senders) == 1:
            raise MemoryError
        return write_rows(*arguments)

    def duplicates(tx):
        if fault == "refused by the database":
            task_store.insert(tx, task_store.get(tx, first.id))

    monkeypatch.setattr(world.database.dialect, "write_rows", noting)
    faulty, *outcomes = commit_together(
        world.database, [duplicates, *(sending(world, "a") for _ in range(200))]
    )

    assert senders[0] == "sender"
    assert (faulty.error is not None) == (fault == "refused by the database")
    stored = {task_id for (task_id,) in world.sql("SELECT id FROM tasks")}
    assert stored == {first.id, *(sent.id for sent, _ in outcomes)}
    assert [event.id for event in world.events()] == list(range(1, 202))


def test_a_failure_after_the_commit_stores_nothing_twice_and_fails_nobody(world):
    def fail_once(tx):
        world.database.on_commit = lambda tx: None
        raise ZeroDivisionError

    world.database.on_commit = fail_once
    with capture_logs() as logs:
        outcomes = commit_together(world.database, [sending(world, subject) for subject in "abcde"])

    assert subjects(world) == list("abcde")
    assert [outcome.value.subject for outcome in outcomes] == list("abcde")
    assert [line["event"] for line in logs] == ["after_commit_failed"]


def test_a_commit_whose_outcome_is_unknown_is_not_run_again(world, monkeypatch):
    commit = world.database.dialect.commit

    def commit_and_fail(*arguments, **options):
        monkeypatch.undo()
        commit(*arguments, **options)
        raise MemoryError

    monkeypatch.setattr(world.database.dialect, "commit", commit_and_fail)
    outcomes = commit_together(world.database, [sending(world, subject) for subject in "abcde"])

    assert subjects(world) == list("abcde")
    assert all(isinstance(outcome.error, Unavailable) for outcome in outcomes)


@pytest.mark.only("sqlite")
def test_a_group_stops_short_once_it_has_read_a_groups_worth_of_large_tasks(world):
    held = [world.task_in("Working", body="x" * 3_500_000) for _ in range(8)]
    calls = [changing(world, "worker-1", task, "Completed") for task in held]

    done = len(commit_together(world.database, calls, seconds=3600))

    assert 0 < done < len(held)
    assert [world.get(task).state for task in held] == ["Completed"] * done + ["Working"] * (len(held) - done)
