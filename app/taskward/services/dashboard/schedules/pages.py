"""Schedules, each with how the work of its slots now stands."""

from collections.abc import Sequence
from dataclasses import dataclass

from taskward import wire
from taskward.calls.service import reads
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.repository.runs import runs
from taskward.repository.tasks import chains
from taskward.services.dashboard import teams
from taskward.services.identity import presence
from taskward.services.schedules import schedules
from taskward.storage.transaction import Transaction
from taskward.wire.text.schedules import team_of

SCHEDULES_A_PAGE = 30


@dataclass(frozen=True)
class Made:
    """By the id that a slot names. What retention has deleted is left out."""

    runs: dict[str, wire.Run]
    last_attempts: dict[str, chains.Last]


@dataclass(frozen=True)
class ScheduleList:
    page: wire.Page[wire.Schedule]
    # By the latest slot of each.
    made: Made


@dataclass(frozen=True)
class ScheduleView:
    schedule: wire.Schedule
    made: Made
    team: teams.TeamStatus | None


@reads(Action.OVERSEE)
def listing(tx: Transaction, caller: Caller, request: PageRequest) -> ScheduleList:
    page = schedules.list_schedules(tx, caller, request)
    return ScheduleList(page, _made(tx, [slot for each in page.items for slot in each.slots[:1]]))


@reads(Action.OVERSEE)
def view(tx: Transaction, caller: Caller, name: str) -> ScheduleView:
    schedule = schedules.get_schedule(tx, caller, name)
    return ScheduleView(schedule, _made(tx, schedule.slots), teams.status_of(tx, team_of(schedule)))


def _made(tx: Transaction, slots: Sequence[wire.Slot]) -> Made:
    run_ids = [slot.run_id for slot in slots if slot.run_id]
    runs.preload(tx, run_ids)
    found = presence.with_absences(tx, [run.view() for each in run_ids if (run := runs.get(tx, each))])
    last_attempts = chains.last_of(tx, [slot.task_id for slot in slots if slot.task_id])
    return Made({run.id: run for run in found}, last_attempts)
