"""The processes that faults are aimed at. Each was started here, and is signalled by its own id."""

import asyncio
import resource
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from harness.postgres import Cluster
from harness.programs import find_program, free_port
from harness.servers import Server
from taskward.home import read_line

_GLANCE_SECONDS = 0.05
_STARTS = 20


class CannotStart(Exception):
    pass


class Replica:
    """A server. It takes a new port at each start, as another program may have taken the old one."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._port: int | None = None

    @property
    def process(self) -> subprocess.Popen[bytes]:
        return self.server.process

    def ports(self) -> list[int]:
        return [self._port] if self._port and self.process.poll() is None else []

    async def start(self) -> None:
        """Starts the server, and tries again while the database is down, as a service manager would."""
        self._port = None
        for _ in range(_STARTS):
            self.server.spawn()
            while self.process.poll() is None:
                if url := read_line(self.server.home.server_url):
                    self._port = urlsplit(url).port
                    return
                await asyncio.sleep(_GLANCE_SECONDS)
            await asyncio.sleep(1)
        raise CannotStart(f"The server does not start:\n{self.server.log[-2000:]}")


class Database(Cluster):
    """PostgreSQL, with the ways in which it can go down."""

    def __init__(self, **options: object) -> None:
        super().__init__(**options)
        self._up = False

    def ports(self) -> list[int]:
        return [self.port] if self._up and self._process.poll() is None else []

    def start(self) -> None:
        """Starts on a new port, as a replica does."""
        self._up = False
        for left in reversed(range(_STARTS)):
            self.url = self.url.replace(f":{self.port}/", f":{(port := free_port())}/")
            self.port = port
            try:
                super().start()
                break
            except AssertionError:
                self.stop()
                if not left:
                    raise
        self._up = True

    def checkpoint(self) -> None:
        self._run("CHECKPOINT")

    def wait_for_standby(self) -> None:
        """From now on it acknowledges no commit that its standby lacks."""
        self._await_standby(synchronous=True)

    def lock_holder_is_blocked(self) -> bool:
        """Whether the backend that holds the write lock is waiting for its client to read a result."""
        holders = "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted"
        blocked = f"SELECT 1 FROM pg_stat_activity WHERE wait_event = 'ClientWrite' AND pid IN ({holders})"
        return bool(self._run(blocked))

    def discard(self) -> None:
        self.stop()
        shutil.rmtree(self._folder / "data")

    def shut_down(self) -> None:
        """A fast shutdown, with its checkpoint. `stop` is an immediate one."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def pids(self) -> list[int]:
        """PostgreSQL's processes, the parent first, so that new children inherit a limit set on it."""
        return [self._process.pid, *(child.pid for child in children(self._process))] if self.ports() else []

    def limit_files(self, *, full: bool) -> None:
        account = {name: value for name, value in self._account.items() if name != "cwd"}
        limit_files(self.pids(), full=full, **account)

    def copy_log(self, target: Path) -> None:
        shutil.copy(self._folder / "log", target)


class Runner:
    """One `taskward` command line, which may be run again and again."""

    def __init__(
        self,
        arguments: Iterable[object],
        environment: Mapping[str, str],
        log: Path,
        folder: Path | None = None,
    ) -> None:
        self._folder = folder
        self._command = [sys.executable, "-m", "taskward", *map(str, arguments)]
        self._environment = environment
        self.log = log
        self.process: subprocess.Popen[bytes] | None = None

    async def run(self) -> int:
        """Returns the exit status. Cancelling kills the process, and its keepers end its commands."""
        with self.log.open("ab") as log:
            self.process = process = subprocess.Popen(
                self._command,
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            return await ended(process)
        finally:
            process.kill()
            process.wait()


async def ended(process: subprocess.Popen[bytes]) -> int:
    while (status := process.poll()) is None:
        await asyncio.sleep(_GLANCE_SECONDS)
    return status


def children(process: subprocess.Popen[bytes] | None) -> list[psutil.Process]:
    if process is None or process.poll() is not None:
        return []
    found = []
    with suppress(psutil.NoSuchProcess):
        # psutil's own search reads every process of the machine, which holds up the proxies.
        if not (listed := Path(f"/proc/{process.pid}/task/{process.pid}/children")).exists():
            return psutil.Process(process.pid).children()
        for pid in listed.read_text().split():
            with suppress(psutil.NoSuchProcess):
                found.append(psutil.Process(int(pid)))
    return found


def limit_files(pids: Iterable[int], *, full: bool, **account: object) -> None:
    """Imitates a full disk with a file size limit of 0, which the processes' owner can set unprivileged."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    limit = f"--fsize={0 if full else 'unlimited' if usual == resource.RLIM_INFINITY else usual}:"
    script = f'for pid; do "{find_program("prlimit")}" {limit} --pid "$pid"; done'
    # The status is ignored, since a process may just have ended. The fault counts failed writes instead.
    subprocess.run(["sh", "-c", script, "sh", *map(str, pids)], capture_output=True, cwd="/", **account)
