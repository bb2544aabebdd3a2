"""Cuts the bulk out of a reply, so that the many replies about one large task store it once."""

import hashlib
from collections.abc import Iterator

from msgspec.json import encode

from taskward import wire

_SMALLEST = 2048
# Artifacts only grow, so blocks that are cut from their start recur in every later reply. Larger blocks
# replace smaller ones as they fill, which keeps a reply's list of them short.
_BLOCKS = (256 * _SMALLEST, 16 * _SMALLEST, _SMALLEST)


def split(text: bytes, reply: object) -> tuple[list[str], dict[str, memoryview]]:
    """The reply's JSON as text and digests by turns, with text at both ends; and each digest's part.

    It works on bytes, since one emoji makes Python keep each character of a string in four.
    """
    if len(text) <= 2 * _SMALLEST or len(text) <= _SMALLEST * _count(reply):
        return [text.decode()], {}
    outline, parts, done = [], {}, 0
    for part in _parts_of(reply):
        start = done if text.startswith(part, done) else text.find(part, done)
        if start >= 0:
            digest = hashlib.sha256(part).hexdigest()[:32]
            outline += [text[done:start].decode(), digest]
            done = start + len(part)
            parts[digest] = memoryview(text)[start:done]
    return [*outline, text[done:].decode()], parts


def _count(reply: object) -> int:
    """How many tasks it holds. A batch of small ones is not worth a search."""
    if isinstance(reply, wire.Claims | wire.Results):
        return len(reply.tasks if isinstance(reply, wire.Claims) else reply.results)
    return 1


def _parts_of(reply: object) -> Iterator[bytes]:
    """In the order in which they stand in the JSON."""
    match reply:
        case wire.Claims():
            for task in reply.tasks:
                yield from _parts_of(task)
        case wire.Results():
            for result in reply.results:
                yield from _parts_of(result.problem.task if result.problem else result.task)
        case wire.Task():
            yield from _large(reply.subject, reply.body, reply.input, reply.metadata, reply.depends_on)
            yield from _large(reply.message, reply.data, reply.output)
            yield from _blocks(encode(reply.artifacts)) if reply.artifacts else ()
            yield from _large(reply.blocked_by, reply.plan, reply.handoff_reason)


def _large(*values: object) -> list[bytes]:
    return [text for value in values if value and len(text := encode(value)) >= _SMALLEST]


def _blocks(text: bytes) -> Iterator[bytes]:
    start = 0
    for size in _BLOCKS:
        while len(text) - start > size:
            end = start + size
            # A part is stored as text, so it must not end inside a character.
            while text[end] & 0xC0 == 0x80:
                end += 1
            yield text[start:end]
            start = end
