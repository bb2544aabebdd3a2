"""Many tasks or requests at once, and the round trips that they cost."""

from collections import Counter

from taskward.calls.group_commit import commit_together
from taskward.domain.tasks.requests import NewTask, TaskChange
from taskward.engine import sweeper
from taskward.repository.tasks import progress
from taskward.services.operations import transfer
from taskward.services.tasks import batches, tasks
from taskward.storage import write_buffer


def check_flat(world, monkeypatch, case, many=30):
    """A case prepares, acts and checks, with a `yield` between them. It runs for few, and then for many."""
    # Rows that are sent ahead travel while Python works, so they add nothing to the hold.
    for name in ("_SEND_AHEAD_ROWS", "_LONG_REQUEST_ROWS"):
        monkeypatch.setattr(write_buffer, name, 10**9)
    monkeypatch.setattr(progress, "_TRIED_FIRST", 2)
    for module in (sweeper, transfer):
        monkeypatch.setattr(module, "_HOLD_SECONDS", 10**9)

    def round_trips(count):
        steps = case(world, count)
        next(steps)
        with world.statements() as statements:
            next(steps)
        next(steps, None)
        return [" ".join(sql.split())[:150] for sql, _ in statements]

    few, more = round_trips(4), round_trips(many)
    assert len(more) <= len(few), Counter(more).most_common(4)


def together(world, calls):
    """Commits the calls, each a service with its caller and arguments, as one group."""
    commits = world.database.commits
    outcomes = commit_together(world.database, [world.call(*call) for call in calls])
    assert [error for _, error in outcomes if error] == []
    assert world.database.commits == commits + 1, "the database refused the group, and it was halved"
    return [value for value, _ in outcomes]


def working(world, count, **fields):
    return change_all(world, "worker-1", send_all(world, [fields] * count), "Working")


def send_all(world, each_fields, who="planner"):
    requests = [NewTask.parse({"to": "*", "subject": "work", **fields}) for fields in each_fields]
    return succeed(
        world, batches.send_tasks, who, [world.call(tasks.send_task, who, each) for each in requests]
    )


def change_all(world, who, sent, state):
    request = TaskChange.parse({"state": state} | ({"output": "done"} if state == "Completed" else {}))
    items = [world.call(tasks.change_task, who, task.id, request) for task in sent]
    return succeed(world, batches.change_tasks, who, items)


def succeed(world, service, who, items):
    results = world.run(service, who, items).results
    assert [each.problem for each in results if each.problem] == []
    return [each.task for each in results]


def one_after_each(world, earlier, **fields):
    return send_all(world, [{"dependsOn": [task.id], **fields} for task in earlier])


def busy_run(world, count):
    """Tasks that are Working, each with a dependency that is met and a dependent that waits."""
    run = world.start_run()
    done = send_all(world, [{"runId": run.id}] * count)
    change_all(world, "worker-1", done, "Working")
    change_all(world, "worker-1", done, "Completed")
    held = change_all(world, "worker-1", one_after_each(world, done, runId=run.id), "Working")
    return run, held, one_after_each(world, held, runId=run.id)
