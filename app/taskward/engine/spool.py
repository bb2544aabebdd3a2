"""Bytes on their way from or to a client, which may be slow: in memory while there is room, else on disk."""

import io
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO, Self

from taskward.domain.refusals import Unavailable
from taskward.engine.memory import Memory

# About what a connection holds of a reply that its client does not read.
PART_BYTES = 64 * 1024


class Spool:
    """Written first, and then read. Only the event loop's thread may write or close it."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._file: IO[bytes] = io.BytesIO()
        self._buffered = 0
        self._on_disk = False
        self._dropped = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, data: bytes) -> None:
        self._check_kept()
        try:
            if self._on_disk or not self._memory.buffer(len(data)):
                self._write_to_disk(data)
                return
        except OSError as error:
            raise Unavailable(f"no room for a temporary file: {error.strerror}") from None
        if self._buffered:
            self._file.seek(0, io.SEEK_END)
            self._file.write(data)
        else:
            # This shares the bytes, where a write would copy them.
            self._file = io.BytesIO(data)
        self._buffered += len(data)

    def write_anyway(self, whole: bytes) -> None:
        """For a reply. It may tell of a write, so it must be sent even if the disk is full."""
        try:
            self.write(whole)
        except Unavailable:
            self.close()
            self._file = io.BytesIO(whole)

    def parts(self, size: int = PART_BYTES) -> Iterator[bytes]:
        """With a size of -1 there is one part."""
        self._check_kept()
        self._file.seek(0)
        while part := self._file.read(size):
            yield part
            self._check_kept()
            if self._on_disk:
                self._memory.use_disk(self._drop, 0)

    def keep(self) -> None:
        """Call it once the client is no longer waited for. Then any thread may read it."""
        self._check_kept()
        self._memory.leave_disk(self._drop)
        self._on_disk = False

    def close(self) -> None:
        self._memory.unbuffer(self._buffered)
        self._memory.leave_disk(self._drop)
        self._buffered, self._on_disk = 0, False
        self._file.close()

    def _write_to_disk(self, data: bytes) -> None:
        if not self._on_disk:
            so_far = b"".join(self.parts(-1))
            self.close()
            self._file, self._on_disk = TemporaryFile(buffering=0), True  # noqa: SIM115
            data = so_far + data
        self._memory.use_disk(self._drop, len(data))
        if self._file.write(data) < len(data):
            raise Unavailable("no room for a temporary file")

    def _drop(self) -> None:
        self._dropped = True
        self.close()

    def _check_kept(self) -> None:
        if self._dropped:
            raise Unavailable("too many slow clients have filled the temporary files")
