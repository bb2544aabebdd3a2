"""The bystander: a process that sends heartbeats, so that the deeds' own work never delays one."""

import json
import math
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from multiprocessing.connection import Connection
from typing import Self

import psutil

_PAUSE_SECONDS = 0.01
_GIVE_UP_SECONDS = 30


@dataclass(frozen=True)
class Lease:
    """A task that is held, and the server that is told so."""

    port: int
    pid: int
    token: str
    path: str
    fence: int


@dataclass
class Seen:
    wait: float = 0
    """The longest, in seconds."""
    worked: float = 0
    """The server's processor time during that wait. On a busy machine it says more than the wait does."""
    refusals: list[str] = field(default_factory=list)
    peak_memory: int = 0


class Heartbeats:
    """A context manager."""

    def __enter__(self) -> Self:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_obey, args=(theirs,), daemon=True)
        self._process.start()
        theirs.close()
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    @contextmanager
    def renewing(self, lease: Lease, seen: Seen) -> Iterator[None]:
        """The first is sent as the block begins, and the last after it. Then `seen` is filled in."""
        self._pipe.send(lease)
        self._pipe.recv()
        try:
            yield
        finally:
            self._pipe.send(None)
            vars(seen).update(vars(self._pipe.recv()))


def _obey(pipe: Connection) -> None:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            lease, seen = pipe.recv(), Seen()
            server = HTTPConnection("127.0.0.1", lease.port, timeout=_GIVE_UP_SECONDS)
            with closing(server), _sampling_memory(lease.pid, seen):
                pipe.send("begun")
                _beat(server, lease, seen)
                while not pipe.poll(_PAUSE_SECONDS):
                    _beat(server, lease, seen)
                _beat(server, lease, seen)
            pipe.recv()
            pipe.send(seen)


def _beat(server: HTTPConnection, lease: Lease, seen: Seen) -> None:
    headers = {"Authorization": f"Bearer {lease.token}", "Content-Type": "application/json"}
    began, worked = time.perf_counter(), _processor_seconds(lease.pid)
    try:
        server.request("POST", lease.path, json.dumps({"fence": lease.fence}).encode(), headers)
        reply = server.getresponse()
        body = reply.read()
        if reply.status != 200:
            seen.refusals.append(f"{reply.status} {body[:200].decode(errors='replace')}")
    except (OSError, HTTPException) as error:
        server.close()
        seen.refusals.append(repr(error))
    if (wait := time.perf_counter() - began) > seen.wait:
        seen.wait, seen.worked = wait, _processor_seconds(lease.pid) - worked


def _processor_seconds(pid: int) -> float:
    with suppress(psutil.NoSuchProcess):
        return sum(psutil.Process(pid).cpu_times()[:2])
    return math.nan


@contextmanager
def _sampling_memory(pid: int, seen: Seen) -> Iterator[None]:
    ended = threading.Event()

    def sample() -> None:
        # If the server has died, the heartbeats say so.
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(pid)
            while True:
                seen.peak_memory = max(seen.peak_memory, process.memory_info().rss)
                if ended.wait(_PAUSE_SECONDS):
                    return

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield
    finally:
        ended.set()
        sampler.join()
