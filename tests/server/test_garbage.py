"""Large garbage in reference cycles is freed when the process grows."""

import gc
import math
import sys
import weakref

import pytest

from taskward.domain.limits import MIB
from taskward.server import garbage


def test_garbage_is_collected_only_when_a_large_process_has_grown(monkeypatch):
    monkeypatch.setattr(garbage, "_SHARE", math.inf)
    sizes = []
    collector = garbage.Collector(lambda: sizes[-1] * MIB)

    class Cycle:
        def __init__(self):
            self.itself = self

    def collects_at(size):
        sizes.append(size)
        cycle = weakref.ref(Cycle())
        collector.tick()
        return cycle() is None

    gc.disable()
    try:
        assert [size for size in (150, 300, 320, 340, 210, 250) if collects_at(size)] == [300, 340, 250]
    finally:
        gc.enable()


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_the_size_follows_what_the_process_takes():
    before, taken = garbage.resident_bytes(), b"x" * 64 * MIB
    assert garbage.resident_bytes() - before > len(taken) / 2
