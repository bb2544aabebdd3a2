"""How much a caller may send."""

from dataclasses import dataclass

MIB = 1024 * 1024

# A page or a claim returns fewer than its `limit` once its tasks reach this size.
REPLY_BYTES = 16 * MIB
# Tasks up to this size are read ahead, many at a time.
LIGHT_BYTES = 16 * 1024
# A transaction takes no more requests, or lines of an import, once they reach this size.
GROUP_BYTES = 8 * MIB
# A process has connections and readers for this many workspaces at their busiest, beside `default`.
BUSY_WORKSPACES = 4


@dataclass(frozen=True)
class Limits:
    request_bytes: int = 4 * MIB
    nesting: int = 64
    result_bytes: int = 32 * MIB
    file_bytes: int = 25 * MIB
