"""Replays the intake. It is safe beside a live server, and never writes to a row that exists."""

from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from taskward.calls.group_commit import commit_together
from taskward.domain.messages import StoredMessage
from taskward.domain.names import REPAIR
from taskward.domain.refusals import Unavailable
from taskward.domain.tasks.task import Status, Task
from taskward.repository.identity import directory
from taskward.repository.messages import messages
from taskward.repository.operations import intake
from taskward.repository.runs import landings
from taskward.repository.tasks import artifact_blocks, chains, claimable_counts, handoffs, history, tasks
from taskward.services.messages import project as project_message
from taskward.services.tasks import blocks, changes
from taskward.storage.database import Database
from taskward.storage.transaction import Transaction
from taskward.wire import AUTHORITY, EventType, Kind, State

_BATCH = 500
# Each takes about ten round trips.
_ROWS_IN_A_COMMIT = 3


@dataclass
class Report:
    checked: int = 0
    projected: int = 0
    # The ids of tasks that came back as Unknown, and of entries that could not be read.
    unknown: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)


def repair(database: Database) -> Report:
    report, after = Report(), 0
    while True:
        with database.read() as tx:
            entries = intake.scan(tx, after, _BATCH)
        if not entries:
            _recount(database)
            return report
        after = entries[-1][0]
        report.checked += len(entries)
        missing = [(kind, sent_id) for _, kind, sent_id, has_row in entries if not has_row]
        for start in range(0, len(missing), _ROWS_IN_A_COMMIT):
            _replay_all(database, missing[start : start + _ROWS_IN_A_COMMIT], report)


def _recount(database: Database) -> None:
    with database.read() as tx:
        drifted = claimable_counts.drift(tx)
    if drifted:
        with database.write() as tx:
            claimable_counts.correct(tx)


def replay(tx: Transaction, task_id: str) -> Task | None:
    """Recreates a task's missing row. It checks again under the write lock that the row is missing."""
    if tasks.exists(tx, task_id) or (entry := intake.get(tx, Task, task_id)) is None:
        return None
    sent, projected_before = entry
    if not projected_before:
        intake.mark_projected(tx, sent.seq)
        changes.project(tx, sent, REPAIR, EventType.TASK_CREATED)
        blocks.refresh(tx, sent)
        return sent
    artifact_blocks.remove(tx, sent.seq)
    # It may have been claimed or even finished. Restoring it as Submitted could give it a second owner.
    last = history.last(tx, sent.seq)
    version, fence = (last.version, last.fence) if last else (sent.version, sent.status.fence)
    receipt = handoffs.of_task(tx, sent.id)
    status = Status(
        State.UNKNOWN,
        assignee=None,
        task_assignment_authority=AUTHORITY,
        last_modified_at=None,
        fence=fence,
        blocked_by=sent.status.blocked_by,
        has_dependents=True,
        handoff_id=receipt.id if receipt else None,
        replaced_by=chains.attempt_id(tx, sent.envelope.chain_id, sent.envelope.attempt + 1),
    )
    lost = Task(sent.seq, version + 1, sent.envelope, status)
    if (landed := landings.of_task(tx, sent.id)) is not None:
        # Its commit is on the branch, so it did complete, and a retry would do the work twice.
        known = {"assignee": landed.assignee, "last_modified_at": last.at if last else tx.now}
        lost = replace(lost, work=landed.work).marked(state=State.COMPLETED, reason="output_lost", **known)
    changes.project(tx, lost, REPAIR, EventType.TASK_STATE_CHANGED)
    blocks.refresh_dependents(tx, lost)
    return lost


def replay_message(tx: Transaction, message_id: str) -> StoredMessage | None:
    """Recreates a message's missing row.

    Nothing is lost: its read marks and retraction are stored elsewhere.
    """
    if messages.get(tx, message_id) or (entry := intake.get(tx, StoredMessage, message_id)) is None:
        return None
    stored, projected_before = entry
    for name in messages.readers(tx, stored):
        reader = directory.get_agent(tx, name)
        stored = stored.read_by(name, operator=reader is not None and reader.kind is Kind.OPERATOR)
    if projected_before:
        messages.insert(tx, stored)
    else:
        intake.mark_projected(tx, stored.seq)
        project_message(tx, stored, REPAIR)
    return stored


def _replay_all(database: Database, missing: list[tuple[str, str]], report: Report) -> None:
    jobs = [
        partial(replay, task_id=sent_id)
        if kind == intake.TASK
        else partial(replay_message, message_id=sent_id)
        for kind, sent_id in missing
    ]
    for (_, sent_id), (made, error) in zip(missing, commit_together(database, jobs), strict=True):
        if isinstance(error, Unavailable):
            raise error
        if error is not None:
            report.unreadable.append(sent_id)
        elif isinstance(made, Task) and made.state is State.UNKNOWN:
            report.unknown.append(sent_id)
        elif made is not None:
            report.projected += 1
