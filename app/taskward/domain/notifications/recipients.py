"""What one receiver has been told, and when it is told more."""

import hashlib
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from typing import Final

import msgspec
from msgspec.structs import replace

from taskward.domain.outbox import OutboxTarget
from taskward.wire import Attention, AttentionReason

# A message waits until nothing new has come for this long, so that a burst is one message.
QUIET: Final = timedelta(seconds=2)
LONGEST_BURST: Final = timedelta(seconds=30)
# The least time between two messages to one receiver.
GAP: Final = timedelta(seconds=10)
# A URL that no server has had for this long is forgotten.
UNUSED: Final = timedelta(days=30)
_LONGEST_DELAY_SECONDS: Final = 300


class Recipient(OutboxTarget, frozen=True, kw_only=True):
    """The stored state of one URL. Its `id` is the URL's fingerprint."""

    # The event log has been searched for closed runs up to here.
    read_through: int
    # The key of each item that it has been sent. One that has left the list has the time when it did.
    told: dict[str, datetime | None] = {}
    used_at: datetime
    # Names the try that is under way. Its lease ends at `due_at`.
    lease: str | None = None
    sent_at: datetime | None = None
    failed_at: datetime | None = None
    cause: str | None = None

    @property
    def retry_delay(self) -> timedelta:
        """It is never given up, since its URL is still set."""
        return timedelta(seconds=min(2 ** min(self.failures, 10), _LONGEST_DELAY_SECONDS))

    def is_held(self, now: datetime) -> bool:
        """Whether a try is under way, or the last one failed a moment ago."""
        return bool(self.lease or self.failures) and self.due_at is not None and self.due_at > now


def key_of(item: Attention) -> str:
    """The same for as long as the item waits, whatever its kind."""
    if item.reason is AttentionReason.AGENT_FAILING:
        # It names each further failure in turn.
        item = replace(item, task_id=None, run_id=None)
    fields = {name: value for name, value in msgspec.to_builtins(item).items() if value is not None}
    return hashlib.blake2b(msgspec.json.encode(fields, order="sorted"), digest_size=8).hexdigest()


def still_told(
    told: dict[str, datetime | None], listed: Collection[str], now: datetime, patience: timedelta
) -> dict[str, datetime | None]:
    """Forgets the items that have been off the list for a while.

    Not at once, because replicas hear of an agent at different times, and so may briefly disagree.
    """
    marked = {key: None if key in listed else gone_at or now for key, gone_at in told.items()}
    return {key: at for key, at in marked.items() if at is None or abs(now - at) < patience}


def is_time_to_send(due_at: datetime, arisen: Iterable[datetime], now: datetime) -> bool:
    still_coming = any(abs(now - each) < QUIET for each in arisen)
    return due_at <= now and (not still_coming or now - due_at >= LONGEST_BURST)


def after_try(recipient: Recipient, now: datetime, *, delivered: bool, cause: str | None) -> Recipient:
    tried = replace(recipient, lease=None, cause=cause, failed_at=now if cause else None)
    if delivered:
        return replace(tried, failures=0, sent_at=now, due_at=now + GAP)
    return replace(tried, failures=recipient.failures + 1, due_at=now + recipient.retry_delay)
