"""Wraps the chunks of a streamed reply. Neither wrapper keeps a chunk that it has passed on."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from taskward.engine.memory import Memory
from taskward.engine.spool import PART_BYTES, Spool


async def in_parts(memory: Memory, chunks: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    """A large chunk waits for its reader in a spool. That saves memory only if `chunks` doesn't keep it."""
    async with aclosing(chunks):
        async for chunk in chunks:
            if len(chunk) <= PART_BYTES:
                yield chunk
                continue
            with Spool(memory) as spool:
                spool.write_anyway(chunk)
                del chunk
                for part in spool.parts():
                    yield part


async def with_pings(
    chunks: AsyncGenerator[bytes], ping: bytes, seconds: float, *, at_once: bool = False
) -> AsyncGenerator[bytes]:
    """Adds a ping whenever `chunks` has been quiet for so many seconds."""
    fetched: list[bytes] = []

    async def fetch() -> None:
        if (chunk := await anext(chunks, None)) is not None:
            fetched.append(chunk)

    if at_once:
        yield ping
    while True:
        fetching = asyncio.ensure_future(fetch())
        try:
            while not (await asyncio.wait([fetching], timeout=seconds))[0]:
                yield ping
            fetching.result()
            if not fetched:
                return
            yield fetched.pop()
        except BaseException:
            # While `chunks` runs in that task, only a cancellation can end it.
            if not fetching.cancel():
                await chunks.aclose()
            raise
