"""The demo's folder and processes. None of them outlasts it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from taskward.home import Home, read_line

_START_SECONDS = 60
_STOP_SECONDS = 8
_LOG_END = 3000


class DemoFailed(Exception):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class Stage:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.project = folder / "project"
        self.project.mkdir()
        self._home = Home(folder / "home")
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        # No setting of the user's own may lead a process to their server or database.
        self._environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("TASKWARD_")}
        self._environment |= {"TASKWARD_HOME": str(self._home.path), "TMPDIR": str(folder)}
        # The checks say `python`, which many machines have only as `python3`.
        (tools := folder / "bin").mkdir()
        (tools / "python").symlink_to(Path(sys.executable).resolve())
        self._environment["PATH"] = os.pathsep.join([str(tools), *os.get_exec_path()])

    def serve(self) -> tuple[str, str]:
        """Starts the server, and returns its URL and its admin's token."""
        self.start("server", ["serve", "--host", "127.0.0.1", "--port", "0"])
        give_up = time.monotonic() + _START_SECONDS
        while not (
            (url := read_line(self._home.server_url)) and (token := read_line(self._home.admin_token))
        ):
            self.check()
            if time.monotonic() > give_up:
                raise self.failure("the server did not start.")
            time.sleep(0.02)
        return url, token

    def start(self, name: str, arguments: list[str], token: str | None = None) -> None:
        with (self.folder / f"{name}.log").open("wb") as log, _signals_held():
            # A session of its own, so that Ctrl-C comes to the demo alone, which then stops each in order.
            self._processes[name] = subprocess.Popen(
                [sys.executable, "-m", "taskward", *arguments],
                cwd=self.project,
                env=self._environment | ({"TASKWARD_TOKEN": token} if token else {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def python(self, *arguments: str) -> str:
        """Runs Python in the project, and returns what it printed."""
        command = [sys.executable, *arguments]
        ran = subprocess.run(command, cwd=self.project, env=self._environment, capture_output=True, text=True)
        if ran.returncode:
            raise DemoFailed(
                f"`{' '.join(arguments)}` exited with {ran.returncode}.", ran.stdout + ran.stderr
            )
        return ran.stdout

    def check(self) -> None:
        for name, process in self._processes.items():
            if status := process.poll():
                raise self.failure(f"the {name}'s process exited with {status}.", name)

    def failure(self, message: str, *names: str) -> DemoFailed:
        logs = {
            name: (self.folder / f"{name}.log").read_text(errors="replace")
            for name in names or self._processes
        }
        return DemoFailed(
            message, "\n".join(f"{name}:\n{log[-_LOG_END:]}" for name, log in logs.items() if log)
        )

    def clear(self) -> None:
        """The runners go first: they stop their commands, and tell the server."""
        server = self._processes.pop("server", None)
        _stop(list(self._processes.values()), signal.SIGINT)
        _stop([server] if server else [], signal.SIGKILL)


@contextmanager
def staged() -> Iterator[Stage]:
    with _handling(signal.default_int_handler):
        made = ExitStack()
        try:
            with _signals_held():
                stage = Stage(Path(made.enter_context(tempfile.TemporaryDirectory(prefix="taskward-demo-"))))
                made.callback(stage.clear)
            yield stage
        finally:
            with _signals_held():
                made.close()


def _stop(processes: list[subprocess.Popen[bytes]], request: signal.Signals) -> None:
    give_up = time.monotonic() + _STOP_SECONDS
    for process in processes:
        process.send_signal(request)
    for process in processes:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, give_up - time.monotonic()))
        process.kill()
        process.wait()


@contextmanager
def _signals_held() -> Iterator[None]:
    """Puts off an interruption that would leave a process unrecorded, or the clearing half done."""
    came: list[object] = []
    with _handling(lambda number, _: came.append(number)):
        yield
    if came:
        raise KeyboardInterrupt


@contextmanager
def _handling(handler: Callable[..., object]) -> Iterator[None]:
    with ExitStack() as restoring:
        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            restoring.callback(signal.signal, ending, signal.signal(ending, handler))
        yield
