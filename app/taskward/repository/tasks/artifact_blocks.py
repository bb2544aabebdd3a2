"""Keeps the bulk of a large result out of its task's row, so that a change does not write it all again.

Artifacts are only ever added. Once those in the row pass a megabyte, they move to a block that never changes.
"""

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from taskward.domain.limits import MIB
from taskward.domain.tasks.task import Task, Work
from taskward.repository.tasks.tables import artifact_blocks
from taskward.storage.row_cache import RowCache
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import json_text
from taskward.wire import Artifact

_BLOCK_BYTES = MIB
# Starts the stored work of a task that has blocks, so that reading any other needs no query.
_MARK = '{"hasBlocks":true,'
_INSERT = RowWrite(artifact_blocks)
_OF_TASK = artifact_blocks.c.task_seq == sa.bindparam("seq")
_BLOCKS = sa.select(artifact_blocks.c.artifacts).where(_OF_TASK).order_by(artifact_blocks.c.through.desc())
_THROUGH = sa.select(sa.func.coalesce(sa.func.max(artifact_blocks.c.through), 0)).where(_OF_TASK)
# By a task's `seq`, how many of its artifacts are in blocks.
_MOVED = RowCache[int, int](artifact_blocks)

_work = msgspec.json.Decoder(Work).decode


def read_work(tx: Transaction, seq: int, stored: str) -> Work:
    work = _work(stored)
    if not stored.startswith(_MARK):
        return work
    blocks = list(_MOVED.fetch(tx, _BLOCKS, {"seq": seq}))
    earlier: list[Artifact] = []
    # Each is dropped once it is decoded, so that the result is in memory only once.
    while blocks:
        (text,) = blocks.pop()
        tx.cached_bytes += len(text)
        earlier += _work(text).artifacts
    _MOVED.entries(tx)[seq] = len(earlier)
    return replace(work, artifacts=(*earlier, *work.artifacts))


def store_work(tx: Transaction, task: Task, whole: bytes) -> str:
    """Takes the task's work as JSON, and returns what its row keeps of it."""
    if len(whole) <= _BLOCK_BYTES or not (artifacts := task.work.artifacts):
        return whole.decode()
    if (moved := _MOVED.entries(tx).get(task.seq)) is None:
        [(moved,)] = _MOVED.fetch(tx, _THROUGH, {"seq": task.seq})
    if len(block := json_text(Work(artifacts=artifacts[moved:]))) > _BLOCK_BYTES:
        moved = len(artifacts)
        with tx.acting_as_server():
            _MOVED.put(
                tx, _INSERT, {"task_seq": task.seq, "through": moved, "artifacts": block}, task.seq, moved
            )
    if not moved:
        return whole.decode()
    rest = json_text(replace(task.work, artifacts=artifacts[moved:]))
    return _MARK + ('"artifacts":[]}' if rest == "{}" else rest[1:])


def remove(tx: Transaction, seq: int) -> None:
    tx.execute(artifact_blocks.delete().where(artifact_blocks.c.task_seq == seq))
