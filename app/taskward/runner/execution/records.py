"""Records of workers and their executions, kept in the home so that a worker can report for a dead one.

File locks show which processes are alive: the kernel releases them on exit, whereas process ids are reused.
"""

import fcntl
import hashlib
import os
import secrets
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from taskward.home import Home, make_private_folder, read_line
from taskward.runner.execution import processes
from taskward.runner.execution.endings import Cause, Ending
from taskward.wire import Agent


class _StartLine(msgspec.Struct, frozen=True):
    execution: str
    machine: str | None
    boot: str | None


class Record:
    """One execution: a line from its keeper just before it starts, and a line once it has ended."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @staticmethod
    @contextmanager
    def opened(path: Path | None) -> Iterator[int | None]:
        """Yields a locked descriptor. The keeper inherits it, so the lock is held without a gap."""
        if path is None:
            yield None
            return
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield file.fileno()

    @staticmethod
    def start_line(execution: str) -> str:
        """The keeper writes it, so a worker that dies before instructing one leaves an empty record."""
        return msgspec.json.encode(_StartLine(execution, *_machine_and_boot())).decode() + "\n"

    def close_with(self, ending: Ending) -> None:
        with suppress(OSError), self._path.open("ab") as file:
            file.write(b"\n" + msgspec.json.encode(ending) + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def ending(self) -> Ending | None:
        """None while the keeper is alive. If it died without writing an ending, kills what is left."""
        try:
            with self._path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lines = file.read().splitlines()
        except BlockingIOError:
            return None
        except FileNotFoundError:
            lines = []
        if not lines:
            return Ending(Cause.NOT_STARTED)
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(lines[-1], type=Ending)
        try:
            began = msgspec.json.decode(lines[0], type=_StartLine)
        except msgspec.DecodeError:
            return Ending(Cause.KEEPER_LOST, detail="its record is damaged", certain=False)
        machine, boot = _machine_and_boot()
        if machine and boot and began.boot and began.machine == machine and began.boot != boot:
            return Ending(Cause.REBOOTED)
        survivors = processes.end(lambda: processes.marked(began.execution) or None)
        self.close_with(ending := Ending(Cause.KEEPER_LOST, survivors=survivors, certain=False))
        return ending


class Journal:
    """One worker's records. An execution without a record never started, or was reported as stopped."""

    def __init__(self, folder: Path, lock: int) -> None:
        self.folder = folder
        self._lock = lock
        self.worker_id = folder.name

    @classmethod
    def open(cls, agent: Agent) -> "Journal":
        # The creation time distinguishes this agent from one of the same name on another server.
        siblings = (
            Home.locate().records() / "workers" / _digest(f"{agent.name} {agent.created_at.isoformat()}")
        )
        make_private_folder(siblings)
        host = "".join(filter(lambda letter: letter.isalnum() or letter == "-", socket.gethostname()))[:40]
        name = f"{host or 'host'}-{os.getpid()}-{secrets.token_hex(4)}"
        # The folder is renamed only after it is locked, or another worker could think its owner dead.
        draft = siblings / f".{name}"
        draft.mkdir(mode=0o700)
        lock = os.open(draft / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX)
        return cls(draft.rename(siblings / name), lock)

    def dead_workers(self) -> Iterator["Journal"]:
        """The journals of dead workers. Each is locked while it is in use, so only one worker reports it."""
        for folder in sorted(self.folder.parent.glob("[!.]*")):
            with suppress(FileNotFoundError, NotADirectoryError, BlockingIOError):
                lock = os.open(folder / "lock", os.O_WRONLY)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if os.fstat(lock).st_nlink:
                        yield Journal(folder, lock)
                finally:
                    os.close(lock)

    def path_of(self, task_id: str, fence: int) -> Path:
        return self.folder / f"{_digest(task_id)}-{fence}.json"

    def records(self) -> list[Record]:
        return [Record(path) for path in self.folder.glob("*.json")]

    def discard(self) -> None:
        # Remove the lock first. A journal with a lock but no records would claim that nothing had started.
        (self.folder / "lock").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def _machine_and_boot() -> tuple[str | None, str | None]:
    """A home may be shared between machines, so a new boot id proves a restart only on the same one."""
    with suppress(OSError, ValueError):
        if sys.platform == "linux" and (machine := read_line(Path("/etc/machine-id"))):
            boot = read_line(Path("/proc/sys/kernel/random/boot_id"))
            return _digest(f"{machine} {socket.gethostname()}"), boot
    return None, None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]
