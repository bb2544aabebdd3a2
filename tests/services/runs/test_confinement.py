"""A turn's token opens its allowlist and nothing else, at each layer by itself."""

import importlib
import inspect
import pkgutil
import re
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from taskward import repository, services, wire
from taskward.calls.service import Service
from taskward.domain.identity.authority import TURN_ALLOWED, Action
from taskward.domain.refusals import Refusal
from taskward.domain.runs.confinement import Acting
from taskward.repository import schema
from taskward.repository.identity import directory
from taskward.repository.operations import retention
from taskward.repository.runs import runs
from taskward.repository.tasks import handoffs, tasks
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import CACHED
from taskward.wire import State
from tests.support.services import World, refused

SERVICES_OPEN_TO_A_TURN = {
    "get_task",
    "send_task",
    "change_task",
    "send_tasks",
    "change_tasks",
    "hand_off",
    "observe",
    "request_completion",
    "send_message",
    "get_file",
    "read_chunk",
    "report_for_task",
    "report_for_turn",
}
WRITES_OPEN_TO_A_TURN = {
    *(f"insert {table}" for table in ("intake", "tasks", "history", "events", "attempts", "dependencies")),
    *("insert handoffs", "insert certificates", "insert messages", "insert model_calls"),
    *(f"update {table}" for table in ("tasks", "handoffs", "runs", "turns", "ledger")),
}
FAR_AHEAD = datetime(2200, 1, 1, tzinfo=UTC)


def modules_of(package):
    found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    return [importlib.import_module(each.name) for each in found]


def is_refused(attempt):
    try:
        attempt()
    except Refusal as refusal:
        return refusal.code == "coordinator_forbidden"
    except TypeError:
        # Let in, and only then short of arguments.
        return False
    return False


class RolledBack(Exception):
    pass


def tried(world, caller, action, write):
    """Whether the repository refuses the write, with no service above it."""

    def as_caller(tx):
        tx.acting = Acting(caller, action)
        write(tx)

    with pytest.raises(RolledBack) as outcome, world.database.write() as tx:
        raise RolledBack(is_refused(lambda: as_caller(tx)))
    return outcome.value.args[0]


@pytest.fixture
def run(world):
    return world.start_run()


@pytest.fixture
def model(world, run):
    return world.open_turn(run)[1]


def test_every_service_refuses_a_turns_token_but_the_allowlist_also_after_a_restart(world, model):
    found = {name: each for module in modules_of(services) for name, each in vars(module).items()}
    found = {name: each for name, each in found.items() if isinstance(each, Service)}
    assert len(found) > 30

    with World(world.url) as restarted:
        for database in (world.database, restarted.database):
            with database.write() as tx:
                caller = directory.caller_with(tx, model.token_id)
                let_in = {
                    name for name, each in found.items() if not is_refused(lambda s=each, c=caller: s(tx, c))
                }
            assert let_in == SERVICES_OPEN_TO_A_TURN


def staged(tx, table):
    if CACHED in table.info:
        RowCache(table).put(tx, RowWrite(table), {}, "key", None)
    else:
        tx.stage(RowWrite(table), {})


def test_every_kind_of_write_to_every_table_is_refused_to_a_turn_but_the_allowlist(world, model):
    let_in = set()
    for table in schema.metadata.tables.values():
        column = next(iter(table.c))
        nothing = column.is_(None)
        writes = {
            "insert": lambda tx, t=table: staged(tx, t),
            "update": lambda tx, t=table, n=nothing, c=column: tx.execute(t.update().where(n).values({c: c})),
            "delete": lambda tx, t=table, n=nothing: tx.execute(t.delete().where(n)),
        }
        for verb, write in writes.items():
            assert tried(world, model, Action.CLAIM, write)
            if not all(tried(world, model, action, write) for action in TURN_ALLOWED):
                let_in.add(f"{verb} {table.name}")
    assert let_in == WRITES_OPEN_TO_A_TURN


def test_no_module_of_the_repository_writes_past_the_transactions_check():
    bypassing = [
        module.__name__
        for module in [*modules_of(repository), *modules_of(services)]
        if re.search(r"\.(connection|buffer|caches)\b", inspect.getsource(module))
        # A copy moves whole stores while no server runs, and no request can reach it.
        and ".operations.copying" not in module.__name__
    ]
    assert bypassing == []


def test_the_repository_refuses_a_turn_the_directory_retention_and_other_runs(world, run, model):
    outside, other_run = world.send(), world.start_run()
    agent = wire.Agent("new", wire.Kind.OPERATOR, None, [], True, FAR_AHEAD)
    writes = [
        lambda tx: directory.add_agent(tx, agent),
        lambda tx: directory.disable_agent(tx, "worker-1"),
        lambda tx: directory.add_token(tx, wire.Token("id", "admin", FAR_AHEAD), "hash"),
        lambda tx: directory.put_queue(tx, wire.Queue("default", 1, None, None)),
        lambda tx: retention.prune_events(tx, FAR_AHEAD),
        lambda tx: runs.swap(tx, old := runs.get(tx, other_run.id), old),
        lambda tx: tasks.swap(tx, task := tasks.get(tx, outside.id), task.moved(State.CANCELED, tx.now)),
    ]
    assert all(tried(world, model, action, write) for action in TURN_ALLOWED for write in writes)


@pytest.mark.parametrize("token", ["turn", "own"])
def test_the_repository_lets_a_coordinator_manage_a_task_but_not_do_it(world, run, model, token):
    caller = model if token == "turn" else world.callers["planner"]
    waiting, working = world.send(runId=run.id), world.task_in("Working", runId=run.id)
    receipt = world.hand_off("planner", world.task_in("Working", runId=run.id))

    def swap(task, change):
        return lambda tx: tasks.swap(tx, old := tasks.get(tx, task.id), change(old, tx.now))

    def close_receipt(tx):
        handoffs.put(tx, old := handoffs.get(tx, receipt.id), old.changed(open=False))

    forbidden = [
        swap(waiting, lambda task, now: task.moved(State.WORKING, now, assignee="planner", fence=1)),
        swap(working, lambda task, now: task.moved(State.COMPLETED, now)),
        swap(working, lambda task, now: replace(task, work=replace(task.work, output="my own"))),
        close_receipt,
    ]
    assert all(tried(world, caller, Action.HAND_OFF, write) for write in forbidden)
    assert not tried(
        world, caller, Action.HAND_OFF, swap(working, lambda task, now: task.moved(State.CANCELED, now))
    )


def test_in_its_run_a_coordinators_own_token_does_no_work_either(world, run):
    waiting, working = world.send(runId=run.id), world.task_in("Working", runId=run.id)
    receipt = world.hand_off("planner", world.task_in("Working", runId=run.id))
    for attempt in [
        lambda: world.send("admin", "planner", runId=run.id),
        lambda: world.hand_off("admin", waiting, to="planner"),
        lambda: world.claim("planner", taskId=waiting.id),
        lambda: world.claim("planner", runId=run.id),
        lambda: world.change("planner", waiting, "Working"),
        lambda: world.change("planner", working, "Completed", output="my own"),
        lambda: world.change("planner", working, "Canceled", output="my own"),
        lambda: world.report("planner", receipt),
        lambda: world.resolve("planner", receipt, attestStopped=True),
        lambda: world.hand_off("planner", waiting, "remove_from_scope"),
    ]:
        with refused("coordinator_forbidden"):
            attempt()
    world.send("admin", runId=run.id)
    assert world.claim("planner") == []
    assert world.do(world.send("admin", "planner"), "planner").state == "Completed"


def test_a_turns_cancel_reaches_a_dependent_outside_its_run_only_as_the_servers_own_change(world, run, model):
    inside = world.send(runId=run.id)
    outside = world.send("admin", dependsOn=[inside.id])

    world.change(model, inside, "Canceled")

    assert world.sql("SELECT id FROM tasks WHERE attention = 'dependency'") == [(outside.id,)]
