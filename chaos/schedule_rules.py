"""The promise about schedules, as a function of a history."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise

from chaos.history import History, Task

# `catchUp: all` fires the last 100 missed slots, so the oldest that it keeps is this many intervals late.
_OLDEST_CAUGHT_UP = 99


def each_slot_once(history: History) -> Iterator[str]:
    """Each slot that a schedule has passed made one task, unless it was too old to be caught up."""
    made: dict[str | None, list[tuple[datetime, datetime]]] = defaultdict(list)
    for task in first_attempts(history):
        made[task.schedule].append((task.scheduled_at, task.sent_at))
    for table in history.timetables:
        slots, interval = sorted(made[table.name]), timedelta(seconds=table.seconds)
        times = [time for time, _ in slots]
        yield from (f"{table.name} fired twice for {one}" for one, other in pairwise(times) if one == other)
        for time in times:
            if time < table.first or (time - table.first) % interval:
                yield f"{table.name} fired for {time}, which is none of its times"
        for number in range((table.until - table.first) // interval):
            place = bisect_left(times, due := table.first + number * interval)
            if place < len(slots):
                time, sent_at = slots[place]
                if time == due or sent_at - time >= _OLDEST_CAUGHT_UP * interval:
                    continue
            yield f"{table.name} lost its slot at {due}"


def first_attempts(history: History) -> list[Task]:
    """The tasks that slots made."""
    return [task for task in history.final.tasks if task.schedule and task.attempt == 1]
