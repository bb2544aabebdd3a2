"""Counts the lines that a commit adds and removes, without parsing its patch."""

import math
import re
from typing import NamedTuple

from taskward import wire
from taskward.domain.files import CHUNK_BYTES
from taskward.domain.identity.caller import Caller
from taskward.domain.limits import MIB
from taskward.domain.refusals import Refusal
from taskward.services import files
from taskward.storage.transaction import Transaction

# Of the patches that one page load counts. The next load goes on with the stored ones that are left.
BYTES_COUNTED = 8 * MIB

_MOST_KEPT = 10_000
# Git never ends a hunk with a change if another follows, so no lines of a file can look like this.
_FILE_HEADER = re.compile(rb"\n--- .*\n\+\+\+ .*\n@@ ")


class LineCounts(NamedTuple):
    added: int
    removed: int
    has_binary: bool


# By the workspace and the id of a stored file, whose content never changes.
_KEPT: dict[tuple[str, str], LineCounts | None] = {}


class LineCounter:
    """Serves one page load."""

    def __init__(self, tx: Transaction, caller: Caller) -> None:
        self._tx, self._caller, self._room = tx, caller, BYTES_COUNTED

    def of(self, patch: wire.Artifact) -> LineCounts | None:
        if not patch.file:
            data = (patch.text or "").encode()
            return _counted(data) if self._take(len(data)) else None
        if (key := (self._tx.workspace, patch.file)) in _KEPT:
            return _KEPT.get(key)
        try:
            file = files.get_file(self._tx, self._caller, patch.file)
        except Refusal:
            return None
        if not self._take(file.size):
            return None
        chunks = range(math.ceil(file.size / CHUNK_BYTES))
        counts = _counted(b"".join(files.read_chunk(self._tx, self._caller, file.id, n) for n in chunks))
        if len(_KEPT) >= _MOST_KEPT:
            _KEPT.clear()
        _KEPT[key] = counts
        return counts

    def _take(self, size: int) -> bool:
        if fits := size <= self._room:
            self._room -= size
        return fits


def _counted(patch: bytes) -> LineCounts | None:
    if not patch.startswith(b"diff --git "):
        return None
    headers = len(_FILE_HEADER.findall(patch))
    has_binary = b"\nGIT binary patch\n" in patch or b"\nBinary files " in patch
    return LineCounts(patch.count(b"\n+") - headers, patch.count(b"\n-") - headers, has_binary)
