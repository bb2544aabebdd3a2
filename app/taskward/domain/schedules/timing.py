"""When a schedule's slots come."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, islice, takewhile

from taskward.domain.schedules import cron
from taskward.wire.shapes import Shape

_MINUTE = timedelta(minutes=1)


class Cron(Shape, frozen=True, tag="cron"):
    line: str
    timezone: str

    def after(self, moment: datetime) -> Iterator[datetime]:
        return cron.times_after(self.line, self.timezone, moment)

    def latest(self, first: datetime, now: datetime, most: int) -> list[datetime]:
        """The last few times from the slot `first` until now, oldest first. Downtime hardly adds work.

        It bisects, because cronsim's backward search never returns on some nights of a clock change.
        """

        def since(moment: datetime) -> list[datetime]:
            return list(islice(takewhile(lambda time: time <= now, self.after(moment)), most))

        if len(later := since(first)) < most:
            return [first, *later]
        minutes = range((now - first) // _MINUTE + 2)
        back = bisect_left(minutes, most, key=lambda each: len(since(now - each * _MINUTE)))
        return since(now - back * _MINUTE)


class Interval(Shape, frozen=True, tag="interval"):
    seconds: int

    @property
    def _length(self) -> timedelta:
        return timedelta(seconds=self.seconds)

    def after(self, moment: datetime) -> Iterator[datetime]:
        return (moment + each * self._length for each in count(1))

    def latest(self, first: datetime, now: datetime, most: int) -> list[datetime]:
        return [first + each * self._length for each in range((now - first) // self._length + 1)[-most:]]


Timing = Cron | Interval
