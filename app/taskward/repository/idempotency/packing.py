"""Makes a stored reply smaller. Every release must be able to unpack what an earlier one packed."""

import base64
import zlib

from taskward.domain.limits import MIB

# Marks a compressed reply. No JSON text starts with this letter.
_COMPRESSED = "z"
_COMPRESSED_SIZES = range(4096, 2 * MIB)
# More than half of a small task's JSON is fields that hold nothing, and zlib takes longer to start than such
# a task takes to write. So each of these runs becomes a control character, which JSON text never holds.
# Stored replies depend on this list: add to its end, and change nothing.
_RUNS = (
    ',"queue":"default","priority":"normal","contextId":null,"expiresAt":null,"runId":null,"dependsOn":[]',
    ',"requiresPlan":false,"maxAttempts":1,"acceptLateRelease":false,"sentAt":',
    ',"taskAssignmentAuthority":"memory-core.v1","lastModifiedAt":',
    ',"awaitingPickup":false,"message":null,"data":null,"needsHuman":false,"reason":null,"output":',
    ',"attempt":1,"notBefore":null,"replacesTaskId":null,"replacedBy":null,"blockedBy":[],"handoffId":null',
    ',"removedFromScope":false,"plan":null,"approved":null,"handoffReason":null,"landing":null'
    ',"unchanged":false,"stops":0,"usage":',
    ',"schedule":null,"scheduledAt":null',
)
_SIGNS = tuple((run, chr(number)) for number, run in enumerate(_RUNS, 1))


def packed(text: str) -> str:
    if len(text) in _COMPRESSED_SIZES:
        return _COMPRESSED + base64.b64encode(zlib.compress(text.encode(), level=1)).decode()
    if len(text) < _COMPRESSED_SIZES.start:
        for run, sign in _SIGNS:
            text = text.replace(run, sign)
    return text


def unpacked(stored: str) -> str:
    if stored.startswith(_COMPRESSED):
        return zlib.decompress(base64.b64decode(stored[1:])).decode()
    for run, sign in _SIGNS:
        stored = stored.replace(sign, run)
    return stored
