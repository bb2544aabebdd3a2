"""A request body that is read from the disk piece by piece, and again for each retry."""

import hashlib
import io
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO

from taskward.client.errors import InvalidContent

Source = str | os.PathLike[str] | bytes | IO[bytes]

_CHUNK = 1 << 18


class Upload:
    """`sha256` is of the bytes that were sent last."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        self.sha256 = hashlib.sha256()

    def chunks(self) -> Iterator[bytes]:
        self._file.seek(0)
        self.sha256, left = hashlib.sha256(), self.size
        while left:
            if not (chunk := self._file.read(min(left, _CHUNK))):
                raise InvalidContent("The file shrank while it was being sent. Nothing was stored.")
            self.sha256.update(chunk)
            left -= len(chunk)
            yield chunk

    async def async_chunks(self) -> AsyncIterator[bytes]:
        for chunk in self.chunks():
            yield chunk


@contextmanager
def opened(source: Source) -> Iterator[Upload]:
    with ExitStack() as stack:
        if isinstance(source, bytes):
            yield Upload(io.BytesIO(source))
            return
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(open(source, "rb"))
            status = os.fstat(source.fileno())
            # The files of /proc claim to be empty.
            if stat.S_ISREG(status.st_mode) and status.st_size:
                yield Upload(source)
                return
        if isinstance(source, io.TextIOBase):
            raise InvalidContent('A file is bytes. Open the stream with "rb".')
        # A stream can be read only once, and a retry needs it again.
        copy = stack.enter_context(tempfile.SpooledTemporaryFile(_CHUNK))
        shutil.copyfileobj(source, copy)
        yield Upload(copy)
