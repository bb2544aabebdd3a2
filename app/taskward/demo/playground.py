"""The demo's temporary folder and processes, which are removed when it ends."""

import asyncio
import os
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from taskward.home import Home, read_line
from taskward.runner import file_locks, logs
from taskward.team import home_server

_STOP_SECONDS = 60
_LOG_END_BYTES = 3000


class DemoFailed(Exception):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Playground:
    def __init__(self, folder: Path) -> None:
        self.project = folder / "roman"
        self.project.mkdir()
        self._home = Home(folder / "home")
        self._log = folder / "up.log"
        self._up: subprocess.Popen[bytes] | None = None
        # The user's settings could lead to their own server or repository, or to their hooks and signing key.
        theirs = ("TASKWARD_", "GIT_", "XDG_", "VIRTUAL_ENV")
        # The sandbox makes the cache folders that are missing, which must not stay in the user's home.
        (user := folder / "user").mkdir()
        self._environment = {k: v for k, v in os.environ.items() if not k.upper().startswith(theirs)} | {
            "TASKWARD_HOME": str(self._home.path),
            "TMPDIR": str(folder),
            "HOME": str(user),
            "PYTHONUSERBASE": site.getuserbase(),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "PATH": os.pathsep.join([str(_folder_with_python(folder)), *os.get_exec_path()]),
        }

    def run(self, *command: str) -> str:
        """Runs a command in the project, and returns what it printed."""
        ran = subprocess.run(
            _argv(*command), cwd=self.project, env=self._environment, capture_output=True, text=True
        )
        if ran.returncode:
            raise DemoFailed(f"`{' '.join(command)}` exited with {ran.returncode}.", ran.stdout + ran.stderr)
        return ran.stdout

    def start_up(self, goal: str) -> tuple[str, str]:
        """Starts `taskward up`. Returns the URL of the server that it starts, and the admin's token."""
        with self._log.open("wb") as log, _signals_deferred():
            # In a new session, Ctrl-C reaches only the demo, which then stops each process in order.
            self._up = subprocess.Popen(
                _argv("taskward", "up", "--port", "0", goal),
                cwd=self.project,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        while not (
            (url := read_line(self._home.server_url)) and (token := read_line(self._home.admin_token))
        ):
            self.check_up()
            time.sleep(0.02)
        return url, token

    def check_up(self, *, wait: bool = False) -> None:
        assert self._up
        if status := self._up.wait() if wait else self._up.poll():
            raise self.failure(f"`taskward up` exited with {status}.")

    @property
    def is_served(self) -> bool:
        return file_locks.is_held(self._home.server_pid)

    def failure(self, message: str) -> DemoFailed:
        return DemoFailed(message, logs.tail(self._log, _LOG_END_BYTES))

    def clear(self) -> None:
        """`up` goes first, because it needs the server to stop its agents."""
        if self._up:
            self._up.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._up.wait(_STOP_SECONDS)
            self._up.kill()
            self._up.wait()
            asyncio.run(home_server.stop(self._home))


def _argv(program: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", program, *arguments] if program == "taskward" else [program, *arguments]


def _folder_with_python(scratch: Path) -> Path:
    """The team file says `python`. That must be this one, which has Taskward and may be called `python3`."""
    if sys.prefix != sys.base_prefix:
        return Path(sys.executable).parent
    (scratch / "bin").mkdir()
    (scratch / "bin/python").symlink_to(sys.executable)
    return scratch / "bin"


@contextmanager
def temporary_playground() -> Iterator[Playground]:
    with _handling(signal.default_int_handler):
        made = ExitStack()
        try:
            with _signals_deferred():
                playground = Playground(
                    Path(made.enter_context(tempfile.TemporaryDirectory(prefix="taskward-demo-")))
                )
                made.callback(playground.clear)
            yield playground
        finally:
            with _signals_deferred():
                made.close()


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Defers signals, which could otherwise leave a process unrecorded or the clean-up half done."""
    received: list[object] = []
    with _handling(lambda number, _: received.append(number)):
        yield
    if received:
        raise KeyboardInterrupt


@contextmanager
def _handling(handler: Callable[..., object]) -> Iterator[None]:
    with ExitStack() as restoring:
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            restoring.callback(signal.signal, ending, signal.signal(ending, handler))
        yield
