"""Identifiers that the server makes."""

import os
from datetime import datetime


def new_id(now: datetime) -> str:
    """A version 7 UUID: it starts with the time, which keeps an index's writes together."""
    head = f"{int(now.timestamp() * 1000):012x}"
    tail = os.urandom(10).hex()
    variant = "89ab"[int(tail[3], 16) & 3]
    return f"{head[:8]}-{head[8:]}-7{tail[:3]}-{variant}{tail[4:7]}-{tail[7:19]}"
