"""Runs `taskward copy`, and reads a store without the help of the code under test."""

import sys
from collections import Counter
from contextlib import closing

from harness import forking
from harness.databases import Database as Direct
from harness.servers import clean_environment
from taskward.repository.operations.copying.copy import copy_store
from taskward.storage.database import Database

_TABLES = {
    "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'search_index%'",
    "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
}


def taskward(url, home, *arguments):
    return forking.run(
        [sys.executable, "-m", "taskward", *arguments],
        env=clean_environment(TASKWARD_DATABASE_URL=url, TASKWARD_HOME=home),
        capture_output=True,
        text=True,
        timeout=60,
    )


def copy(source, target, at=None, then=None):
    """In this process. `then` is called once, when the copy reaches `at`: a stage, or a stage and a table."""
    pending = [then] if then else []

    def watch(progress):
        if pending and at in (progress.stage, progress[:2]):
            pending.pop()()

    with closing(Database(source)) as one, closing(Database(target, lock_timeout=0.2)) as other:
        return copy_store(one, other, watch)


def everything(url, workspace="default"):
    """The rows of each table that the database itself lists."""
    from psycopg.types.string import TextLoader

    database = Direct(url, workspace)
    with database.session() as connection:
        if database.kind == "postgresql":
            connection.adapters.register_loader("json", TextLoader)
        names = [name for (name,) in connection.execute(_TABLES[database.kind]).fetchall()]
        return {name: Counter(connection.execute(f'SELECT * FROM "{name}"').fetchall()) for name in names}
