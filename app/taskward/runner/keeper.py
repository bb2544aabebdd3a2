"""The small process between a runner and one command. It outlives a runner that dies, and ends the command.

Standard input brings lines of JSON: the orders, then each new deadline, and `null` for "stop". Its end means
that the runner is gone. Once nothing of the command lives, the keeper appends the ending to the execution's
record, prints it, and exits. It starts before every command, so it imports little.
"""

import json
import os
import select
import signal
import subprocess
import threading
from contextlib import suppress

from taskward.runner import processes
from taskward.runner.processes import GRACE_SECONDS, Process, now

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A wait's own clock stands still while the machine sleeps, so deadlines are looked at this often.
_GLANCE_SECONDS = 0.1
_CHUNK = 1 << 20
# The server's database may be on the same disk.
_SPARE_BYTES = 64 << 20


class _Copy(threading.Thread):
    """Copies a pipe to a log. Given the file itself, a command's `> /dev/stderr` would empty it."""

    def __init__(self, path: str) -> None:
        super().__init__(daemon=True)
        self._log = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        self._source, self.sink = os.pipe()
        self._finish_heard, self._finish_said = os.pipe()
        self.error: OSError | None = None

    def run(self) -> None:
        # Not until the pipe's end: a process outside the execution may have been handed it.
        while self._finish_heard not in _readable([self._source, self._finish_heard]):
            self._copy()
        for _ in range(64):
            if _readable([self._source], 0):
                self._copy()

    def finish(self) -> None:
        os.close(self._finish_said)
        self.join()

    def _copy(self) -> None:
        chunk = os.read(self._source, _CHUNK)
        try:
            disk = os.fstatvfs(self._log)
            if disk.f_blocks and disk.f_bavail * disk.f_frsize < _SPARE_BYTES:
                raise OSError(0, "the disk is almost full")
            while chunk and self.error is None:
                chunk = chunk[os.write(self._log, chunk) :]
        except OSError as error:
            self.error = self.error or error


class _Keeper:
    def __init__(self) -> None:
        self._unread = b""
        self._orders: dict[str, Any] = {}
        self._stop_at = self._dead_by = 0.0
        self._told: str | None = None
        self._copies: list[_Copy] = []
        self._child: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        self._woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._tell("signalled"))

    def keep(self) -> "dict[str, Any]":
        while not self._orders and not self._told:
            self._listen()
        if cause := self._cause_to_stop():
            return {"cause": cause}
        try:
            self._start()
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            name = getattr(error, "filename", None) or self._orders["argv"][0]
            return {"cause": "not_started", "detail": f"{name}: {getattr(error, 'strerror', None) or error}"}
        try:
            cause = self._wait()
        finally:
            survivors = processes.end(self._living, min(GRACE_SECONDS, self._dead_by - now()))
        for copy in self._copies:
            copy.finish()
        ending: dict[str, Any] = {"cause": cause, "status": self._status, "survivors": survivors}
        if fault := self._log_fault():
            ending |= {"cause": "log_failed" if cause == "exited" else cause, "detail": fault.strerror}
        return ending

    def report(self, ending: "dict[str, Any]") -> None:
        line = json.dumps(ending).encode() + b"\n"
        if (record := self._orders.get("record")) is not None:
            with suppress(OSError):
                os.write(record, line)
                os.fsync(record)
        with suppress(OSError):
            os.write(1, line)

    def _start(self) -> None:
        processes.adopt_orphans()
        if not (streams := self._orders.get("streams")):
            self._copies = [_Copy(self._orders["stdout"]), _Copy(self._orders["stderr"])]
            streams = [os.open(self._orders["stdin"] or os.devnull, os.O_RDONLY)]
            streams += [copy.sink for copy in self._copies]
        keeper = os.getpid()
        self._child = subprocess.Popen(
            self._orders["argv"],
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            cwd=self._orders["folder"],
            env=self._orders["environment"],
            process_group=0,
            preexec_fn=lambda: processes.die_with(keeper),
        )
        for copy in self._copies:
            copy.start()

    def _wait(self) -> str:
        timeout_at = now() + (self._orders["timeout"] or float("inf"))
        while True:
            self._listen()
            self._reap()
            if self._status is not None:
                return "exited"
            if cause := self._cause_to_stop():
                return cause
            if now() >= timeout_at:
                return "timeout"

    def _cause_to_stop(self) -> str | None:
        if self._log_fault():
            return "log_failed"
        return self._told or ("lease" if now() >= self._stop_at else None)

    def _log_fault(self) -> OSError | None:
        return next((copy.error for copy in self._copies if copy.error), None)

    def _tell(self, cause: str) -> None:
        self._told = self._told or cause

    def _listen(self) -> None:
        ready = _readable([0, self._woken], _GLANCE_SECONDS)
        if self._woken in ready:
            os.read(self._woken, _CHUNK)
        if 0 not in ready:
            return
        if not (heard := os.read(0, _CHUNK)):
            self._tell("orphaned")
        *lines, self._unread = (self._unread + heard).split(b"\n")
        for message in map(json.loads, lines):
            if message is None:
                self._tell("told")
            else:
                self._orders = self._orders or message
                self._stop_at, self._dead_by = message["stop_at"], message["dead_by"]

    def _reap(self) -> bool:
        """Collects the children that have ended, and says whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._child and ended[0] == self._child.pid and self._status is None:
                    self._status = self._child.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _living(self) -> list[Process] | None:
        has_children, keeper = self._reap(), os.getpid()
        if not processes.LINUX:
            found = processes.marked(self._orders["id"], session=keeper)
            return found if found or has_children else None
        # Every descendant hangs from a child, adopted if need be: so having none is proof.
        if not has_children:
            return None
        everyone = processes.table()
        return processes.with_descendants([each for each in everyone if each.parent == keeper], everyone)


def _readable(pipes: list[int], seconds: float | None = None) -> list[int]:
    ready: list[int] = select.select(pipes, [], [], seconds)[0]
    return ready


def main() -> None:
    keeper = _Keeper()
    keeper.report(keeper.keep())
    os._exit(0)
