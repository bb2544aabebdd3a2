"""Files, stored under their hash."""

from typing import Annotated, Final

from taskward.wire.shapes import Shape, doc

FILE_PREFIX: Final = "file:"


class File(Shape, frozen=True):
    """Bytes that never change. An artifact or a post cites them as `file:<id>`."""

    id: str
    sha256: str
    size: Annotated[int, doc("In bytes.")]
    media_type: str
