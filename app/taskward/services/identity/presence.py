"""Who is there to take a task or a turn."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from msgspec.structs import replace

from taskward import wire
from taskward.domain.attention import STALL
from taskward.domain.identity.presence import STANDING_BY, Attendance
from taskward.domain.runs.run import Run
from taskward.domain.spending.deferrals import wait_of
from taskward.repository import attention
from taskward.repository.identity import directory, sightings
from taskward.repository.runs import runs
from taskward.storage.transaction import Transaction
from taskward.wire import AttentionReason, CoordinatorStatus, RunState


def attendance(tx: Transaction) -> Attendance:
    return Attendance(*_window(tx), sightings.latest(tx), attention.busy_agents(tx))


def by_signs(tx: Transaction, signs: Collection[str]) -> Attendance:
    """Who is there by the usual signs and by these, such as runs' ids. It leaves out who is busy."""
    return Attendance(*_window(tx), sightings.latest(tx, signs))


def waits_among(tx: Transaction, names: Iterable[str]) -> list[wire.AccountWait]:
    """Of those agents whose account a provider refuses now."""
    waiting = directory.ever_waiting(tx)
    return [wait for name in names if (wait := wait_of(waiting.get(name), tx.now))] if waiting else []


def missing_coordinators(tx: Transaction, coordinators: Mapping[str, str]) -> dict[str, AttentionReason]:
    """Takes coordinators by their runs' ids. Gives the runs whose turn has waited too long, and why."""
    if not coordinators:
        return {}
    present, found = by_signs(tx, [*coordinators, STANDING_BY]), {}
    for run_id, name in coordinators.items():
        if run_id in runs.awaiting_repository(tx):
            run = runs.get(tx, run_id)
            if run and run.progress.state is RunState.ACTIVE and not _may_yet_be_taken(tx, run, present):
                found[run_id] = AttentionReason.NOT_TAKEN
            continue
        disabled = not directory.active_by_name(tx).get(name)
        if not disabled and waits_among(tx, [name]):
            continue
        if not disabled and present.leads(name, run_id, len(runs.teams_of(tx, name).coordinator_of_open)):
            continue
        run = runs.get(tx, run_id)
        if run and run.turn_is_due and not run.progress.open_turn_id and not present.is_recent(run.due_since):
            found[run_id] = (
                AttentionReason.COORDINATOR_DISABLED if disabled else AttentionReason.COORDINATOR_ABSENT
            )
    return found


def with_absences(tx: Transaction, shown: Sequence[wire.Run]) -> list[wire.Run]:
    """The runs, each with who waits for a provider, and with its coordinator's absence if there is one."""
    shown = [
        run
        if run.state is RunState.CLOSED
        else replace(run, waits=waits_among(tx, [run.coordinator, *run.members]))
        for run in shown
    ]
    missing = missing_coordinators(
        tx, {run.id: run.coordinator for run in shown if run.state is RunState.ACTIVE}
    )
    return [
        replace(
            run, coordinator_status=CoordinatorStatus.NEEDS_ATTENTION, attention_reason=missing[run.id].value
        )
        if run.id in missing
        else run
        for run in shown
    ]


def _may_yet_be_taken(tx: Transaction, run: Run, present: Attendance) -> bool:
    """An `up` takes a run only after it has tried the setup and the check, which may take many minutes."""
    created_at = run.charter.created_at
    is_being_tried = present.gave(run.charter.team_name or "", STANDING_BY) and tx.now - created_at < STALL
    return is_being_tried or present.is_recent(created_at)


def _window(tx: Transaction) -> tuple[datetime, datetime]:
    absent_after = tx.presence.absent_after
    return tx.presence.judged_at(tx.now) - absent_after, tx.now + absent_after
