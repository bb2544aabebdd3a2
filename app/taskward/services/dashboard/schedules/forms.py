"""Where a form must refuse what the API would quietly do."""

from taskward import wire
from taskward.calls.service import writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal, invalid
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.repository.schedules import schedules as schedule_store
from taskward.services.schedules import schedules
from taskward.storage.transaction import Transaction
from taskward.wire import Code, SlotOutcome


@writes(Action.MANAGE_SCHEDULES)
def add(tx: Transaction, caller: Caller, named: ScheduleName, request: ScheduleSettings) -> wire.Schedule:
    if schedule_store.get(tx, named.name) is not None:
        raise invalid("name", "is that of another schedule. Choose a new one, or delete that schedule first")
    return schedules.put_schedule(tx, caller, named, request)


@writes(Action.MANAGE_SCHEDULES)
def fire_now(tx: Transaction, caller: Caller, name: str, request: TriggerRequest) -> wire.Slot:
    slot = schedules.trigger_schedule(tx, caller, name, request)
    if slot.outcome is not SlotOutcome.FIRED:
        raise Refusal(Code.STATE_MISMATCH, f"It did not fire. {slot.reason}")
    return slot
