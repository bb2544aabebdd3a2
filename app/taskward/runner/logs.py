"""Reads a bounded part of a command's output."""

import codecs
import os
import re
from pathlib import Path

_END_BYTES = 2000


def read(log: Path, room: int, whole: str | None = None) -> str:
    """The log as text. One of more than `room` bytes keeps its start and its end, around a mark."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= room:
            return file.read(room).decode(errors="replace")
        start = codecs.getincrementaldecoder("utf-8")("replace").decode(file.read(room // 2))
    left_out = size - room // 2 * 2
    mark = (
        f"[... cut: {left_out:,} of {size:,} bytes are left out. The whole is in {whole or shown(log)} ...]"
    )
    return f"{start}\n{mark}\n{tail(log, room // 2)}"


def tail(log: Path, room: int) -> str:
    try:
        with log.open("rb") as file:
            skipped = file.seek(max(0, os.fstat(file.fileno()).st_size - room))
            end = file.read(room)
    except FileNotFoundError:
        return ""
    # A cut may fall inside a character.
    return (re.sub(rb"\A[\x80-\xbf]{1,3}", b"", end) if skipped else end).decode(errors="replace")


def ends(stdout: Path, stderr: Path) -> str:
    """The ends of both streams, for a failure's message."""
    streams = {"standard error": tail(stderr, _END_BYTES), "standard output": tail(stdout, _END_BYTES)}
    return "".join(f"\n\nEnd of {name}:\n{text.rstrip()}" for name, text in streams.items() if text.strip())


def shown(text: object) -> str:
    """A path or an argument that isn't UTF-8 would make a request invalid."""
    return str(text).encode(errors="backslashreplace").decode()
