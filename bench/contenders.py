"""The servers under load. Each starts as a new process, on an empty database.

Every contender is one process, with Taskward's settings of the garbage collector and its versions of the
libraries that they share. SQLite is in WAL mode with `synchronous=FULL`. PostgreSQL is as `initdb` makes it,
with `fsync` and `synchronous_commit` on, over loopback TCP. `TMPDIR` chooses the disk.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.databases import Database
from harness.postgres import Cluster
from harness.programs import free_port, is_listening
from harness.servers import Server, clean_environment, ok
from harness.waiting import until

DATABASES = ("sqlite", "postgresql")
PEERS_PYTHON = Path(__file__).parent / "peers/.venv/bin/python"

_UVICORN = (
    "--loop uvloop --http httptools --log-level warning --no-access-log --no-server-header"
    " --no-proxy-headers --ws none --timeout-keep-alive 75"
)


@dataclass(frozen=True)
class Contender:
    """A running server."""

    port: int
    process: psutil.Process
    register: Callable[[str], str]
    """The token of the agent of this name, which is made if it is new."""
    completed: Callable[[], set[str]] | None
    """Kills the server, and reads the ids of the completed tasks from its database, if it has one."""


@contextmanager
def floor() -> Iterator[Contender]:
    token = f"tw_{secrets.token_urlsafe(32)}"
    with _uvicorn(sys.executable, "bench.floor:app", {"FLOOR_TOKEN": token}) as (port, process):
        yield Contender(port, psutil.Process(process.pid), lambda _: token, None)


@contextmanager
def sdk_server(database: str, handler: str) -> Iterator[Contender]:
    """The stock `a2a-sdk` server. It asks for no token."""
    with scratch_folder() as folder, postgres_for(database) as url:
        store = Database(url or f"sqlite:///{folder}/tasks.db")
        environment = {
            "SDK_DATABASE_URL": store.url,
            "SDK_HANDLER": handler,
            "OTEL_INSTRUMENTATION_A2A_SDK_ENABLED": "false",
        }
        with _uvicorn(PEERS_PYTHON, "bench.peers.sdk_server:app", environment) as (port, process):

            def completed() -> set[str]:
                process.kill()
                process.wait()
                done = "CAST(status AS TEXT) LIKE '%\"TASK_STATE_COMPLETED\"%'"
                return {row[0] for row in store.sql(f"SELECT id FROM tasks WHERE {done}")}

            yield Contender(port, psutil.Process(process.pid), lambda _: "none", completed)


@contextmanager
def taskward(database: str) -> Iterator[Contender]:
    """`taskward serve` with its default settings."""
    with deployment(database) as servers:
        yield contenders_of(servers)[0]


@contextmanager
def deployment(database: str, replicas: int = 1, **settings: object) -> Iterator[list[Server]]:
    """Taskward's processes on one new database. Only PostgreSQL takes more than one."""
    with postgres_for(database) as url, replicas_on(url, replicas, **settings) as servers:
        yield servers


@contextmanager
def replicas_on(url: str | None, replicas: int, **settings: object) -> Iterator[list[Server]]:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        settings["admin_token"] = secrets.token_hex(20)
        yield [
            stack.enter_context(Server(folder / str(number), url, **settings)) for number in range(replicas)
        ]


def contenders_of(servers: list[Server]) -> list[Contender]:
    tokens: dict[str, str] = {}

    def register(name: str) -> str:
        if name not in tokens:
            tokens[name] = ok(servers[0].admin.post("/v1/agents", json={"name": name}), 201)["token"]
        return tokens[name]

    def completed() -> set[str]:
        # No clean stop, so that a write which was acknowledged before its commit would be missed.
        for server in servers:
            server.kill()
        return {row[0] for row in servers[0].sql("SELECT id FROM tasks WHERE state = 'Completed'")}

    return [Contender(each.port, psutil.Process(each.process.pid), register, completed) for each in servers]


@contextmanager
def postgres_for(database: str) -> Iterator[str | None]:
    """The URL of a new, durable cluster, or None for SQLite."""
    with ExitStack() as stack:
        yield stack.enter_context(Cluster(durable=True)).url if database == "postgresql" else None


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="taskward-bench-") as folder:
        yield Path(folder)


def folder_on_disk() -> str:
    """A temporary folder where a commit has to wait for a disk. On many systems `/tmp` is memory."""
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for folder in (Path(tempfile.gettempdir()).resolve(), Path("/var/tmp").resolve()):
        kind = next((mounts[path] for path in (folder, *folder.parents) if path in mounts), None)
        if kind not in ("tmpfs", "ramfs") and os.access(folder, os.W_OK):
            return str(folder)
    raise SystemExit(
        "The temporary folders are in memory, where commits are free. Set TMPDIR to one on a disk."
    )


@contextmanager
def _uvicorn(
    python: str | Path, app: str, environment: Mapping[str, str]
) -> Iterator[tuple[int, subprocess.Popen[bytes]]]:
    port = free_port()
    command = [python, "-m", "uvicorn", app, "--port", str(port), *_UVICORN.split()]
    with subprocess.Popen(command, env=clean_environment(**environment)) as process:
        try:
            until(lambda: process.poll() is not None or is_listening(port), f"{app} to listen", seconds=60)
            if process.poll() is not None:
                raise RuntimeError(f"{app} did not start.")
            yield port, process
        finally:
            process.kill()
