"""Fires slots. What a slot makes, its row and the schedule's next time are stored in one transaction."""

from datetime import datetime
from functools import partial

from msgspec.structs import replace

from taskward.domain.events import new_event
from taskward.domain.identity.caller import Caller
from taskward.domain.names import SCHEDULER, AgentName
from taskward.domain.refusals import Refusal
from taskward.domain.runs.run import NewRun
from taskward.domain.schedules import schedule as rules
from taskward.domain.schedules.schedule import Schedule
from taskward.domain.tasks.requests import NewTask
from taskward.domain.tasks.task import FromSchedule
from taskward.repository import events
from taskward.repository.identity import directory
from taskward.repository.schedules import schedules
from taskward.services.runs import runs
from taskward.services.schedules import overlap
from taskward.services.tasks import tasks
from taskward.storage.transaction import Transaction
from taskward.wire import Code, EventType, Kind, Overlap, Slot, SlotOutcome


def preload(tx: Transaction, names: list[str]) -> None:
    found = schedules.preload(tx, names)
    overlap.preload(
        tx, [each.last_fired for each in found if each.last_fired and each.overlap is Overlap.SKIP]
    )


def fire_due(tx: Transaction, old: Schedule) -> None:
    """Decides one slot at most, so that a long backlog doesn't hold the write lock."""
    new, due = rules.take_due(old, tx.now)
    if new.backlog:
        new = _go_on_with_backlog(tx, new, due)
    elif due is not None:
        new = decide(tx, new, due, new.overlap)
    schedules.put(tx, old, new)
    if new.slots != old.slots:
        announce_slot(tx, new, SCHEDULER)
    elif new.next_at != old.next_at:
        announce(tx, new, EventType.SCHEDULE_CHANGED, SCHEDULER)


def decide(
    tx: Transaction, schedule: Schedule, at: datetime, policy: Overlap, triggered_by: str | None = None
) -> Schedule:
    """The schedule with this slot fired, skipped or failed. The caller stores it."""
    if schedules.has_fired(tx, schedule, at):
        # The clock has gone back, and come to this time again.
        return schedule
    slot = Slot(at, SlotOutcome.FIRED, tx.now, triggered_by=triggered_by)
    if policy is Overlap.SKIP and (reason := overlap.obstacle(tx, schedule.last_fired)):
        return rules.with_slot(schedule, replace(slot, outcome=SlotOutcome.SKIPPED, reason=reason))
    try:
        slot = tx.attempt(partial(_make, schedule=schedule, slot=slot))
    except Refusal as refusal:
        slot = replace(slot, outcome=SlotOutcome.FAILED, reason=refusal.detail)
    return rules.with_slot(schedule, slot)


def announce_slot(tx: Transaction, schedule: Schedule, actor: AgentName) -> None:
    fired = schedule.slots[0].outcome is SlotOutcome.FIRED
    announce(tx, schedule, EventType.SCHEDULE_FIRED if fired else EventType.SCHEDULE_SKIPPED, actor)


def announce(tx: Transaction, schedule: Schedule, kind: EventType, actor: AgentName) -> None:
    events.append(tx, new_event(tx.next_event_id, kind, actor, tx.now, (), schedule=schedule.name))


def _go_on_with_backlog(tx: Transaction, schedule: Schedule, due: datetime | None) -> Schedule:
    """With `skip`, each missed slot waits for the one before. To skip it would catch up only the first."""
    if schedule.overlap is Overlap.SKIP and overlap.obstacle(tx, schedule.last_fired):
        waiting = rules.with_backlog(schedule, schedule.backlog, tx.now + rules.BACKLOG_PAUSE)
        return waiting if due is None else decide(tx, waiting, due, Overlap.SKIP)
    first, *rest = *schedule.backlog, *filter(None, [due])
    return decide(tx, rules.with_backlog(schedule, rest, tx.now), first, schedule.overlap)


def _make(tx: Transaction, schedule: Schedule, slot: Slot) -> Slot:
    owner, origin = _owner(tx, schedule), FromSchedule(schedule.name, slot.scheduled_at)
    if schedule.task is not None:
        slot = replace(slot, task_id=tasks.send_task(tx, owner, NewTask.parse(schedule.task), origin).id)
    else:
        slot = replace(slot, run_id=runs.start_run(tx, owner, NewRun.parse(schedule.run), origin).id)
    schedules.add_fired(tx, schedule.name, slot.scheduled_at, str(slot.task_id or slot.run_id))
    return slot


def _owner(tx: Transaction, schedule: Schedule) -> Caller:
    """Whoever has been shut out must not go on starting work through a schedule."""
    agent = directory.get_agent(tx, schedule.updated_by)
    if agent is None or not agent.active or agent.kind is not Kind.OPERATOR:
        detail = f"It acts for `{schedule.updated_by}`, who is disabled or no longer an operator."
        raise Refusal(Code.FORBIDDEN, f"{detail} Set the schedule up again, to take it over.")
    return Caller(schedule.updated_by, agent.kind)
