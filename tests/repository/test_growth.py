"""Ended tasks must cost the hot paths nothing. Work is counted, not timed."""

import sqlalchemy as sa

from taskward.domain.tasks.requests import TaskPageRequest
from taskward.repository.tasks import tables
from taskward.services.runs import certificates, runs
from taskward.services.tasks import claims, tasks


def copy_task(world, task, first, count):
    """Fills the table quickly with copies of one row."""
    table = tables.tasks
    numbers = sa.select(sa.literal(first, sa.BigInteger).label("n")).cte(recursive=True, nesting=True)
    numbers = numbers.union_all(sa.select(numbers.c.n + 1).where(numbers.c.n < first + count - 1))
    fresh = {"seq": numbers.c.n, "id": sa.cast(numbers.c.n, sa.Text), "sent_at": numbers.c.n}
    columns = [fresh.get(column.name, sa.literal_column(f'tasks."{column.name}"')) for column in table.c]
    rows = sa.select(*columns).select_from(table.join(numbers, sa.true())).where(table.c.id == task.id)
    with world.database.engine.connect() as connection:
        connection.execute(table.insert().from_select(list(table.c.keys()), rows))
    if world.url.startswith("postgres"):
        world.sql("ANALYZE")


def work_of(world, statements):
    """Steps of SQLite's virtual machine, or pages that PostgreSQL touches, to run the reads again."""
    total = 0
    with world.database.write() as tx:
        connection = tx.buffer.connection
        for sql, parameters in statements:
            if not sql.startswith("SELECT"):
                continue
            if world.url.startswith("postgres"):
                explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}"
                plan = connection.exec_driver_sql(explain, parameters).scalar()[0]["Plan"]
                total += plan["Shared Hit Blocks"] + plan["Shared Read Blocks"]
            else:
                steps, driver = [], connection.connection.driver_connection
                driver.set_progress_handler(lambda steps=steps: steps.append(1), 1)
                driver.execute(sql, parameters).fetchall()
                driver.set_progress_handler(None, 1)
                total += len(steps)
    return total


def test_claims_sweeps_lists_and_the_pulse_do_not_grow_with_ended_tasks(world):
    ended = world.task_in("Completed", ttlSeconds=600)
    world.task_in("Working", ttlSeconds=600)
    hot = {
        "claim": lambda: world.claim("worker-2"),
        "claim by queue": lambda: world.claim("worker-2", queues=["default", "other"]),
        "sweep": world.run_timers,
        "pulse": lambda: world.run(claims.pulse, "worker-1"),
        "list": lambda: world.run(tasks.list_tasks, "worker-1", TaskPageRequest(limit=2)),
        **{
            f"list of {who}, {query}": lambda who=who, query=query: world.run(
                tasks.list_tasks, who, TaskPageRequest.parse({"limit": 2, **query})
            )
            for who in ("admin", "planner", "worker-1", "worker-2")
            for query in (
                {"state": ["Completed"]},
                {"state": ["Submitted", "Failed"]},
                {"from": "planner"},
                {"queue": "rare"},
                {"assignee": "worker-2"},
                {"contextId": "rare", "state": ["Completed"]},
            )
        },
        "list live": lambda: world.run(
            tasks.list_tasks, "admin", TaskPageRequest.parse({"state": ["Working"]})
        ),
    }

    def costs():
        for name, action in hot.items():
            with world.statements() as statements:
                action()
            yield name, work_of(world, statements)

    copy_task(world, ended, 1000, 1000)
    small = dict(costs())
    copy_task(world, ended, 2000, 29_000)

    assert all(small.values())
    assert {name: (small[name], cost) for name, cost in costs() if cost > 2 * small[name]} == {}


def test_a_list_does_not_grow_when_all_tasks_are_in_one_state(world):
    """PostgreSQL's statistics then say that any state matches every row."""
    ended = world.task_in("Completed")

    def costs():
        for who in ("planner", "worker-1"):
            for query in ({}, {"state": ["Failed"]}, {"to": who}, {"from": who}):
                with world.statements() as statements:
                    world.run(tasks.list_tasks, who, TaskPageRequest.parse({"limit": 2, **query}))
                yield work_of(world, statements)

    copy_task(world, ended, 1000, 500)
    small = list(costs())
    copy_task(world, ended, 2000, 5000)
    assert [(before, after) for before, after in zip(small, costs(), strict=True) if after > 2 * before] == []


def test_a_claim_in_an_empty_queue_does_not_grow_with_the_backlog_of_the_only_other(world):
    waiting = world.send(to="worker-1", queue="a-queue-with-a-rather-long-name")

    def cost():
        with world.statements() as statements:
            assert world.claim("worker-1", queues=["empty"]) == []
        return work_of(world, statements)

    copy_task(world, waiting, 1000, 500)
    small = cost()
    copy_task(world, waiting, 2000, 5000)
    assert cost() <= 2 * small


def test_the_writes_of_a_run_do_not_grow_with_the_tasks_outside_it(world):
    ended = world.task_in("Completed")

    def costs():
        run = world.start_run()
        first, second = (world.task_in("Working", runId=run.id) for _ in range(2))
        world.send(runId=run.id, dependsOn=[first.id, second.id])
        writes = {
            "turn": lambda: world.open_turn(run),
            "completion": lambda: world.change("worker-1", first, "Completed", output="done"),
            "stop": lambda: world.run(runs.stop_run, "admin", run.id),
            "certificate": lambda: world.run(certificates.archive_run, "admin", run.id),
        }
        for name, write in writes.items():
            with world.statements() as statements:
                write()
            yield name, work_of(world, statements)

    copy_task(world, ended, 100_000, 500)
    small = dict(costs())
    copy_task(world, ended, 200_000, 8000)
    assert {name: (small[name], cost) for name, cost in costs() if cost > 2 * small[name]} == {}
