"""Saves a server's database and home in one archive, and restores them.

An archive holds `database.sql`, the folder `home`, and `recorded.json`, which has what the release answered
and the ids and tokens of the work in flight.
"""

import json
import re
import shutil
import subprocess
import tarfile
import time
from contextlib import closing
from pathlib import Path

from harness.postgres import find_binaries

PINNED = Path(__file__).with_name("pinned")
RELEASES = sorted(folder.name for folder in PINNED.glob("*/"))
# The time that an upgrade is taken to last. It is longer than a failed push waits for its next try.
DOWNTIME_SECONDS = 60


def save(server, recorded, target):
    """The server must have stopped."""
    ((offset,),) = server.sql("SELECT clock_offset FROM ledger")
    recorded = recorded | {"stopped_at": time.time() + offset / 1e6}
    (server.folder / "recorded.json").write_text(json.dumps(recorded, indent=1))
    (server.folder / "database.sql").write_text(_dump(server.database))

    def without_database_or_owner(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        left_out = ("taskward.db", "taskward.db-wal", "taskward.db-shm", "server.url")
        return None if entry.name.removeprefix("home/") in left_out else entry

    with tarfile.open(target, "w:xz") as archive:
        for name in ("database.sql", "recorded.json", "home"):
            archive.add(server.folder / name, name, filter=without_database_or_owner)


def restore(source, server, push_url):
    """Fills the empty database and home of a server that has not started, and returns what was recorded.

    The database's clock is set back to just after the release stopped, so the tests pass on any date.
    """
    with tarfile.open(source) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # Python has it from 3.11.4.
        archive.extractall(server.folder)
    recorded = json.loads((server.folder / "recorded.json").read_text())
    script = (server.folder / "database.sql").read_text().replace(recorded["push_url"], push_url)
    with closing(server.database.connect()) as connection:
        (connection.executescript if server.database.kind == "sqlite" else connection.execute)(script)
    # On SQLite the other workspaces are kept as their files, in the home.
    if (workspaces := Path(f"{server.home.database}.workspaces")).exists():
        shutil.move(workspaces, f"{server.database.file}.workspaces")
    offset = recorded["stopped_at"] + DOWNTIME_SECONDS - time.time()
    server.sql("UPDATE ledger SET clock_offset = ?", round(offset * 1e6))
    return recorded


def empty_tables(database):
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgresql": "SELECT tablename FROM pg_tables WHERE schemaname = 'public'",
    }
    tables = [name for (name,) in database.sql(listing[database.kind])]
    assert "tasks" in tables
    return [name for name in tables if not database.sql(f'SELECT 1 FROM "{name}" LIMIT 1')]


def _dump(database):
    if database.kind == "sqlite":
        with closing(database.connect()) as connection:
            # The search index is a virtual table. Its content is in the ordinary tables behind it.
            statements = [s for s in connection.iterdump() if not s.startswith('INSERT INTO "search_index" ')]
        return "\n".join(statements)
    command = [find_binaries() / "pg_dump", "--inserts", "--no-owner", "--no-privileges", database.url]
    script = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # Only psql reads backslash commands, and an older PostgreSQL refuses a newer one's settings.
    return re.sub(r"^(\\(un)?restrict .*|SET \w+ = .*;|--.*)\n+", "", script, flags=re.MULTILINE)
