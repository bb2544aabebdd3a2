"""Reads text files as people save them, and writes files whole or not at all."""

import codecs
import io
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from taskward.cli.failures import Failure, Status

STANDARD_STREAM = Path("-")

# UTF-32's marks come first, because one of them starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")
# White space, a byte order mark where two files were joined, and the end-of-file mark of DOS.
PADDING = " \t\r\n\f\v\xa0\ufeff\x1a"


@contextmanager
def open_text(file: Path) -> Iterator[IO[str]]:
    """UTF-8, UTF-16 or UTF-32, with any line ending. Bytes that are not UTF-8 become lone surrogates."""
    if file == STANDARD_STREAM and sys.stdin is None:
        raise Failure("Standard input is closed. Name a file.", Status.USAGE)
    try:
        opened = nullcontext(sys.stdin.buffer) if file == STANDARD_STREAM else file.open("rb")
    except OSError as error:
        raise Failure(f"Cannot read {file}: {error.strerror}.", Status.USAGE) from None
    with opened as raw:
        assert isinstance(raw, io.BufferedReader)
        encoding = _encoding(raw.peek(4)[:4])
        try:
            yield io.TextIOWrapper(raw, encoding, "surrogateescape" if encoding == "utf-8-sig" else "strict")
        except UnicodeError:
            raise Failure(f"{file} starts as {encoding.upper()} but is not. Save it as UTF-8.") from None


def numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    """The lines that hold something, with the numbers that an editor shows."""
    with open_text(file) as text:
        for number, line in enumerate(text, 1):
            if _UNDECODED.search(line):
                raise Failure(f"{file}, line {number}, is not UTF-8. Save the file as UTF-8.")
            if line := line.strip(PADDING):
                yield number, line


@contextmanager
def replacing(file: Path) -> Iterator[Path]:
    """A draft that takes the file's place once it is whole and on the disk."""
    try:
        handle, name = tempfile.mkstemp(prefix=f".{file.name}.", dir=file.parent)
    except OSError as error:
        raise Failure(f"Cannot write {file}: {error.strerror}.", Status.USAGE) from None
    try:
        yield Path(name)
        os.fsync(handle)
        os.replace(name, file)
    finally:
        os.close(handle)
        Path(name).unlink(missing_ok=True)


def marked_encoding(start: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS if start.startswith(mark)), None)


def _encoding(start: bytes) -> str:
    if marked := marked_encoding(start):
        return marked
    # With no mark, UTF-16 shows in the zero byte of its first character.
    if len(start) > 1 and 0 in start[:2]:
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"
