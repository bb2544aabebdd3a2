"""Moves tasks out of a database and into one, as JSON Lines."""

import hashlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from taskward.domain.content import parse_json
from taskward.domain.identity.caller import Caller
from taskward.domain.ids import new_id
from taskward.domain.limits import GROUP_BYTES
from taskward.domain.names import ADMIN, IMPORT
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.tasks import imports
from taskward.domain.tasks.handoffs import open_receipt
from taskward.domain.tasks.queues import warning_time
from taskward.domain.tasks.task import Dependency, Task
from taskward.domain.tasks.visibility import view
from taskward.repository.files import files
from taskward.repository.identity import directory
from taskward.repository.operations import intake
from taskward.repository.tasks import chains, handoffs, tasks
from taskward.services.tasks import blocks, changes, receipts
from taskward.storage.database import Database
from taskward.storage.transaction import Transaction
from taskward.wire import Intent, Kind, ReceiptState, State
from taskward.wire.text import json_lines

_BATCH_LINES = 200
# A transaction starts no more lines after this long.
_HOLD_SECONDS = 0.15
_MAX_FAULTS = 20
_REPLACEABLE = [state for state in State if not state.live and state is not State.COMPLETED]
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
        tx.lift_time_limits()
        for task in tasks.walk(tx):
            fields = msgspec.to_builtins(view(_READS_EVERYTHING, task))
            if task.state is State.INPUT_REQUIRED and task.status.leased:
                fields["leased"] = True
            if task.lease is not None:
                fields["leaseSeconds"] = float(task.lease.seconds)
            if task.status.plan_pending:
                fields["planPending"] = True
            if task.envelope.link is not None:
                fields["fenceFloor"] = task.envelope.link.fence_floor
            if task.status.handoff_id and (handoff := handoffs.of_task(tx, task.id)) and handoff.receipt.open:
                fields["handoffOpen"] = True
            if closed := chains.closed_to(tx, task.id, depends_on := task.envelope.depends_on):
                fields["closedDependencies"] = [
                    each.task_id for each in depends_on if each.chain_id in closed
                ]
            yield json_lines.encode(fields) + b"\n"


def check_lines(database: Database, lines: NumberedLines) -> int:
    """Counts a file's tasks, or raises `BadLines`. It comes first, so that a bad file imports nothing."""
    faults: list[str] = []
    bad = 0
    seen: dict[str, tuple[int, bytes]] = {}
    forks = _Forks(database)
    for number, raw in lines:
        try:
            line = imports.read_line(fields := parse_json(raw, database.limits.nesting))
            digest = hashlib.sha256(msgspec.json.encode(fields, order="sorted")).digest()
            first, first_digest = seen.setdefault(line.id, (number, digest))
            if first_digest != digest:
                raise invalid("id", f"names another task on line {first}; keep one, or change an id")
            forks.check(line)
        except Refusal as refusal:
            bad += 1
            if len(faults) < _MAX_FAULTS:
                faults.append(f"line {number}: {refusal.detail.replace('`request` ', 'It ')}")
    if bad:
        raise BadLines(faults, bad)
    return len(seen)


class _Forks:
    """Refuses a line that would fork a chain, in the file or against what the database holds."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._places: dict[tuple[str, int], str] = {}
        self._successors: dict[str, str | None] = {}

    def check(self, line: imports.Line) -> None:
        if line.replaced_by is not None and line.state not in _REPLACEABLE:
            raise invalid("replacedBy", "is set on a task that has not ended, or that completed; remove it")
        self._successors[line.id] = line.replaced_by
        if (link := line.link) is None:
            return
        with self._database.read() as tx:
            if tasks.exists(tx, line.id):
                return
            stored = tasks.get(tx, link.replaces)
            holder = chains.attempt_id(tx, link.chain_id, link.attempt)
        successor = stored.status.replaced_by if stored else self._successors.get(link.replaces, line.id)
        holder = holder or self._places.setdefault((link.chain_id, link.attempt), line.id)
        if successor != line.id or holder != line.id:
            raise invalid(
                "replacesTaskId", "names a task that this one does not replace here; leave the line out"
            )


def import_lines(database: Database, lines: NumberedLines, progress: Callable[[int], None]) -> Imported:
    """Imports checked lines in short transactions, so a live server goes on. It is safe to run again."""
    report = Imported()
    for batch in _batches(lines, database.limits.nesting):
        while batch:
            with database.write() as tx:
                count = _import_first(tx, batch, report)
            del batch[:count]
            progress(count)
    return report


def _import_first(tx: Transaction, batch: list[imports.Line], report: Imported) -> int:
    """Imports as many lines as it has time for, at least one, and counts them."""
    known = intake.known_tasks(tx, [line.id for line in batch])
    new = [line for line in batch if line.id not in known]
    blocks.preload_dependencies(tx, [task_id for line in new for task_id in line.depends_on])
    blocks.preload_dependents(tx, chain_ids := {line.link.chain_id if line.link else line.id for line in new})
    handoffs.preload_chains(tx, chain_ids)
    chains.preload_senders(tx, (line.link.chain_id for line in new if line.link))
    until = time.monotonic() + _HOLD_SECONDS
    for count, line in enumerate(batch):
        if count and time.monotonic() > until:
            return count
        if line.id in known:
            report.present += 1
            continue
        known.add(line.id)
        report.owner_unknown += _import(tx, line).owner_unknown
        report.added += 1
    return len(batch)


def _import(tx: Transaction, line: imports.Line) -> Task:
    sender = directory.get_agent(tx, line.originator)
    depends_on = [
        Dependency(
            task_id,
            other.envelope.chain_id if (other := tasks.get(tx, task_id)) else task_id,
            readable=task_id not in line.closed_dependencies,
        )
        for task_id in dict.fromkeys(line.depends_on)
    ]
    task = imports.imported(
        line,
        tx.next_event_id,
        tx.now,
        warn_at=warning_time(directory.all_queues(tx).get(line.queue), line.expires_at, tx.now),
        from_operator=sender is not None and sender.kind is Kind.OPERATOR,
        depends_on=tuple(depends_on),
    )
    waits_for = [block.id for block in line.blocked_by if block.kind == "handoff"]
    if waits_for and not handoffs.open_in_chain(tx, task.envelope.chain_id):
        _open_placeholder_receipt(tx, task, waits_for[0], line.replaces_task_id or task.id)
    if line.handoff_open:
        task = task.marked(handoff_id=_open_placeholder_receipt(tx, task, line.handoff_id, task.id))
    if task.state is State.SUBMITTED and (line.blocked_by or line.link):
        unmet = {block.id for block in line.blocked_by if block.kind == "task"}
        task = blocks.with_initial_blocks(tx, task, [each for each in depends_on if each.task_id in unmet])
    # An earlier line of the file may depend on this task.
    awaited = bool(chains.preload_waiting(tx, [task.envelope.chain_id]))
    task = replace(task.marked(has_dependents=awaited), seq=tx.next_event_id)
    changes.accept(tx, task, IMPORT)
    # Files are not imported. The citation lets the task's readers read a file once it is uploaded here.
    files.cite_in_task(tx, task.work.file_ids, task)
    blocks.refresh_dependents(tx, task)
    return task


def _open_placeholder_receipt(tx: Transaction, task: Task, wanted_id: str | None, task_id: str) -> str:
    """Opens a receipt in place of one that was not imported. Only an operator can attest that stop."""
    if (known := handoffs.of_task(tx, task_id)) is not None:
        return known.id
    receipt_id = wanted_id if wanted_id and handoffs.get(tx, wanted_id) is None else new_id(tx.now)
    opened = open_receipt(receipt_id, tx.next_event_id, task, Intent.CANCEL, tx.now)
    unproved = opened.changed(
        task_id=task_id,
        replacement_task_id=task.status.replaced_by if task_id == task.id else task.id,
        holder=None,
        state=ReceiptState.UNKNOWN,
        open=True,
        released_at=None,
    )
    receipts.store(tx, None, unproved, IMPORT)
    return receipt_id


def _batches(lines: NumberedLines, max_nesting: int) -> Iterator[list[imports.Line]]:
    batch, size = [], 0
    for _, raw in lines:
        batch.append(imports.read_line(parse_json(raw, max_nesting)))
        size += len(raw)
        if len(batch) == _BATCH_LINES or size > GROUP_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
