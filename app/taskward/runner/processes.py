"""Finding and ending processes. On Linux it needs only the standard library, since a keeper loads it.

No process id is ever stored: each is signalled moments after it was seen, so a reused one is never hit.
"""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

LINUX = sys.platform == "linux"
# Lists the executions that a process belongs to. It finds what has no living ancestor to be found by.
MARK = "TASKWARD_EXECUTIONS"
GRACE_SECONDS = 3.0
_KILL_SECONDS = 4.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class Process:
    __slots__ = ("group", "parent", "pid", "session", "started", "zombie")

    def __init__(self, pid: int, parent: int, group: int, session: int, started: float, zombie: bool) -> None:
        self.pid, self.parent, self.group, self.session = pid, parent, group, session
        self.started, self.zombie = started, zombie


def now() -> float:
    """A clock that counts sleep, and reads the same in every process of the machine."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def adopt_orphans() -> None:
    """From now on a descendant that loses its parent becomes this process's child, whatever its session."""
    if LINUX:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with(parent: int) -> None:
    """For a child, just before it executes its command."""
    if LINUX:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)


def look(pid: int) -> Process | None:
    if not LINUX:
        return _look_portably(pid)
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read().rpartition(b")")[2].split()
        return Process(
            pid, int(fields[1]), int(fields[2]), int(fields[3]), int(fields[19]), fields[0] == b"Z"
        )
    except (FileNotFoundError, ProcessLookupError, PermissionError, IndexError):
        return None


def table() -> list[Process]:
    if LINUX:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    else:
        import psutil

        pids = psutil.pids()
    return [process for pid in pids if (process := look(pid))]


def with_descendants(roots: list[Process], among: list[Process]) -> list[Process]:
    children = defaultdict(list)
    for process in among:
        children[process.parent].append(process)
    found = list({root.pid: root for root in roots}.values())
    seen = {process.pid for process in found}
    for process in found:
        found += [child for child in children.pop(process.pid, []) if child.pid not in seen]
    return found


def marked(execution: str, session: int | None = None) -> list[Process]:
    """What lives of an execution, as far as marks, sessions and parents tell. A search, not a proof."""
    everyone = [process for process in table() if not process.zombie and process.pid != os.getpid()]
    bearers = [process for process in everyone if execution in _marks(process.pid)]
    # An execution begins in a new session, so all of a bearer's session is its own, marked or not.
    sessions = ({process.session for process in bearers} - {os.getsid(0), 0}) | {session}
    return with_descendants(bearers + [each for each in everyone if each.session in sessions], everyone)


def end(find: Callable[[], list[Process] | None], grace: float = GRACE_SECONDS) -> list[int] | None:
    """Sends SIGTERM, and after `grace` SIGKILL, until `find` says None. Returns who survived, or None."""
    kill_at, asked, pause, killing_since = now() + grace, False, 0.002, None
    while (living := find()) is not None:
        if not asked:
            _signal(living, signal.SIGTERM)
            _signal(living, signal.SIGCONT)
            asked = True
        elif now() >= kill_at:
            if killing_since is None:
                killing_since, pause = time.monotonic(), 0.002
            elif time.monotonic() > killing_since + _KILL_SECONDS:
                return [process.pid for process in living]
            _signal(living, signal.SIGKILL)
        time.sleep(pause)
        pause = min(pause * 1.5, 0.04)
    return None


def _signal(living: list[Process], number: int) -> None:
    """By group where it can, which also reaches a child that is being forked just now."""
    own = os.getpgrp()
    for target in {process.pid if process.group in (own, 0, 1) else -process.group for process in living}:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)


def _marks(pid: int) -> list[str]:
    if not LINUX:
        import psutil

        with suppress(psutil.Error, OSError):
            return psutil.Process(pid).environ().get(MARK, "").split()
        return []
    with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
        for entry in os.fsdecode(file.read()).split("\0"):
            if entry.startswith(MARK + "="):
                return entry.partition("=")[2].split()
    return []


def _look_portably(pid: int) -> Process | None:
    import psutil

    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        zombie = process.status() == psutil.STATUS_ZOMBIE
        # To getpgid and getsid, 0 means the caller, and not the kernel's own process.
        if pid != 0:
            return Process(
                pid, process.ppid(), os.getpgid(pid), os.getsid(pid), process.create_time(), zombie
            )
    return None


def _prctl(option: int, value: int) -> None:
    import ctypes

    arguments = map(ctypes.c_ulong, (value, 0, 0, 0))
    if ctypes.CDLL(None, use_errno=True).prctl(option, *arguments) != 0:
        raise OSError(ctypes.get_errno(), f"prctl({option}) is not available")
