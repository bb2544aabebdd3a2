"""Collects garbage when the process has grown.

Python starts a collection by the number of objects, not by their size. A refusal's traceback and a page's
templates are reference cycles, and each may hold a task of many megabytes until then.
"""

import ctypes
import gc
import math
import mmap
import threading
import time
from collections.abc import Callable
from pathlib import Path

from taskward.domain.limits import MIB

_FROM_BYTES = 200 * MIB
_GROWTH_BYTES = 32 * MIB
# A collection stops every request, so collections get at most this share of the time.
_SHARE = 0.1
_CROWD_THREADS, _CLOSING_SECONDS = 8, 2


def resident_bytes() -> int:
    """It is 0 on a system that has no /proc."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def _give_back_free_memory() -> None:
    """glibc keeps what a thread has freed for that thread alone. Other C libraries lack the call."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


class Collector:
    def __init__(self, measure: Callable[[], int] = resident_bytes) -> None:
        self._measure = measure
        # The least that the process has taken since the last collection.
        self._least = 0
        self._rests_until = 0.0
        self._most_threads, self._trim_at = 0, math.inf

    def tick(self) -> None:
        self._trim_after_a_crowd()
        size = self._measure()
        self._least = min(self._least, size)
        if size > max(_FROM_BYTES, self._least + _GROWTH_BYTES) and time.monotonic() >= self._rests_until:
            began = time.thread_time()
            gc.collect()
            _give_back_free_memory()
            self._rests_until = time.monotonic() + (time.thread_time() - began) / _SHARE
            self._least = self._measure()

    def _trim_after_a_crowd(self) -> None:
        """Many workspaces that go to rest free their connections, and each ends its threads just before."""
        threads, now = threading.active_count(), time.monotonic()
        self._most_threads = max(self._most_threads, threads)
        if self._most_threads - threads >= _CROWD_THREADS:
            self._most_threads, self._trim_at = threads, now + _CLOSING_SECONDS
        elif now >= self._trim_at:
            self._trim_at = math.inf
            _give_back_free_memory()
