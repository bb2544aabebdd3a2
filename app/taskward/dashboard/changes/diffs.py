"""Reads the patches of some commits, makes their diff, and keeps the latest diffs in memory."""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from cachetools import LRUCache

from taskward.dashboard.changes.composing import compose
from taskward.dashboard.changes.patches import BadPatch, FileDiff, parse
from taskward.domain.files import CHUNK_BYTES
from taskward.domain.limits import MIB
from taskward.domain.refusals import Refusal
from taskward.engine.memory import Memory
from taskward.services import files
from taskward.services.dashboard.runs import changes
from taskward.services.dashboard.runs.changes import Commit, Step
from taskward.web.context import RequestContext
from taskward.wire import Artifact, Code

# Of all the patches that one diff is made from.
MOST_PATCH_BYTES = 32 * MIB
MOST_PATCH_LINES = 500_000
# A larger diff is kept too, but alone.
KEPT_BYTES = 64 * MIB

_BYTES_PER_LINE = 60
_BYTES_PER_FILE = 1000
# Room for what a page has drawn of the diff.
_BYTES_PER_DIFF = MIB


@dataclass(frozen=True)
class Gap:
    """Why there is no diff, as a sentence. The task is the one whose patch is at fault."""

    why: str
    task_id: str | None = None


@dataclass(frozen=True)
class Diff:
    files: list[FileDiff]
    gap: Gap | None = None
    size: int = _BYTES_PER_DIFF
    # The last page that was drawn of it, since each live update asks for the same again.
    drawn: dict[object, object] = field(default_factory=dict)


@dataclass
class _Kept:
    """Of one process. Its workspaces share the room, and each key begins with the workspace."""

    diffs: LRUCache[tuple[str, str, str], Diff] = field(
        default_factory=lambda: LRUCache(KEPT_BYTES, getsizeof=lambda diff: min(diff.size, KEPT_BYTES))
    )
    # Each workspace makes one at a time, which bounds the memory, and lets readers of a diff share the work.
    making: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))


_KEPT: WeakKeyDictionary[Memory, _Kept] = WeakKeyDictionary()


async def of(http: RequestContext, steps: Sequence[Step]) -> Diff:
    """The net diff of commits that follow one another. What has landed never changes."""
    if not steps:
        return Diff([])
    kept, workspace = _KEPT.setdefault(http.runtime.memory, _Kept()), http.runtime.workspace
    key = workspace, steps[0].task_id, steps[-1].task_id
    if key not in kept.diffs:
        async with kept.making[workspace]:
            if key not in kept.diffs:
                kept.diffs[key] = await _make(http, steps)
    return kept.diffs[key]


async def commits(http: RequestContext, steps: Sequence[Step]) -> AsyncIterator[Commit]:
    while steps:
        found = await http.run(changes.first_commits, steps)
        steps = steps[len(found) :]
        for commit in found:
            yield commit


async def patch_of(http: RequestContext, commit: Commit) -> AsyncIterator[bytes] | Gap:
    named, task_id = f"commit {commit.step.landing.commit[:10]}", commit.step.task_id
    if commit.title is None:
        return Gap(f"The patch of {named} has been deleted, along with its task.")
    if commit.patch is None or commit.patch.data is not None:
        return Gap(f"No patch came with {named}.", task_id)
    if commit.patch.media_type == "text/plain" and (commit.patch.text or "").startswith("The patch is too"):
        return Gap(f"The patch of {named} could not be stored, so its task has only a summary.", task_id)
    return await content(http, commit.patch) or Gap(f"The patch of {named} is no longer stored.", task_id)


async def content(http: RequestContext, artifact: Artifact) -> AsyncIterator[bytes] | None:
    """The bytes of its text or its file. None if the file is gone."""
    try:
        file = await http.run(files.get_file, artifact.file) if artifact.file else None
    except Refusal as refusal:
        if refusal.code is not Code.NOT_FOUND:
            raise
        return None

    async def chunks() -> AsyncIterator[bytes]:
        if file is None:
            yield (artifact.text or "").encode()
            return
        for number in range(math.ceil(file.size / CHUNK_BYTES)):
            yield await http.run(files.read_chunk, file.id, number)

    return chunks()


async def _make(http: RequestContext, steps: Sequence[Step]) -> Diff:
    patches, size, lines = [], 0, 0
    async for commit in commits(http, steps):
        if isinstance(chunks := await patch_of(http, commit), Gap):
            return Diff([], chunks)
        parts = []
        async for chunk in chunks:
            parts.append(chunk)
            size, lines = size + len(chunk), lines + chunk.count(b"\n")
            if size > MOST_PATCH_BYTES or lines > MOST_PATCH_LINES:
                most = f"{MOST_PATCH_BYTES // MIB} MiB or {MOST_PATCH_LINES:,} lines"
                return Diff([], Gap(f"It takes more than {most} of patches, which is too much to show."))
        patches.append((commit.step, parts))
    return await asyncio.to_thread(_combine, patches, size + lines * _BYTES_PER_LINE)


def _combine(patches: list[tuple[Step, list[bytes]]], size: int) -> Diff:
    parsed = []
    for step, parts in patches:
        try:
            parsed.append(parse(b"".join(parts)))
        except BadPatch:
            why = f"The patch of commit {step.landing.commit[:10]} is cut short, or is not one that git made."
            return Diff([], Gap(why, step.task_id))
        parts.clear()
    try:
        net = compose(parsed) if len(parsed) > 1 else parsed[0]
    except BadPatch:
        return Diff([], Gap("The commits' patches do not fit together."))
    return Diff(net, size=_BYTES_PER_DIFF + size + len(net) * _BYTES_PER_FILE)
