"""Keeps work on large JSON off the event loop. Its cost goes by the number of values, not of bytes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")

# Work on up to this many values takes some milliseconds at worst, and stays on the loop.
FEW = 1000
MANY = 30_000
# More threads would only take turns at the GIL. These two are apart so that seconds of work on one request
# don't hold up a tenth of a second on another.
_SOME_VALUES, _MANY_VALUES = ThreadPoolExecutor(1, "json"), ThreadPoolExecutor(1, "large-json")


def values_in(text: bytes) -> int:
    """At least as many as the JSON has. Punctuation inside its strings counts too."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


async def run(values: int, work: Callable[[*Arguments], R], *arguments: *Arguments) -> R:
    if values <= FEW:
        return work(*arguments)
    pool = _SOME_VALUES if values <= MANY else _MANY_VALUES
    return await asyncio.get_running_loop().run_in_executor(pool, work, *arguments)
