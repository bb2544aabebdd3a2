"""The servers under load. Each round gets a new process and an empty database."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.postgres import Cluster
from tests.support.programs import free_port, is_listening
from tests.support.servers import Server, clean_environment
from tests.support.waiting import until

FLOOR = "floor"
DATABASES = ("sqlite", "postgresql")


@dataclass(frozen=True)
class Contender:
    """A running server."""

    port: int
    process: psutil.Process
    register: Callable[[str], str]
    """Makes an agent of this name, and returns its token."""
    completed: Callable[[], set[str]] | None
    """Kills the server, and reads the ids of the completed tasks from its database, if it has one."""


@contextmanager
def floor() -> Iterator[Contender]:
    port, token = free_port(), f"tw_{secrets.token_urlsafe(32)}"
    options = f"--port {port} --loop uvloop --http httptools --log-level warning"
    options += " --no-access-log --no-server-header --no-proxy-headers --ws none --timeout-keep-alive 75"
    command = [sys.executable, "-m", "uvicorn", "bench.floor:app", *options.split()]
    with subprocess.Popen(command, env=clean_environment(FLOOR_TOKEN=token)) as process:
        try:
            until(lambda: process.poll() is not None or is_listening(port), "the floor to listen")
            if process.poll() is not None:
                raise RuntimeError("The floor's server did not start.")
            yield Contender(port, psutil.Process(process.pid), lambda _: token, None)
        finally:
            process.kill()


@contextmanager
def taskward(database: str) -> Iterator[Contender]:
    """`taskward serve` with its default settings."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="taskward-bench-"))
        url = stack.enter_context(Cluster(durable=True)).url if database == "postgresql" else None
        server = stack.enter_context(Server(folder, url))

        def completed() -> set[str]:
            # No clean stop, so that a write which was acknowledged before its commit would be missed.
            server.kill()
            return {row[0] for row in server.sql("SELECT id FROM tasks WHERE state = 'Completed'")}

        process = psutil.Process(server.process.pid)
        yield Contender(server.port, process, lambda name: server.agent(name).token, completed)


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
