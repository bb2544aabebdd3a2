"""The receivers of notifications, which are one channel of the outbox. Their rows there are closed runs."""

from collections.abc import Sequence

import msgspec
import sqlalchemy as sa

from taskward.domain.events import RoutedEvent
from taskward.domain.notifications.recipients import Recipient
from taskward.repository.outbox.outbox import Targets
from taskward.repository.outbox.tables import outbox, push_targets
from taskward.storage.tables import events
from taskward.storage.transaction import Transaction
from taskward.wire import Event, EventType

_CHANNEL = "notify"
RECIPIENTS = Targets(_CHANNEL, Recipient)


def closings_between(tx: Transaction, after: int, through: int) -> list[Event]:
    kind = events.c.notice.contains(f'"{EventType.RUN_CLOSED}"')
    return _closings(tx, events.c.id > after, events.c.id <= through, kind) if through > after else []


def unsent_closings(tx: Transaction, recipient_id: str) -> list[Event]:
    """Without those that retention has deleted meanwhile."""
    return _closings(tx, events.c.id.in_(sa.select(outbox.c.event_id).filter_by(target_id=recipient_id)))


def every(tx: Transaction) -> Sequence[Recipient]:
    return RECIPIENTS.following(tx, "")


def due_in_outbox(tx: Transaction) -> tuple[sa.Column[int], sa.ColumnElement[bool]]:
    """When any channel next sends. A recipient that is overdue has no sender in this process."""
    due_at = push_targets.c.due_at
    return due_at, (push_targets.c.channel != _CHANNEL) | (due_at > tx.now_micros)


def _closings(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> list[Event]:
    rows = tx.query(sa.select(events.c.notice).where(*conditions).order_by(events.c.id))
    found = (msgspec.json.decode(text, type=RoutedEvent).event for (text,) in rows)
    return [event for event in found if event.type == EventType.RUN_CLOSED]
