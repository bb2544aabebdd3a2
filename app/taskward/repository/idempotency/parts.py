"""Cuts the bulk out of a reply, so that the many replies about one large task store it once."""

import hashlib
from collections.abc import Iterator

from taskward import wire
from taskward.storage.values import json_text

_SMALLEST = 2048
# Artifacts only grow, so blocks that are cut from their start recur in every later reply. Larger blocks
# replace smaller ones as they fill, which keeps a reply's list of them short.
_BLOCKS = (256 * _SMALLEST, 16 * _SMALLEST, _SMALLEST)


def split(text: str, reply: object) -> tuple[list[str], dict[str, str]]:
    """The reply's JSON as text and digests by turns, with text at both ends; and each digest's part."""
    if len(text) <= 2 * _SMALLEST or len(text) <= _SMALLEST * _count(reply):
        return [text], {}
    outline, parts, done = [], {}, 0
    for part in _parts_of(reply):
        start = done if text.startswith(part, done) else text.find(part, done)
        if start >= 0:
            digest = hashlib.sha256(part.encode()).hexdigest()[:32]
            outline += [text[done:start], digest]
            parts[digest], done = part, start + len(part)
    return [*outline, text[done:]], parts


def _count(reply: object) -> int:
    """How many tasks it holds. A batch of small ones is not worth a search."""
    if isinstance(reply, wire.Claims | wire.Results):
        return len(reply.tasks if isinstance(reply, wire.Claims) else reply.results)
    return 1


def _parts_of(reply: object) -> Iterator[str]:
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
            yield from _blocks(json_text(reply.artifacts)) if reply.artifacts else ()
            yield from _large(reply.blocked_by, reply.plan, reply.handoff_reason)


def _large(*values: object) -> list[str]:
    return [text for value in values if value and len(text := json_text(value)) >= _SMALLEST]


def _blocks(text: str) -> Iterator[str]:
    start = 0
    for size in _BLOCKS:
        while len(text) - start > size:
            yield text[start : start + size]
            start += size
