"""Files, in chunks, and the rows that say who may read each."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from itertools import islice

import sqlalchemy as sa

from taskward import wire
from taskward.domain.files import Upload
from taskward.domain.identity.caller import Caller
from taskward.domain.tasks.task import Task
from taskward.repository.boards.tables import board_members
from taskward.repository.files.tables import citations, file_chunks, files
from taskward.repository.runs import runs
from taskward.repository.tasks import chains
from taskward.repository.tasks.tables import tasks
from taskward.storage.dialects import among
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction


class Citer(StrEnum):
    UPLOADER = "uploader"
    TASK = "task"
    BOARD = "board"


# A file's id, and the kind and the subject of what cites it.
Citation = tuple[str, Citer, str]

_CHUNKS_AT_ONCE = 5
_CITE = RowWrite(citations)
_KEEP = RowWrite(
    files,
    [files.c.id],
    lambda row: files.update().where(files.c.id == row["id"]).values(uncited_since=sa.null()),
)
_STANDINGS = sa.select(files.c.id, files.c.uncited_since).where(among(files.c.id))
_EXISTS = RowCache[Citation, bool](citations)
# Whether nothing cites the file yet. None if it has no row.
_UNCITED = RowCache[str, bool | None](files)


def store(tx: Transaction, upload: Upload, uploader: str) -> None:
    """Stores the bytes once, however often they are uploaded. Each uploader keeps its own media type."""
    existing = files.update().where(files.c.id == upload.sha256)
    uncited = sa.case((files.c.uncited_since.is_not(None), sa.literal(tx.now_micros, sa.BigInteger)))
    if not tx.execute(existing.values(uncited_since=uncited)):
        row = {"id": upload.sha256, "length": upload.size, "media_type": upload.media_type}
        # An imported task may cite a file that has not been uploaded yet.
        cited = tx.query(sa.select(citations.c.kind).filter_by(file_id=upload.sha256).limit(1))
        tx.execute(files.insert().values(**row, uncited_since=None if cited else tx.now_micros))
        chunks = (
            {"file_id": upload.sha256, "number": n, "data": data} for n, data in enumerate(upload.chunks())
        )
        while few := list(islice(chunks, _CHUNKS_AT_ONCE)):
            tx.execute(file_chunks.insert().values(few))
    key = {"file_id": upload.sha256, "kind": Citer.UPLOADER.value, "subject": uploader}
    own = tx.dialect.insert(citations).values(**key, media_type=upload.media_type)
    tx.execute(own.on_conflict_do_update(index_elements=list(key), set_={"media_type": upload.media_type}))


def preload(tx: Transaction, wanted: Iterable[Citation]) -> None:
    """Finds which of these citations exist, and which of their files."""
    exists, uncited = _EXISTS.entries(tx), _UNCITED.entries(tx)
    asked = set(wanted)
    if unread := asked.difference(exists):
        file_ids, _, subjects = map(set, zip(*unread, strict=True))
        stored = sa.select(*citations.c["file_id", "kind", "subject"]).where(
            among(citations.c.file_id),
            citations.c.kind.in_([kind.value for kind in Citer]),
            citations.c.subject.in_(subjects),
        )
        found = set(map(tuple, _EXISTS.fetch_among(tx, stored, file_ids)))
        exists.update((each, each in found) for each in unread)
    if unknown := {file_id for file_id, _, _ in asked}.difference(uncited):
        rows = _UNCITED.fetch_among(tx, _STANDINGS, unknown)
        uncited.update(dict.fromkeys(unknown) | {file_id: since is not None for file_id, since in rows})


def cite_in_task(tx: Transaction, file_ids: Collection[str], task: Task) -> None:
    _cite(tx, file_ids, Citer.TASK, task.id, chain_id=task.envelope.chain_id, attempt=task.envelope.attempt)


def cite_on_board(tx: Transaction, file_ids: Collection[str], board: str) -> None:
    _cite(tx, file_ids, Citer.BOARD, board)


def unreadable(tx: Transaction, caller: Caller, file_ids: Collection[str]) -> list[str]:
    """Those that have no row, or that the caller may not read."""
    preload(tx, ((file_id, Citer.UPLOADER, caller.name) for file_id in file_ids))
    exists, uncited = _EXISTS.entries(tx), _UNCITED.entries(tx)
    stored = {file_id for file_id in file_ids if uncited[file_id] is not None}
    if not caller.reads_everything:
        own = {each for each in stored if exists[each, Citer.UPLOADER, caller.name] and not caller.turn}
        if others := stored - own:
            grant = sa.exists().where(citations.c.file_id == files.c.id, _grants_reading(tx, caller))
            granted = sa.select(files.c.id).where(files.c.id.in_(others), grant)
            stored = own | {file_id for (file_id,) in tx.query(granted)}
    return [file_id for file_id in file_ids if file_id not in stored]


def readable(tx: Transaction, caller: Caller, file_id: str) -> wire.File | None:
    own = (
        citations.c.file_id == file_id,
        citations.c.kind == Citer.UPLOADER.value,
        citations.c.subject == caller.name,
    )
    media_type = sa.func.coalesce(
        sa.select(citations.c.media_type).where(*own).scalar_subquery(), files.c.media_type
    )
    found = sa.select(files.c.length, media_type).where(files.c.id == file_id)
    if not caller.reads_everything:
        found = found.where(sa.exists().where(citations.c.file_id == file_id, _grants_reading(tx, caller)))
    return next((wire.File(file_id, file_id, size, media) for size, media in tx.query(found)), None)


def chunk(tx: Transaction, file_id: str, number: int) -> bytes | None:
    place = file_chunks.c.file_id == file_id, file_chunks.c.number == number
    return next((data for (data,) in tx.query(sa.select(file_chunks.c.data).where(*place))), None)


def _grants_reading(tx: Transaction, caller: Caller) -> sa.ColumnElement[bool]:
    """Whether the caller may read the task or board that cites the file, or uploaded it."""
    name, cited = caller.name, sa.exists().where(tasks.c.id == citations.c.subject)
    by_task = citations.c.kind == Citer.TASK.value
    if caller.turn:
        return sa.and_(by_task, cited.where(tasks.c.run_id == caller.turn.run_id))
    party = sa.or_(
        tasks.c.originator == name, tasks.c.assignee == name, *runs.in_a_run_of(tx, name, tasks.c.run_id)
    )
    member = sa.exists().where(board_members.c.board == citations.c.subject, board_members.c.agent == name)
    return sa.or_(
        sa.and_(citations.c.kind == Citer.UPLOADER.value, citations.c.subject == name),
        sa.and_(citations.c.kind == Citer.BOARD.value, member),
        sa.and_(
            by_task,
            sa.or_(cited.where(party), chains.granted(name, citations.c.chain_id, citations.c.attempt)),
        ),
    )


def _cite(tx: Transaction, file_ids: Collection[str], kind: Citer, subject: str, **details: object) -> None:
    preload(tx, ((file_id, kind, subject) for file_id in file_ids))
    for file_id in file_ids:
        if not _EXISTS.entries(tx)[key := (file_id, kind, subject)]:
            row = {"file_id": file_id, "kind": kind.value, "subject": subject, **details}
            _EXISTS.put(tx, _CITE, row, key, value=True)
        if _UNCITED.entries(tx)[file_id]:
            _UNCITED.put(tx, _KEEP, {"id": file_id}, file_id, value=False)
