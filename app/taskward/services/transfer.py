"""Moves tasks out of a database and into one, as JSON Lines."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec

from taskward.domain import imports
from taskward.domain.content import parse_json
from taskward.domain.identity import Caller
from taskward.domain.limits import BATCH_BYTES
from taskward.domain.names import ADMIN, IMPORT
from taskward.domain.queues import warning_time
from taskward.domain.refusals import Refusal, quoted
from taskward.domain.visibility import view
from taskward.repository import directory, intake, tasks
from taskward.repository.database import Database
from taskward.services import changes
from taskward.wire import Kind, State

_BATCH_LINES = 200
_MAX_FAULTS = 20
_READS_EVERYTHING = Caller(ADMIN, Kind.OPERATOR)

# A line's number, and its text in UTF-8.
NumberedLines = Iterable[tuple[int, bytes]]


class BadLines(Exception):
    """Nothing was imported."""

    def __init__(self, faults: list[str], count: int) -> None:
        super().__init__(faults)
        self.faults, self.count = faults, count


@dataclass
class Imported:
    added: int = 0
    present: int = 0
    owner_unknown: int = 0


def export_lines(database: Database) -> Iterator[bytes]:
    """Every task of one snapshot, as the API shows it to an operator."""
    with database.read() as tx:
        database.dialect.lift_time_limits(tx.connection)
        for task in tasks.walk(tx):
            fields = msgspec.to_builtins(view(_READS_EVERYTHING, task))
            if task.state is State.INPUT_REQUIRED and task.status.leased:
                fields["leased"] = True
            if task.lease is not None:
                fields["leaseSeconds"] = float(task.lease.seconds)
            line = msgspec.json.encode(fields)
            # Python's `splitlines`, and some editors, would end a line at these.
            for character in "\x85\u2028\u2029":
                line = line.replace(character.encode(), b"\\u%04x" % ord(character))
            yield line + b"\n"


def check_lines(lines: NumberedLines, max_nesting: int) -> int:
    """Counts a file's tasks, or raises `BadLines`. It comes first, so that a bad file imports nothing."""
    faults: list[str] = []
    bad = 0
    seen: dict[str, tuple[int, bytes]] = {}
    for number, raw in lines:
        try:
            line = imports.read_line(fields := parse_json(raw, max_nesting))
            digest = hashlib.sha256(msgspec.json.encode(fields, order="sorted")).digest()
            first, first_digest = seen.setdefault(line.id, (number, digest))
            if first_digest == digest:
                continue
            fault = f"`id` {quoted(line.id)} names another task on line {first}; keep one, or change an id."
        except Refusal as refusal:
            fault = refusal.detail.replace("`request` ", "It ")
        bad += 1
        if len(faults) < _MAX_FAULTS:
            faults.append(f"line {number}: {fault}")
    if bad:
        raise BadLines(faults, bad)
    return len(seen)


def import_lines(database: Database, lines: NumberedLines, progress: Callable[[int], None]) -> Imported:
    """Imports checked lines in short transactions, so a live server goes on. It is safe to run again."""
    report = Imported()
    for batch in _batches(lines, database.limits.nesting):
        with database.write() as tx:
            known = intake.known_tasks(tx, [line.id for line in batch])
            for line in batch:
                if line.id in known:
                    report.present += 1
                    continue
                known.add(line.id)
                warn_at = warning_time(directory.all_queues(tx).get(line.queue), line.expires_at, tx.now)
                task = imports.imported(line, tx.next_event_id, tx.now, warn_at)
                changes.accept(tx, task, IMPORT)
                report.added += 1
                report.owner_unknown += task.owner_unknown
        progress(len(batch))
    return report


def _batches(lines: NumberedLines, max_nesting: int) -> Iterator[list[imports.Line]]:
    batch, size = [], 0
    for _, raw in lines:
        batch.append(imports.read_line(parse_json(raw, max_nesting)))
        size += len(raw)
        if len(batch) == _BATCH_LINES or size > BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
