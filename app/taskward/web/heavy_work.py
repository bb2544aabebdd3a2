"""Keeps work on large JSON off the event loop. Its cost goes by the number of values, not of bytes."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, TypeVarTuple

from taskward.domain.refusals import Unavailable

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")

# Work on up to this many values takes some milliseconds at worst, and stays on the loop.
FEW = 1000
MANY = 30_000
# Each piece of work that waits holds its JSON in memory.
_MOST_WAITING = 2
# More threads would only take turns at the GIL. These two are apart so that seconds of work on one request
# don't hold up a tenth of a second on another.
_SOME_VALUES, _MANY_VALUES = ThreadPoolExecutor(1, "json"), ThreadPoolExecutor(1, "large-json")
_unfinished: set[asyncio.Future[Any]] = set()


def values_in(text: bytes) -> int:
    """At least as many as the JSON has. Punctuation inside its strings counts too."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def admit(values: int) -> None:
    """Refuses long work while too much is waiting. Call it only where nothing has been written yet."""
    if values > MANY and len(_unfinished) > _MOST_WAITING:
        raise Unavailable("too many large replies are waiting")


async def run(values: int, work: Callable[[*Arguments], R], *arguments: *Arguments) -> R:
    if values <= FEW:
        return work(*arguments)
    loop = asyncio.get_running_loop()
    if values <= MANY:
        return await loop.run_in_executor(_SOME_VALUES, work, *arguments)
    working = loop.run_in_executor(_MANY_VALUES, work, *arguments)
    _unfinished.add(working)
    working.add_done_callback(_unfinished.discard)
    return await working
