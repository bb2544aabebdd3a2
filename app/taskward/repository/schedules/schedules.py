"""Schedules by name, and the record of the slots that have fired."""

from collections.abc import Collection, Sequence
from datetime import datetime

import sqlalchemy as sa

from taskward.domain.schedules.schedule import Schedule
from taskward.repository.schedules.tables import fired_slots, schedules
from taskward.storage.dialects import Row
from taskward.storage.documents import Documents
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros, moment


def _columns(schedule: Schedule) -> Row:
    last = schedule.last_fired
    return {
        "id": schedule.name,
        "due_at": micros(schedule.due_at),
        "holds_from": micros(schedule.holds_from),
        "need": schedule.need and schedule.need.value,
        "need_since": micros(schedule.need_since),
        "last_made": last and (last.task_id or last.run_id),
    }


_SCHEDULES = Documents(schedules, Schedule, _columns)
_ADD_SLOT = RowWrite(fired_slots)


def preload(tx: Transaction, names: Collection[str]) -> list[Schedule]:
    """Returns those that it found."""
    _SCHEDULES.preload(tx, names)
    return _SCHEDULES.already_read(tx, names)


def get(tx: Transaction, name: str) -> Schedule | None:
    return _SCHEDULES.get(tx, name)


def page(tx: Transaction, after: str | None, limit: int) -> tuple[Sequence[Schedule], bool]:
    return _SCHEDULES.page(tx, [schedules.c.id > (after or "")], schedules.c.id, limit)


def put(tx: Transaction, old: Schedule | None, new: Schedule) -> None:
    if old is None:
        _SCHEDULES.insert(tx, new)
    else:
        _SCHEDULES.swap(tx, old, new)


def delete(tx: Transaction, schedule: Schedule) -> None:
    _SCHEDULES.delete(tx, schedule)


def add_fired(tx: Transaction, name: str, scheduled_at: datetime, made_id: str) -> None:
    tx.stage(_ADD_SLOT, {"id": made_id, "schedule": name, "scheduled_at": micros(scheduled_at)})


def has_fired(tx: Transaction, schedule: Schedule, scheduled_at: datetime) -> bool:
    if schedule.fired_through is None or scheduled_at > schedule.fired_through:
        return False
    slot = sa.select(fired_slots.c.id).filter_by(schedule=schedule.name, scheduled_at=micros(scheduled_at))
    return bool(tx.query(slot))


def fired_through(tx: Transaction, name: str) -> datetime | None:
    """The latest slot that any schedule of this name has fired."""
    [(latest,)] = tx.query(sa.select(sa.func.max(fired_slots.c.scheduled_at)).filter_by(schedule=name))
    return None if latest is None else moment(latest)


def any_planned_ahead(tx: Transaction) -> bool:
    """Whether the clock has gone back too far for some schedule's next time."""
    return bool(tx.query(sa.select(schedules.c.id).where(schedules.c.holds_from > tx.now_micros).limit(1)))


def wake_those_planned_ahead(tx: Transaction) -> None:
    """The timer then plans them again, a batch at a time."""
    tx.execute(schedules.update().where(schedules.c.holds_from > tx.now_micros).values(due_at=tx.now_micros))
