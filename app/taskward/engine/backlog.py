"""Chooses which of the waiting writes share the next commit."""

import asyncio
from collections import Counter
from dataclasses import dataclass
from typing import Any

from taskward.calls.group_commit import Job
from taskward.calls.service import Call
from taskward.domain.identity.authority import Action
from taskward.domain.limits import GROUP_BYTES

# A group holds the write lock against every other process, so it must stay short.
GROUP_ITEMS = 1000
_BYTES_AN_ITEM = GROUP_BYTES / GROUP_ITEMS
# By their weights, in items.
_SMALL, _LARGE = 10, 250


@dataclass(slots=True, eq=False)
class Entry:
    job: Job
    future: asyncio.Future[Any]
    size: int
    items: int
    since: float

    @property
    def weight(self) -> float:
        return max(self.items, self.size / _BYTES_AN_ITEM)

    @property
    def caller(self) -> str | None:
        return self.job.caller.name if isinstance(self.job, Call) else None

    @property
    def is_heartbeat(self) -> bool:
        return isinstance(self.job, Call) and self.job.service.action is Action.HEARTBEAT


class Backlog:
    """While all fit in one group and none is large, they go in the order in which they came.

    Otherwise every second group is for the oldest. The ones between are for small requests, so that a
    heartbeat never waits behind a pile of batches. A request can be small and yet slow, such as a note on a
    huge task. Whoever sent one waits with the large, heartbeats apart, until one of theirs has been quick.
    """

    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._crowded = self._small_went_last = False
        self._slow_callers: set[str | None] = set()

    def __bool__(self) -> bool:
        return bool(self._entries)

    def add(self, entry: Entry) -> None:
        self._entries.append(entry)

    def take(self) -> list[Entry]:
        slow = self._crowded or any(entry.weight > _LARGE for entry in self._entries)
        quick = self._entries
        if self._slow_callers:
            quick = [entry for entry in quick if entry.is_heartbeat or entry.caller not in self._slow_callers]
            slow = slow or len(quick) < len(self._entries)
        small = _small_ones(quick) if slow and not self._small_went_last else []
        self._small_went_last = bool(small)
        return self._remove(_fitting(small or self._entries, GROUP_ITEMS) or self._entries[:1])

    def top_up(self, group: list[Entry]) -> list[Entry]:
        """More for a group that has not begun, unless they would overtake others or make it slow."""
        room = min(_LARGE, GROUP_ITEMS - sum(entry.weight for entry in group))
        return [] if self._crowded or self._small_went_last else self._remove(_fitting(self._entries, room))

    def note(self, done: list[Entry], *, was_slow: bool) -> None:
        """A group ends with the request that used up its time, so the last is the one to blame."""
        if was_slow:
            self._slow_callers.add(done[-1].caller)
        elif self._slow_callers:
            self._slow_callers -= {entry.caller for entry in done if not entry.is_heartbeat}

    def put_back(self, entries: list[Entry]) -> None:
        """For those that their group had no time for."""
        if entries:
            self._entries = sorted(entries + self._entries, key=lambda entry: entry.since)
            self._crowded = True

    def _remove(self, group: list[Entry]) -> list[Entry]:
        gone = set(group)
        self._entries = [entry for entry in self._entries if entry not in gone]
        self._crowded = bool(self._entries)
        return group


def _fitting(entries: list[Entry], room: float) -> list[Entry]:
    for count, entry in enumerate(entries):
        room -= entry.weight
        if room < 0:
            return entries[:count]
    return entries[:]


def _small_ones(entries: list[Entry]) -> list[Entry]:
    """Heartbeats first, and then by how few requests their callers have waiting."""
    asked = Counter(entry.caller for entry in entries)
    small = (entry for entry in entries if entry.weight <= _SMALL)
    return sorted(small, key=lambda entry: (not entry.is_heartbeat, asked[entry.caller]))
