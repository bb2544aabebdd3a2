"""Replays the intake. It is safe beside a live server, and never writes to a row that exists."""

from dataclasses import dataclass, field
from functools import partial

from taskward.domain.names import REPAIR
from taskward.domain.refusals import Unavailable
from taskward.domain.tasks import Status, Task
from taskward.repository import chains, handoffs, history, intake, tasks
from taskward.repository.database import Database
from taskward.repository.transaction import Transaction
from taskward.services import blocks, changes
from taskward.services.batch import commit_together
from taskward.wire import AUTHORITY, EventType, State

_BATCH = 500
_ROWS_IN_A_COMMIT = 10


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
            entries = intake.scan_tasks(tx, after, _BATCH)
        if not entries:
            return report
        after = entries[-1][0]
        report.checked += len(entries)
        missing = [task_id for _, task_id, has_row in entries if not has_row]
        for start in range(0, len(missing), _ROWS_IN_A_COMMIT):
            _replay_all(database, missing[start : start + _ROWS_IN_A_COMMIT], report)


def replay(tx: Transaction, task_id: str) -> Task | None:
    """Makes a task's missing row. It looks again under the lock, where the answer can't change."""
    if tasks.exists(tx, task_id) or (entry := intake.get_task(tx, task_id)) is None:
        return None
    sent, projected_before = entry
    if not projected_before:
        intake.mark_projected(tx, sent.seq)
        changes.project(tx, sent, REPAIR, EventType.TASK_CREATED)
        blocks.refresh(tx, sent)
        return sent
    # Someone may have owned it, even finished it. As Submitted, it would get a second owner.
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
    changes.project(tx, lost, REPAIR, EventType.TASK_STATE_CHANGED)
    blocks.refresh_dependents(tx, lost)
    return lost


def _replay_all(database: Database, task_ids: list[str], report: Report) -> None:
    outcomes = commit_together(database, [partial(replay, task_id=task_id) for task_id in task_ids])
    for task_id, (task, error) in zip(task_ids, outcomes, strict=True):
        if isinstance(error, Unavailable):
            raise error
        if error is not None:
            report.unreadable.append(task_id)
        elif task is not None and task.state is State.UNKNOWN:
            report.unknown.append(task_id)
        elif task is not None:
            report.projected += 1
