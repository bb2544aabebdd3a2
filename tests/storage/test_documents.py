"""Runs, turns and receipts are updated by compare-and-swap, as tasks are."""

import pytest

from taskward.calls.group_commit import commit_together
from taskward.repository.runs import runs
from taskward.repository.tasks import handoffs
from taskward.storage.errors import SwapLost


@pytest.fixture(params=["runs", "turns", "handoffs"])
def document(request, world):
    """Its table, how to read it, how to swap it, and how to make the nth change to it."""
    run = world.start_run()
    turn, _ = world.open_turn(run)
    receipt = world.hand_off("planner", world.task_in("Working"))
    return request.param, *{
        "runs": (lambda tx: runs.get(tx, run.id), runs.swap, lambda old, n: old.changed(failures=n)),
        "turns": (
            lambda tx: runs.get_turn(tx, turn.id),
            runs.swap_turn,
            lambda old, n: old.changed(notes=str(n)),
        ),
        "handoffs": (
            lambda tx: handoffs.get(tx, receipt.id),
            handoffs.put,
            lambda old, n: old.changed(proof=n),
        ),
    }[request.param]


def test_an_update_from_an_outdated_copy_is_refused(world, document):
    _, read, swap, change = document
    with world.database.write() as tx:
        outdated = read(tx)
        swap(tx, outdated, change(outdated, 1))

    [(_, error)] = commit_together(world.database, [lambda tx: swap(tx, outdated, change(outdated, 2))])

    assert isinstance(error, SwapLost)
    with world.database.read() as tx:
        assert read(tx) == change(outdated, 1)


def test_many_updates_of_one_row_travel_as_one(world, document):
    table, read, swap, change = document
    [(version,)] = world.sql(f"SELECT sum(version) FROM {table}")
    with world.statements() as statements, world.database.write() as tx:
        first = read(tx)
        for n in range(1, 6):
            swap(tx, read(tx), change(first, n))

    assert sum(f"UPDATE {table} " in sql for sql, _ in statements) == 1
    assert world.sql(f"SELECT sum(version) FROM {table}") == [(version + 5,)]
    with world.database.read() as tx:
        assert read(tx) == change(first, 5)


@pytest.mark.parametrize("updates", [1, 2])
def test_the_database_refuses_an_update_of_a_row_that_changed_after_it_was_read(world, document, updates):
    table, read, swap, change = document

    def overtaken(tx):
        old = read(tx)
        tx.buffer.connection.exec_driver_sql(f"UPDATE {table} SET version = version + 1")
        for n in range(updates):
            swap(tx, read(tx), change(old, n + 1))

    [(_, error)] = commit_together(world.database, [overtaken])

    assert isinstance(error, SwapLost)
