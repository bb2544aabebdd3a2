"""A TCP proxy on loopback that makes a database seem far away.

It is a process of its own, so the work of whoever started it adds nothing to the delay. As on a real network,
a receiver that stops reading soon blocks the sender.
"""

import asyncio
import selectors
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from typing import Self, cast

_LOOPBACK = "127.0.0.1"
# As much as Linux's TCP keeps in flight. With a round trip of 20 ms that allows 400 MB a second.
_WINDOW_BYTES = 4 * 2**20


class DelayingProxy:
    """A context manager. Connections to its `port` lead to `target_port`, at first with no delay."""

    def __init__(self, target_port: int) -> None:
        self._target_port = target_port

    def __enter__(self) -> Self:
        command = [sys.executable, "-I", "-S", __file__, str(self._target_port)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        self.port = int(self._process.stdout.readline())
        return self

    def __exit__(self, *_: object) -> None:
        with self._process:
            self._process.kill()

    def url_for(self, url: str) -> str:
        """The URL of the same database, through this proxy."""
        return url.replace(f":{self._target_port}/", f":{self.port}/")

    def set_round_trip(self, seconds: float) -> None:
        """Applies at once, to open connections too. Each direction gets half."""
        self._ask(str(seconds))

    def round_trips(self) -> int:
        """How many times so far the target has begun to answer, over all connections."""
        return self._ask("")

    def _ask(self, line: str) -> int:
        self._process.stdin.write(line + "\n")
        return int(self._process.stdout.readline())


@dataclass
class _Network:
    one_way_seconds: float = 0
    round_trips: int = 0


class _End(asyncio.Protocol):
    """One socket of a pair. What it receives leaves by the other, later and in order."""

    def __init__(self, network: _Network, other: "_End | None" = None) -> None:
        self._network = network
        self._loop = asyncio.get_running_loop()
        self._in_flight: deque[tuple[float, bytes]] = deque()
        self._bytes_in_flight = 0
        self._is_full = self._spoke_last = False
        self._is_target = other is not None
        self._other = other

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        if self._other:
            self._other._other = self
            self._other.transport.resume_reading()
        else:
            self.transport.pause_reading()

    def data_received(self, data: bytes) -> None:
        self._network.round_trips += self._is_target and not self._spoke_last
        self._spoke_last, self._other._spoke_last = True, False
        self._send(data)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._other:
            self._send(b"")

    def pause_writing(self) -> None:
        self._is_full = True
        self._other._throttle()

    def resume_writing(self) -> None:
        self._is_full = False
        self._other._throttle()

    def _send(self, data: bytes) -> None:
        """No bytes stand for the end of the connection."""
        self._in_flight.append((self._loop.time() + self._network.one_way_seconds, data))
        self._bytes_in_flight += len(data)
        if len(self._in_flight) == 1:
            self._deliver()
        self._throttle()

    def _deliver(self) -> None:
        while self._in_flight and self._in_flight[0][0] <= self._loop.time():
            _, data = self._in_flight.popleft()
            self._bytes_in_flight -= len(data)
            if not data:
                self._other.transport.close()
            elif not self._other.transport.is_closing():
                self._other.transport.write(data)
        if self._in_flight:
            self._loop.call_at(self._in_flight[0][0], self._deliver)
        self._throttle()

    def _throttle(self) -> None:
        if self._other._is_full or self._bytes_in_flight >= _WINDOW_BYTES:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()


async def _serve(target_port: int) -> None:
    """Answers each line of standard input, and ends with it, so that it cannot outlive its parent."""
    loop, network = asyncio.get_running_loop(), _Network()
    joining: set[asyncio.Task[None]] = set()

    async def join(caller: _End) -> None:
        try:
            await loop.create_connection(lambda: _End(network, caller), _LOOPBACK, target_port)
        except OSError:
            caller.transport.abort()

    class Accepted(_End):
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            super().connection_made(transport)
            joining.add(task := asyncio.create_task(join(self)))
            task.add_done_callback(joining.discard)

    server = await loop.create_server(lambda: Accepted(network), _LOOPBACK, 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        if line.strip():
            network.one_way_seconds = float(line) / 2
        print(network.round_trips, flush=True)


if __name__ == "__main__":
    # `epoll` rounds each wait up to a whole millisecond, which would double a round trip of 2 ms.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selectors.SelectSelector())) as runner:
        runner.run(_serve(int(sys.argv[1])))
