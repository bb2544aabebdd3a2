"""A task of a run with a repository completes and moves the head together, or does neither."""

import json

import pytest
from msgspec.structs import replace

from taskward.calls.group_commit import commit_together
from taskward.client.verification import faults
from taskward.domain.runs.landing import NewRepository
from taskward.domain.tasks.requests import TaskChange
from taskward.repository.operations import retention
from taskward.services.operations import transfer
from taskward.services.operations.repair import repair
from taskward.services.runs import certificates, runs
from taskward.services.tasks import batches, tasks
from taskward.wire import Check, Landing
from tests.support.landings import BASE, CHECK, PASSED, REPOSITORY, commit, landing
from tests.support.services import World, refused


@pytest.fixture
def run(world):
    return world.start_run(repository=REPOSITORY)


def held(world, run, who="worker-1"):
    return world.claim(who, taskId=world.send(runId=run.id).id, leaseSeconds=3600)[0]


def complete(world, task, **fields):
    return world.change(task.assignee, task, "Completed", **{"fence": task.fence} | fields)


def current(world, run):
    return world.run(runs.get_run, "admin", run.id)


def head(world, run):
    return current(world, run).repository.head


def blockers(world, run, who="planner"):
    with refused("not_deliverable") as caught:
        world.complete_run(run, who)
    return [each.code for each in caught.value.extras["blockers"]]


def test_landings_chain_and_the_certificate_names_them(world):
    run = world.start_run(repository=REPOSITORY, requireCheck=True)
    first = complete(world, held(world, run), **landing(BASE, 1))
    looked = complete(world, held(world, run), unchanged=True, output="All is well")
    second = complete(world, held(world, run), **landing(commit(1), 2, output="Added"))

    observation = world.open_turn(run)[0].observation
    certificate = world.complete_run(run)

    expected = [(Landing(BASE, commit(1)), False), (None, True), (Landing(commit(1), commit(2)), False)]
    done = [world.get(each) for each in (first, looked, second)]
    for shown in (done, observation.tasks, certificate.evidence):
        assert [(each.landing, each.unchanged) for each in shown] == expected
    assert certificate.repository == observation.repository == current(world, run).repository
    assert (certificate.repository.base, certificate.repository.head) == (BASE, commit(2))
    assert faults(current(world, run), certificate, done, []) == []


@pytest.mark.rule
def test_a_batch_of_landings_asks_twice_for_earlier_heads_and_never_moves_back(world, run):
    complete(world, held(world, run), **landing(BASE, 1))
    steps = [(1, 2), (2, 3), (3, 4), (4, 1), (4, 3), (4, 5)]
    requests = [
        TaskChange.parse({"state": "Completed", "fence": 1, **landing(commit(a), b)}) for a, b in steps
    ]
    items = [world.call(tasks.change_task, "worker-1", held(world, run).id, each) for each in requests]

    with world.statements() as statements:
        results = world.run(batches.change_tasks, "worker-1", items).results

    assert [each.status for each in results] == [200, 200, 200, 422, 422, 200]
    assert sum("FROM landings" in sql for sql, _ in statements) == 2


@pytest.mark.rule
def test_a_refused_completion_changes_nothing(world, run):
    complete(world, held(world, run), **landing(BASE, 1))
    complete(world, held(world, run), **landing(commit(1), 2))
    task, now = held(world, run), commit(2)
    # A check that came earlier says nothing about the commit that lands.
    task = world.change("worker-1", task, fence=task.fence, check=PASSED)
    before = current(world, run)

    for code, fields in [
        ("landing_required", {"output": "Done", "check": PASSED}),
        ("output_required", {"unchanged": True}),
        ("check_required", landing(now, 3, check=None)),
        ("check_required", landing(now, 3, check={"command": CHECK, "exitCode": 1})),
        ("check_required", landing(now, 3, check={"command": "true", "exitCode": 0})),
        ("fenced", landing(now, 3, fence=task.fence + 1)),
        ("fenced", landing(now, 3, fence=None)),
        ("invalid_request", landing(now, 2)),
        ("invalid_request", landing(now, 1)),
        ("invalid_request", landing(now, "base")),
        ("invalid_request", {"landing": {"base": now, "commit": "a" * 64}, "check": PASSED}),
        ("head_moved", landing(commit(1), 3)),
    ]:
        with refused(code) as caught:
            complete(world, task, **fields)
        assert (world.get(task), current(world, run)) == (task, before)

    assert caught.value.extras["head"] == now
    assert now in caught.value.detail
    assert complete(world, task, **landing(now, 3)).state == "Completed"


@pytest.mark.rule
def test_a_run_with_no_check_takes_a_landing_with_none_but_not_with_a_failed_one(world):
    run = world.start_run(repository=REPOSITORY | {"check": None})
    task = held(world, run)
    with refused("check_required"):
        complete(world, task, **landing(BASE, 1, check={"command": "lint", "exitCode": 2}))
    done = complete(world, task, **landing(BASE, 1, check=None))
    certificate = world.complete_run(run)
    assert faults(current(world, run), certificate, [done], []) == []

    strict = world.start_run(repository=REPOSITORY | {"check": None}, requireCheck=True)
    with refused("check_required"):
        complete(world, held(world, strict), **landing(BASE, 1, check=None))


@pytest.mark.rule
def test_neither_is_taken_outside_such_a_run(world):
    for run_id in (None, world.start_run().id):
        (task,) = world.claim("worker-1", taskId=world.send(runId=run_id).id)
        for fields in (landing(BASE, 1), {"unchanged": True}):
            with refused("invalid_request"):
                complete(world, task, output="Done", **fields)


@pytest.mark.rule
def test_only_a_lease_holder_lands(world, run):
    with refused("fenced"):
        complete(world, world.task_in("Working", runId=run.id), **landing(BASE, 1))
    task = held(world, run)
    for who, code in [
        ("worker-2", "not_assignee"),
        ("admin", "not_assignee"),
        ("planner", "coordinator_forbidden"),
    ]:
        with refused(code):
            world.change(who, task, "Completed", fence=task.fence, **landing(BASE, 1))
    assert head(world, run) == BASE


@pytest.mark.rule
@pytest.mark.parametrize("verb", [runs.stop_run, certificates.archive_run], ids=["stop", "archive"])
def test_a_pause_lets_a_task_land_and_a_stop_does_not(world, run, verb):
    early, late = held(world, run), held(world, run)
    world.run(runs.pause_run, "admin", run.id)
    complete(world, early, **landing(BASE, 1))
    world.run(verb, "admin", run.id)
    with refused("fenced"):
        complete(world, late, **landing(commit(1), 2))
    assert head(world, run) == commit(1)


@pytest.mark.rule
def test_a_landing_that_is_sent_again_gets_its_task_and_changes_nothing(world, run):
    task = held(world, run)
    first = complete(world, task, **landing(BASE, 1))
    complete(world, held(world, run), **landing(commit(1), 2))
    before, events = current(world, run), world.events()

    assert complete(world, task, **landing(BASE, 1)) == first
    for other in (landing(commit(2), 3), landing(BASE, 1, fence=task.fence + 1)):
        with refused("fenced"):
            complete(world, task, **other)
    assert (current(world, run), world.events()) == (before, events)


def test_landings_in_one_commit_see_each_other(world, run):
    wanted = [(BASE, 1), (BASE, 2), (commit(2), 3), (commit(1), 4), (commit(4), 5)]
    # The last passes the head's test and is refused afterwards, so its move of the head must be undone.
    extras = [{}] * 4 + [{"artifacts": [{"name": "patch", "file": "file:" + "0" * 64}]}]
    calls = []
    for (base, name), extra in zip(wanted, extras, strict=True):
        task = held(world, run)
        change = TaskChange.parse({"state": "Completed", "fence": task.fence, **landing(base, name), **extra})
        calls.append(world.call(tasks.change_task, "worker-1", task.id, change))

    outcomes = commit_together(world.database, calls)

    codes = [each.error and each.error.code for each in outcomes]
    assert codes == [None, "head_moved", "head_moved", None, "invalid_request"]
    assert head(world, run) == commit(4)
    assert sorted(world.sql("SELECT commit_id FROM landings")) == sorted([(commit(1),), (commit(4),)])


@pytest.mark.rule
def test_only_an_operator_delivers_a_run_in_which_nothing_landed(world, run):
    complete(world, held(world, run), unchanged=True, output="It works already")
    assert blockers(world, run) == ["nothing_landed"]
    assert world.complete_run(run, "admin").repository.head == BASE


@pytest.mark.rule
def test_a_repository_is_set_once_and_before_the_first_task(world):
    def put(run, **changed):
        return world.run(runs.set_repository, "admin", run.id, NewRepository.parse(REPOSITORY | changed))

    run, begun, closed = world.start_run(), world.start_run(), world.start_run()
    assert put(run).repository.head == BASE
    complete(world, held(world, run), **landing(BASE, 1))
    assert put(run).repository.head == commit(1)
    for changed in ({"branch": "other"}, {"base": commit(1)}, {"check": None}):
        with refused("other_repository"):
            put(run, **changed)
    world.send(runId=begun.id)
    with refused("other_repository"):
        put(begun)
    world.run(certificates.archive_run, "admin", closed.id)
    with refused("run_closed"):
        put(closed)


def test_repair_brings_back_a_landed_task_as_completed(world, run):
    task = complete(world, held(world, run), **landing(BASE, 1, output="Added"))
    world.sql("DELETE FROM tasks WHERE id = :id", id=task.id)
    assert {"task_missing", "broken_history"} <= set(blockers(world, run))

    assert repair(world.database).unknown == []

    back = world.get(task)
    assert (back.state, back.reason, back.output) == ("Completed", "output_lost", None)
    assert (back.assignee, back.landing, back.check) == (task.assignee, task.landing, task.check)
    certificate = world.complete_run(run)
    assert faults(current(world, run), certificate, [back], []) == []


def test_retention_deletes_the_landings_with_their_run(world, run):
    task = complete(world, held(world, run), **landing(BASE, 1))
    world.complete_run(run)
    with world.database.write() as tx:
        assert retention.delete_tasks(tx, [task.id], tx.now)
        assert retention.delete_runs(tx, [run.id], tx.now)
    assert world.sql("SELECT * FROM landings") == []


@pytest.mark.rule
def test_an_export_keeps_what_landed_and_the_count_of_stops(world, run, new_database):
    landed = complete(world, held(world, run), **landing(BASE, 1))
    looked = complete(world, held(world, run), unchanged=True, output="Fine")
    stopped = held(world, run)
    world.run(runs.stop_run, "admin", run.id)
    lines = list(enumerate(transfer.export_lines(world.database)))

    with World(new_database("sqlite")) as other:
        assert transfer.check_lines(other.database, lines) == 4
        transfer.import_lines(other.database, lines, lambda count: None)
        again = {each["id"]: each for each in map(json.loads, transfer.export_lines(other.database))}

    assert again[landed.id]["landing"] == {"base": BASE, "commit": commit(1)}
    assert again[looked.id]["unchanged"]
    assert again[again[stopped.id]["replacedBy"]]["stops"] == 1


@pytest.mark.rule
def test_verification_finds_each_break_in_the_history(world, run):
    done = [
        complete(world, held(world, run), **landing(base, name)) for base, name in [(BASE, 1), (commit(1), 2)]
    ]
    certificate, run = world.complete_run(run), current(world, run)

    def found(place=None, *, repository=run.repository, **fields):
        """The faults if the server had stored these values everywhere alike."""
        forged = [
            [replace(each, **fields) if index == place else each for index, each in enumerate(records)]
            for records in (done, certificate.evidence)
        ]
        signed = replace(certificate, evidence=forged[1], repository=repository)
        return {each.code for each in faults(replace(run, repository=repository), signed, forged[0], [])}

    assert found() == set()
    for other in (
        Landing(BASE, commit(2)),
        Landing(commit(9), commit(2)),
        Landing(commit(1), BASE),
        done[0].landing,
    ):
        assert found(1, landing=other) == {"broken_history"}
    for other in (commit(1), commit(9), BASE):
        assert found(repository=replace(run.repository, head=other)) == {"broken_history"}
    assert found(repository=None) == {"broken_history"}
    for check in (None, Check(CHECK, 1), Check("true", 0)):
        assert found(0, check=check) == {"check_not_passed"}
    assert found(0, unchanged=True) == {"landing_missing"}
    assert "landing_missing" in found(1, landing=None)

    moved = replace(run, repository=replace(run.repository, head=commit(9)))
    assert [each.code for each in faults(moved, certificate, done, [])] == ["run_mismatch"]
    altered = [replace(done[0], landing=Landing(BASE, commit(9))), done[1]]
    assert [each.code for each in faults(run, certificate, altered, [])] == ["evidence_mismatch"]
