"""Files. A file can be read by its uploader, and by anyone who may read something that cites it."""

from collections.abc import Iterable

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain.fields import CONTROL
from taskward.domain.files import Upload, file_id
from taskward.domain.identity.authority import Action, coordinator_forbidden
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import invalid, not_found
from taskward.repository.files import files
from taskward.storage.transaction import Transaction


@writes(Action.UPLOAD_FILE)
def upload_file(tx: Transaction, caller: Caller, upload: Upload) -> wire.File:
    files.store(tx, upload, caller.name)
    return wire.File(upload.sha256, upload.sha256, upload.size, upload.media_type)


@reads(Action.READ_FILE)
def get_file(tx: Transaction, caller: Caller, reference: str) -> wire.File:
    return _load(tx, caller, reference)


@reads(Action.READ_FILE)
def read_chunk(tx: Transaction, caller: Caller, reference: str, number: int) -> bytes:
    """Reads one chunk, so that a slow download holds neither a connection nor the whole file."""
    data = files.chunk(tx, _load(tx, caller, reference).id, number)
    if data is None:
        raise not_found("file", reference)
    return data


def citable(tx: Transaction, caller: Caller, references: Iterable[str], field: str) -> list[str]:
    """The files' ids. Citing a file lets others read it, so the caller must be allowed to read it."""
    ids = list(dict.fromkeys(filter(None, map(file_id, references))))
    for each in files.unreadable(tx, caller, ids):
        raise invalid(field, f"cites `file:{each}`, which is no file that you may read; upload it first")
    return ids


def preload_for_tasks(tx: Transaction, cited: list[tuple[Caller, str, str]]) -> None:
    """Takes each caller with a task's id and a reference, and reads at once what citing it would read."""
    wanted: list[files.Citation] = []
    for caller, task_id, reference in cited:
        if (each := file_id(reference)) and not CONTROL.search(task_id):
            wanted += (each, files.Citer.UPLOADER, caller.name), (each, files.Citer.TASK, task_id)
    files.preload(tx, wanted)


def _load(tx: Transaction, caller: Caller, reference: str) -> wire.File:
    file = files.readable(tx, caller, wanted) if (wanted := file_id(reference)) else None
    if file is None and caller.turn:
        raise coordinator_forbidden("read a file that no task of its run cites")
    if file is None:
        raise not_found("file", reference)
    return file
