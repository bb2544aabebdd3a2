"""The reply that downloads a file, for the REST API and the dashboard."""

import math
from collections.abc import AsyncGenerator

from fastapi import Response
from fastapi.responses import StreamingResponse

from taskward.domain.files import CHUNK_BYTES
from taskward.services import files
from taskward.web.context import RequestContext
from taskward.web.streaming import in_parts

# Whatever its type says, a browser must save a file and never run it as a page of this server.
_NEVER_RENDERED = {
    "x-content-type-options": "nosniff",
    "content-security-policy": "sandbox; default-src 'none'",
}


async def download(http: RequestContext, file_id: str) -> Response:
    file = await http.run(files.get_file, file_id)

    async def chunks() -> AsyncGenerator[bytes]:
        for number in range(math.ceil(file.size / CHUNK_BYTES)):
            yield await http.run(files.read_chunk, file.id, number)

    headers = {
        "content-type": file.media_type,
        "content-length": str(file.size),
        "content-disposition": f'attachment; filename="{file.id}"',
        "etag": f'"{file.sha256}"',
    }
    return StreamingResponse(in_parts(http.runtime.memory, chunks()), headers=headers | _NEVER_RENDERED)
