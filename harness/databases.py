"""Direct access to a database, alongside the server's."""

import hashlib
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg


class Database:
    def __init__(self, url, workspace="default"):
        """`url` is that of the server, whichever the workspace."""
        self.url, self.workspace = url, workspace
        self.schema = f"taskward_ws_{workspace.replace('-', '_')}"
        self.kind = "sqlite" if url.startswith("sqlite") else "postgresql"

    def connect(self):
        """A driver's connection, in autocommit."""
        if self.kind == "sqlite":
            return sqlite3.connect(self.file, timeout=30, isolation_level=None, check_same_thread=False)
        return psycopg.connect(self.url, autocommit=True)

    @contextmanager
    def session(self):
        """A connection on which plain names are this workspace's tables, through a pooler too."""
        with closing(self.connect()) as connection:
            if self.kind == "sqlite" or self.workspace == "default":
                yield connection
                return
            with connection.transaction():
                connection.execute(f"SET LOCAL search_path = {self.schema}")
                yield connection

    @property
    def file(self):
        path = self.url.removeprefix("sqlite:///")
        return Path(path if self.workspace == "default" else f"{path}.workspaces/{self.workspace}.db")

    def sql(self, statement, *values):
        """Runs one statement, with `?` for each value, and returns its rows."""
        if self.kind == "postgresql" and values:
            statement = statement.replace("%", "%%").replace("?", "%s")
        with self.session() as connection:
            cursor = connection.execute(statement, values) if values else connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def advance(self, seconds):
        """Moves the clock of every process on this database."""
        self.sql("UPDATE ledger SET clock_offset = clock_offset + ?", round(seconds * 1_000_000))

    @contextmanager
    def write_lock(self):
        """A barrier: no server writes until the block ends. What the block writes is then committed."""
        from taskward.storage.dialects import WRITE_LOCK

        own = int.from_bytes(hashlib.sha256(self.schema.encode()).digest()[:8]) >> 1
        with closing(self.connect()) as connection:
            if self.kind == "sqlite":
                connection.execute("BEGIN IMMEDIATE")
            else:
                connection.execute("BEGIN")
                if self.workspace != "default":
                    connection.execute(f"SET LOCAL search_path = {self.schema}")
                connection.execute(
                    "SELECT pg_advisory_xact_lock(%s)", [WRITE_LOCK if self.workspace == "default" else own]
                )
            yield connection
            connection.execute("COMMIT")
