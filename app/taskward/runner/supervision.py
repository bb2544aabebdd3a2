"""Runs one command under a keeper and a lease, and returns only when its whole tree has been dealt with."""

import asyncio
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from taskward.runner import processes
from taskward.runner.endings import Cause, Ending
from taskward.runner.leases import Lease
from taskward.runner.processes import MARK, Process
from taskward.runner.records import Record

_ROOT = str(Path(__file__).parents[2])
_KEEPER = "import sys; sys.path.append(sys.argv[1]); from taskward.runner.keeper import main; main()"

# Any other child of this process was adopted from a keeper that died, so a runner starts no other kind.
_keepers: set[int] = set()
_keepers_lock = threading.Lock()


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    stdout: Path
    stderr: Path
    stdin: Path | None = None
    folder: Path | None = None
    timeout: float | None = None


@dataclass(frozen=True)
class Attached:
    """A command that gets these descriptors as its standard streams, and keeps no log."""

    argv: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    streams: Sequence[int]
    timeout: float | None = None
    folder: Path | None = None


async def execute(command: Command | Attached, lease: Lease, record_at: Path | None = None) -> Ending:
    """With `record_at`, a later process can learn how it ended. If it is cancelled, the keeper stops it."""
    if lease.stop_reason is not None:
        return Ending(Cause.TOLD)
    execution = secrets.token_hex(12)
    try:
        processes.adopt_orphans()
        with Record.begun(record_at, execution) as record:
            keeper, born = _spawn(command, record)
    except (OSError, ValueError) as error:
        return Ending(Cause.NOT_STARTED, detail=str(error))
    said = await _converse(keeper, _orders(command, execution, record), lease)
    while keeper.poll() is None:
        await asyncio.sleep(0.001)
    _keepers.discard(keeper.pid)
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(said, type=Ending)
    ending = await asyncio.to_thread(_end_without_keeper, execution, keeper.pid, born)
    if record_at is not None:
        Record(record_at).close_with(ending)
    return ending


def _spawn(command: Command | Attached, record: int | None) -> tuple[subprocess.Popen[bytes], float]:
    # Only where it needs psutil does the keeper pay for the site packages.
    flags = ["-I", "-S"] if processes.LINUX else ["-I"]
    streams = command.streams if isinstance(command, Attached) else []
    with _keepers_lock:
        keeper = subprocess.Popen(
            [sys.executable, *flags, "-c", _KEEPER, _ROOT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=command.environment,
            pass_fds=streams if record is None else [record, *streams],
            start_new_session=True,
        )
        _keepers.add(keeper.pid)
    seen = processes.look(keeper.pid)
    return keeper, seen.started if seen else 0


def _orders(command: Command | Attached, execution: str, record: int | None) -> dict[str, object]:
    marks = [*command.environment.get(MARK, "").split(), execution]
    environment = {**command.environment, MARK: " ".join(marks)}
    if command.folder is not None:
        environment["PWD"] = str(command.folder)
    return {**vars(command), "id": execution, "record": record, "environment": environment}


async def _converse(keeper: subprocess.Popen[bytes], orders: dict[str, object], lease: Lease) -> bytes:
    """Passes on the orders and then each change of the lease, and returns the keeper's last words."""
    loop, heard = asyncio.get_running_loop(), asyncio.StreamReader()
    hearing, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(heard), keeper.stdout)
    telling, _ = await loop.connect_write_pipe(asyncio.Protocol, keeper.stdin)

    def tell(**more: object) -> None:
        if not telling.is_closing():
            line = json.dumps({**more, "stop_at": lease.stop_at, "dead_by": lease.dead_by}, default=str)
            telling.write((line + ("\n" if lease.stop_reason is None else "\nnull\n")).encode())
            # A keeper that someone has frozen would enforce nothing.
            keeper.send_signal(signal.SIGCONT)

    lease.listeners.add(tell)
    try:
        tell(**orders)
        return await heard.read()
    finally:
        lease.listeners.discard(tell)
        telling.close()
        hearing.close()


def _end_without_keeper(execution: str, keeper: int, born: float) -> Ending:
    if processes.LINUX:
        return Ending(Cause.KEEPER_LOST, survivors=processes.end(lambda: _adopted(born)))
    survivors = processes.end(lambda: processes.marked(execution, session=keeper) or None)
    return Ending(Cause.KEEPER_LOST, survivors=survivors, certain=False)


def _adopted(since: float) -> list[Process] | None:
    """A child stays in the table until it is reaped here, so a pass that finds none has missed none."""
    with _keepers_lock:
        keepers, everyone = set(_keepers), processes.table()
        children = [each for each in everyone if each.parent == os.getpid() and each.pid not in keepers]
        orphans = [child for child in children if child.started >= since]
        for orphan in orphans:
            with suppress(ChildProcessError):
                os.waitpid(orphan.pid, os.WNOHANG)
    return processes.with_descendants(orphans, everyone) or None
