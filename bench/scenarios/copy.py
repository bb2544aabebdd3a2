"""`taskward copy` of 1,000,000 tasks beside 50,000, from SQLite to PostgreSQL and back.

One task is sent, claimed and completed through the API. SQL then repeats its row, its intake, its history
and its events. The ratio takes the time from the command's first line of progress to its end, less the same
on a store of one task. Memory is the command's highest resident size, as the kernel reports it. One more
store has 40 tasks of 4 MB and 100 MB of files, and is judged on memory alone.

With `--database`, each store is copied to another of that kind, once.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from bench.contenders import scratch_folder
from bench.load import Plan
from bench.report import MEGABYTE, Outcome, Target, memory_under, table
from harness.boards import upload
from harness.databases import Database
from harness.postgres import Cluster
from harness.servers import Server, clean_environment
from harness.teams import finish, working
from taskward.repository.schema import metadata

MANY = 1_000_000
MOST_TIMES = 1.5
MOST_MEGABYTES = 300
_LARGE_TASKS, _LARGE_FILES = 40, 5
# A child's peak starts at its parent's size, so a small process starts the command and reports on it.
_MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class _Copied(NamedTuple):
    seconds: float
    # Without the start of the process and the making of the tables, which vary more than a small copy takes.
    working_seconds: float
    peak_memory: int


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    many = max(plan.sized(MANY), 1000)
    few = many // 20
    # Every store is filled in SQLite, where that is quickest.
    route = ["sqlite", "postgresql", "sqlite"] if len(databases) > 1 else ["sqlite", *databases * 2]
    legs = range(2) if len(databases) > 1 else [1]
    one, small, large = (_travel(partial(_fill, tasks=tasks), route) for tasks in (1, few, many))
    heavy = _travel(partial(_fill_with_large_rows, plan=plan), route)
    rows, targets = [], []
    for leg in legs:
        way = f"{route[leg]} to {route[leg + 1]}"
        each_of_few, each_of_many = (
            (copied[leg].working_seconds - one[leg].working_seconds) / tasks
            for copied, tasks in ((small, few), (large, many))
        )
        ratio = each_of_many / each_of_few
        stores = {"1 task": one, f"{few:,} tasks": small, f"{many:,} tasks": large, "large rows": heavy}
        rows += [
            [f"{way}, {name}", f"{copied[leg].seconds:.1f}", f"{copied[leg].peak_memory / MEGABYTE:.0f}"]
            for name, copied in stores.items()
        ]
        subject = f"Time for each of {many:,} tasks / {few:,}, {way}"
        targets += [
            Target(subject, f"{ratio:.2f}×", f"{MOST_TIMES}× or less", 0 < ratio <= MOST_TIMES),
            memory_under(f"Memory with {many:,} tasks, {way}", large[leg].peak_memory, MOST_MEGABYTES),
            memory_under(f"Memory with large rows, {way}", heavy[leg].peak_memory, MOST_MEGABYTES),
        ]
    return Outcome([table(["Copy", "Seconds", "Peak MB"], rows)], targets)


def _travel(fill: Callable[[Server], int], route: Sequence[str]) -> list[_Copied]:
    """Fills a store, and copies it to each kind of database in turn."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        cluster = stack.enter_context(Cluster(durable=True)) if "postgresql" in route else None
        with Server(folder) as server:
            tasks = fill(server)
        source, copies = server.database.url, []
        for number, kind in enumerate(route[1:]):
            is_file = kind == "sqlite" or cluster is None
            target = f"sqlite:///{folder}/{number}.db" if is_file else stack.enter_context(cluster.database())
            print(f"Copying {tasks:,} tasks to {kind}", file=sys.stderr)
            copies.append(_copy(source, target, folder))
            if Database(target).sql("SELECT count(*) FROM tasks") != [(tasks,)]:
                raise RuntimeError(f"The copy does not hold {tasks:,} tasks.")
            source = target
        return copies


def _copy(source: str, target: str, folder: Path) -> _Copied:
    command = [sys.executable, "-c", _MEASURED, sys.executable, "-m", "taskward", "copy", "--to", target]
    environment = clean_environment(TASKWARD_DATABASE_URL=source, TASKWARD_HOME=folder)
    os.sync()
    began = time.perf_counter()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        first_line = process.stderr.readline()
        first_row = time.perf_counter()
        log, printed = first_line + process.stderr.read(), process.stdout.read()
    ended = time.perf_counter()
    if process.returncode:
        raise RuntimeError(f"The copy failed:\n{log[-2000:]}")
    peak = int(printed.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    return _Copied(ended - began, ended - first_row, peak)


def _fill(server: Server, tasks: int) -> int:
    planner, worker = server.agent("planner"), server.agent("worker-1")
    original = finish(worker, working(planner, worker, subject="Routine work"))["id"]
    server.stop()
    [(events,)] = server.sql("SELECT max(id) FROM events")
    # These ids are as long as real ones, and also sort by age.
    task_id = "'ffffffff-0000-7000-8000-00' || (1000000000 + n)"
    with closing(server.database.connect()) as connection:
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA cache_size=-500000")
        for name in ("tasks", "intake", "history", "events"):
            values = [_repeated(column, original, task_id, events) for column in metadata.tables[name].c]
            connection.execute(f"CREATE TEMP TABLE {name}_once AS SELECT * FROM {name}")
            connection.execute(
                f"""WITH RECURSIVE numbers (n) AS (
                    SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {tasks}
                )
                INSERT INTO {name} ({", ".join(metadata.tables[name].c.keys())})
                SELECT {", ".join(values)} FROM numbers CROSS JOIN {name}_once WHERE n < {tasks}"""
            )
    return tasks


def _repeated(column: sa.Column[Any], original: str, task_id: str, events: int) -> str:
    """The SQL for a column's value in the nth repetition."""
    if column.primary_key or column.name == "task_seq":
        return f"{column.name} + n * {events}"
    if column.name in ("sent_at", "modified_at", "ended_at", "at"):
        return f"{column.name} + n"
    if isinstance(column.type, sa.String):
        return f"replace({column.name}, '{original}', {task_id})"
    return column.name


def _fill_with_large_rows(server: Server, plan: Plan) -> int:
    planner, worker = server.agent("planner"), server.agent("worker-1")
    for _ in range(tasks := plan.sized(_LARGE_TASKS)):
        planner.submit(worker, body="🙂" + os.urandom(2 * MEGABYTE).hex())
    for _ in range(plan.sized(_LARGE_FILES)):
        upload(worker, os.urandom(20 * MEGABYTE))
    server.stop()
    return tasks
