"""Setting up, steering and reading schedules."""

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors, names
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import not_found
from taskward.domain.schedules import schedule as rules
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.domain.schedules.schedule import Schedule
from taskward.domain.tasks.task import TICK
from taskward.repository.schedules import schedules
from taskward.services import access
from taskward.services.runs import runs
from taskward.services.schedules import firing
from taskward.storage.transaction import Transaction
from taskward.wire import EventType


@writes(Action.MANAGE_SCHEDULES)
def put_schedule(
    tx: Transaction, caller: Caller, named: ScheduleName, request: ScheduleSettings
) -> wire.Schedule:
    if request.task is not None:
        access.check_recipient(tx, request.task.to, field="task.to")
    if request.run is not None:
        runs.checked_settings(tx, request.run)
    old = schedules.get(tx, named.name)
    new = rules.put(old, named.name, request, caller.name, tx.now)
    if old is None:
        new = replace(new, fired_through=schedules.fired_through(tx, new.name))
    return _store(tx, caller, old, new)


@writes(Action.MANAGE_SCHEDULES)
def delete_schedule(tx: Transaction, caller: Caller, name: str) -> None:
    schedules.delete(tx, schedule := _load(tx, name))
    firing.announce(tx, schedule, EventType.SCHEDULE_DELETED, caller.name)


@writes(Action.MANAGE_SCHEDULES)
def pause_schedule(tx: Transaction, caller: Caller, name: str) -> wire.Schedule:
    old = _load(tx, name)
    return _store(tx, caller, old, rules.with_pause(old, tx.now, paused=True))


@writes(Action.MANAGE_SCHEDULES)
def resume_schedule(tx: Transaction, caller: Caller, name: str) -> wire.Schedule:
    old = _load(tx, name)
    return _store(tx, caller, old, rules.with_pause(old, tx.now, paused=False))


@writes(Action.MANAGE_SCHEDULES)
def trigger_schedule(tx: Transaction, caller: Caller, name: str, request: TriggerRequest) -> wire.Slot:
    old, at = _load(tx, name), tx.now
    # The requests of one group share a time.
    while schedules.has_fired(tx, old, at):
        at += TICK
    new = firing.decide(tx, old, at, request.overlap or old.overlap, caller.name)
    schedules.put(tx, old, new)
    firing.announce_slot(tx, new, caller.name)
    return new.slots[0]


@reads(Action.READ_SCHEDULES)
def get_schedule(tx: Transaction, caller: Caller, name: str) -> wire.Schedule:
    return _load(tx, name).view()


@reads(Action.READ_SCHEDULES)
def list_schedules(tx: Transaction, caller: Caller, request: PageRequest) -> wire.Page[wire.Schedule]:
    found, more = schedules.page(tx, cursors.name(request.cursor), request.limit)
    return wire.Page([each.view() for each in found], cursors.of_name(found[-1].name) if more else None, more)


def _store(tx: Transaction, caller: Caller, old: Schedule | None, new: Schedule) -> wire.Schedule:
    if new is not old:
        schedules.put(tx, old, new)
        firing.announce(tx, new, EventType.SCHEDULE_CHANGED, caller.name)
    return new.view()


def _load(tx: Transaction, spelling: str) -> Schedule:
    try:
        schedule = schedules.get(tx, names.canonical(spelling))
    except ValueError:
        schedule = None
    if schedule is None:
        raise not_found("schedule", spelling)
    return schedule
