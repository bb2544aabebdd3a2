"""Uploading and downloading files. Both are streamed, so a whole file is never in memory."""

import hashlib
from functools import partial

from fastapi import Response

from taskward import wire
from taskward.domain.files import CHUNK_BYTES, Upload, media_type_of
from taskward.domain.identity.authority import Action
from taskward.domain.limits import GROUP_BYTES
from taskward.engine.spool import Spool
from taskward.routers.table import Routes
from taskward.services import files
from taskward.web.downloads import download
from taskward.web.identity import Authenticated

route = Routes("Files")


@route("POST", "/v1/files", takes_bytes=True, reply=wire.File, status=201)
async def upload_file(http: Authenticated) -> Response:
    """Stores the body's bytes under their SHA-256. `Content-Type` is their media type."""
    media_type, digest = media_type_of(http.header(b"content-type")), hashlib.sha256()
    size = 0
    with Spool(http.runtime.memory) as spool:
        async for data in http.stream(http.runtime.database.limits.file_bytes, "TASKWARD_MAX_FILE_BYTES"):
            digest.update(data)
            spool.write(data)
            size += len(data)
            await http.runtime.memory.pace()
        spool.keep()
        upload = Upload(digest.hexdigest(), size, media_type, partial(spool.parts, CHUNK_BYTES))
        http.fingerprint_body_as([upload.sha256, media_type])
        call = http.bind(files.upload_file, upload)
        # The upload is in its spool, so it counts for only enough memory to close its commit group.
        call.size = min(call.size, GROUP_BYTES)
        return http.reply(await http.runtime.run(call), 201)


@route("GET", "/v1/files/{id:text}", reply="*/*", action=Action.READ_FILE)
async def download_file(http: Authenticated) -> Response:
    """Downloads a file, always as an attachment."""
    return await download(http, http.path("id"))
