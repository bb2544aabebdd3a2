"""The proxy that the benchmark and the chaos run put before PostgreSQL."""

import socket
import time

import pytest

from harness.latency import DelayingProxy


@pytest.fixture
def link():
    """The proxy, and the two ends of one connection through it."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        DelayingProxy(listener.getsockname()[1]) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port), timeout=20) as caller,
        listener.accept()[0] as target,
    ):
        target.settimeout(20)
        yield proxy, caller, target


def test_an_open_connection_gets_the_delay_and_its_round_trips_are_counted(link):
    proxy, caller, target = link
    proxy.set_round_trip(0.05)
    began = time.monotonic()

    for _ in range(3):
        caller.sendall(b"?")
        target.sendall(target.recv(1))
        assert caller.recv(1) == b"?"

    assert time.monotonic() - began >= 0.15
    assert proxy.round_trips() == 3


def test_nothing_overtakes_when_the_delay_falls(link):
    proxy, caller, target = link
    proxy.set_round_trip(0.2)
    caller.sendall(b"first ")
    proxy.set_round_trip(0)
    caller.sendall(b"second")
    caller.close()

    with target.makefile("rb") as received:
        assert received.read() == b"first second"


def test_a_caller_that_stops_reading_blocks_the_target(link):
    _, _, target = link
    target.settimeout(1)

    # In pieces, since a time-out is for the whole of one call, which a busy machine would use up.
    with pytest.raises(TimeoutError):
        list(map(target.sendall, [bytes(2**16)] * 1024))
