"""Finds the whole of a text that a page shows, and reads parts of files."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from taskward import wire
from taskward.calls.service import reads
from taskward.domain.fields import CONTROL
from taskward.domain.files import CHUNK_BYTES
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal, not_found
from taskward.repository.boards import boards as board_store
from taskward.repository.runs import runs as run_store
from taskward.repository.tasks import history
from taskward.services import access, files, messages
from taskward.services.boards import boards
from taskward.services.identity import agents
from taskward.services.runs import certificates, runs
from taskward.services.schedules import schedules
from taskward.services.tasks import handoffs, tasks
from taskward.storage.transaction import Transaction
from taskward.wire import Code


@reads(Action.OVERSEE)
def value_at(tx: Transaction, caller: Caller, kind: str, record_id: str, path: Sequence[str]) -> Any:
    """`path` names fields and indexes in the record. For a turn or a history it starts with a number."""
    if kind in _RECORDS:
        value = _RECORDS[kind](tx, caller, record_id)
    elif kind in _NUMBERED and path and _is_index(path[0]):
        value, path = _NUMBERED[kind](tx, caller, record_id, int(path[0])), path[1:]
    else:
        raise _no_such_text()
    for step in path:
        if isinstance(value, Struct) and step in value.__struct_fields__:
            value = getattr(value, step)
        elif isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list | tuple) and _is_index(step) and int(step) < len(value):
            value = value[int(step)]
        else:
            raise _no_such_text()
    if value is None:
        raise _no_such_text()
    return value


@reads(Action.OVERSEE)
def read_bytes(tx: Transaction, caller: Caller, file_id: str, start: int, end: int) -> bytes:
    end = min(end, files.get_file(tx, caller, file_id).size)
    if start >= end:
        return b""
    numbers = range(start // CHUNK_BYTES, (end - 1) // CHUNK_BYTES + 1)
    data = b"".join(files.read_chunk(tx, caller, file_id, number) for number in numbers)
    return data[start % CHUNK_BYTES :][: end - start]


def turn_numbered(tx: Transaction, caller: Caller, run_id: str, number: int) -> wire.Turn:
    run = access.load_run(tx, caller, run_id)
    if not 1 <= number <= run.progress.turn_count:
        raise Refusal(Code.NOT_FOUND, f"This run has no turn {number}.")
    return run_store.turns_of(tx, run.id, number - 1, 1)[0].shown


def _history_entry(tx: Transaction, caller: Caller, task_id: str, index: int) -> wire.HistoryEntry:
    task, _ = access.load_to_read(tx, caller, task_id)
    found = dict(history.numbered(tx, task.seq, index + 1, 1))
    if index not in found:
        raise _no_such_text()
    return found[index]


def _post(tx: Transaction, caller: Caller, post_id: str) -> wire.Post:
    stored = None if CONTROL.search(post_id) else board_store.get_post(tx, post_id)
    if stored is None:
        raise not_found("post", post_id)
    boards.load_topic(tx, caller, stored.post.topic_id)
    return stored.post


def _is_index(step: str) -> bool:
    return step.isascii() and step.isdigit() and len(step) < 10


def _no_such_text() -> Refusal:
    return Refusal(
        Code.NOT_FOUND, "There is no such text. It may have been replaced since the page showed it."
    )


_RECORDS: dict[str, Callable[[Transaction, Caller, str], Any]] = {
    "task": tasks.get_task,
    "run": runs.get_run,
    "certificate": certificates.get_certificate,
    "message": messages.get_message,
    "receipt": handoffs.get_receipt,
    "post": _post,
    "topic": boards.get_topic,
    "agent": agents.get_agent,
    "schedule": schedules.get_schedule,
}
_NUMBERED: dict[str, Callable[[Transaction, Caller, str, int], Any]] = {
    "turn": turn_numbered,
    "history": _history_entry,
}
