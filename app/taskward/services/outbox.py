"""Gives a sender each target's oldest update. A target has one delivery at a time, which keeps the order."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from typing import Generic, TypeVar

import structlog
from msgspec.structs import replace

from taskward.domain.outbox import OutboxTarget
from taskward.repository.outbox.outbox import Targets
from taskward.storage.transaction import Transaction

log = structlog.get_logger()

T = TypeVar("T", bound=OutboxTarget)
Content = TypeVar("Content")

# No other replica takes a target for this long. A sender must give up well before.
LEASE = timedelta(seconds=20)
# The most deliveries that one process has open to one host.
PER_HOST = 8
_AT_ONCE = 20


class Fate(Enum):
    DELIVERED = auto()
    FAILED = auto()
    UNWANTED = auto()


@dataclass(frozen=True)
class Delivery(Generic[T, Content]):
    target: T
    event_id: int
    content: Content


@dataclass(frozen=True)
class Channel(Generic[T, Content]):
    """One kind of receiver. `sending` counts, by host, the deliveries that this process has open."""

    targets: Targets[T]
    # What to tell a target about an event. None removes the target, as one that may hear no more.
    content_of: Callable[[Transaction, T, int], Content | None]

    def seconds_until_due(self, tx: Transaction, sending: Counter[str]) -> float | None:
        for target in self.targets.soonest(tx, _busy(sending), 1):
            return ((target.due_at or tx.now) - tx.now).total_seconds()
        return None

    def take_due(self, tx: Transaction, sending: Counter[str]) -> list[Delivery[T, None]]:
        """Leases targets. What to tell each is left to `read`, which needs no write lock."""
        taken, sending = [], sending.copy()
        soonest = self.targets.soonest(tx, _busy(sending), _AT_ONCE)
        due = [target for target in soonest if target.due_at is not None and target.due_at <= tx.now]
        oldest = self.targets.oldest_unsent(tx, [target.id for target in due])
        for target in due:
            if (event_id := oldest[target.id]) is None:
                self.targets.swap(tx, target, replace(target, due_at=None))
            elif sending[target.host] < PER_HOST:
                sending[target.host] += 1
                self.targets.swap(tx, target, leased := replace(target, due_at=tx.now + LEASE))
                taken.append(Delivery(leased, event_id, None))
        return taken

    def read(self, tx: Transaction, taken: Delivery[T, None]) -> Delivery[T, Content] | None:
        """None if the target may hear no more."""
        content = self.content_of(tx, taken.target, taken.event_id)
        return None if content is None else Delivery(taken.target, taken.event_id, content)

    def settle(self, tx: Transaction, ended: Sequence[tuple[Delivery[T, None], Fate]]) -> None:
        self.targets.preload(tx, (taken.target.id for taken, _ in ended))
        # Otherwise its owner has changed or deleted it, or the lease ran out and another sender has it.
        own = [
            (taken, fate) for taken, fate in ended if self.targets.get(tx, taken.target.id) == taken.target
        ]
        delivered = {taken.target.id: taken.event_id for taken, fate in own if fate is Fate.DELIVERED}
        self.targets.acknowledge(tx, delivered)
        waiting, removed = self.targets.oldest_unsent(tx, delivered), []
        for target, fate in ((taken.target, fate) for taken, fate in own):
            if fate is Fate.DELIVERED:
                due_at = tx.now if waiting[target.id] else None
                self.targets.swap(tx, target, replace(target, failures=0, due_at=due_at))
            elif fate is Fate.UNWANTED:
                removed.append(target)
            elif target.retry_delay is None:
                log.warning("push_given_up", task=target.follows)
                removed.append(target)
            else:
                later = replace(target, failures=target.failures + 1, due_at=tx.now + target.retry_delay)
                self.targets.swap(tx, target, later)
        self.targets.remove(tx, *removed)


def _busy(sending: Counter[str]) -> list[str]:
    return [host for host, count in sending.items() if count >= PER_HOST]
