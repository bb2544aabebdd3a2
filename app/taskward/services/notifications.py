"""Finds what a receiver has yet to be told, and records each try.

`look` does the reading, without the write lock. `begin` stores what it found only if the receiver's row is
still the one that it read, so of several replicas only one sends.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta

import msgspec
from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain.attention import AttentionRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.names import SWEEPER
from taskward.domain.notifications import recipients as rules
from taskward.domain.notifications import wording
from taskward.domain.notifications.recipients import Recipient
from taskward.repository.messages import messages
from taskward.repository.outbox import recipients
from taskward.repository.outbox.recipients import RECIPIENTS
from taskward.repository.runs import runs
from taskward.repository.schedules import schedules
from taskward.repository.tasks import tasks
from taskward.repository.workspaces import workspaces
from taskward.services import attention
from taskward.services.outbox import LEASE
from taskward.services.runs import certificates
from taskward.storage.transaction import Transaction
from taskward.wire.workspaces.names import DEFAULT

_MOST_ITEMS = 100_000
_EVENTS_AT_ONCE = 50_000
# How far the stored place in the event log may fall behind, since moving it takes a write.
_EVENTS_BEHIND = 5_000
_IN_USE = timedelta(days=1)


@dataclass(frozen=True)
class News:
    """One message. It stands for all these items and closings, though it words only the first few."""

    title: str
    entries: list[wording.Entry]
    total: int
    keys: list[str]
    last_closing: int | None
    # The one that its links name. None while there is no other to take it for.
    workspace: str | None = None


@dataclass(frozen=True)
class Finding:
    before: Recipient
    after: Recipient
    # Events to add to the outbox.
    closings: list[int] = field(default_factory=list)
    # Set when it is time to send.
    news: News | None = None
    caught_up: bool = True


def register(tx: Transaction, ids: Collection[str]) -> None:
    """A new receiver hears of the items that wait now, but of no run that has closed already."""
    known = {each.id: each for each in recipients.every(tx)}
    unused = (each for each in known.values() if each.id not in ids and tx.now - each.used_at > rules.UNUSED)
    RECIPIENTS.remove(tx, *unused)
    for new in set(ids) - known.keys():
        head = tx.next_event_id - 1
        RECIPIENTS.insert(tx, Recipient(id=new, owner=SWEEPER, host=new, read_through=head, used_at=tx.now))


def look(tx: Transaction, recipient_id: str, *, hurry: bool = False) -> Finding | None:
    """None if it is not registered. In a `hurry`, news does not wait for more."""
    if (before := RECIPIENTS.get(tx, recipient_id)) is None:
        return None
    if before.is_held(tx.now):
        return Finding(before, before)
    through = min(tx.ledger.head, before.read_through + _EVENTS_AT_ONCE)
    closed = recipients.closings_between(tx, before.read_through, through)
    after = replace(before, lease=None)
    if closed or through - before.read_through >= _EVENTS_BEHIND or tx.now - before.used_at > _IN_USE:
        after = replace(after, read_through=through, used_at=tx.now)
    closing_ids = [event.id for event in closed]
    if through < tx.ledger.head:
        return Finding(before, replace(after, due_at=before.due_at or tx.now), closing_ids, caught_up=False)

    # One page, far longer than a caller may ask for, because each page works some kinds out afresh.
    everything = attention.page(tx, AttentionRequest.model_construct(limit=_MOST_ITEMS)).items
    listed = {rules.key_of(item): item for item in everything}
    # Just after a start or an outage, nobody counts as absent, though they still are.
    if tx.presence.judged_at(tx.now) == tx.now:
        after = replace(
            after, told=rules.still_told(before.told, listed, tx.now, tx.presence.absent_after / 2)
        )
    items = {key: item for key, item in listed.items() if key not in before.told}
    closings = [*recipients.unsent_closings(tx, recipient_id), *closed]
    if not (items or closings):
        in_the_gap = before.due_at is not None and before.due_at > tx.now
        return Finding(before, after if in_the_gap else replace(after, due_at=None, failures=0))
    due_at = before.due_at or tx.now + rules.QUIET
    arisen = [*(item.since for item in items.values()), *(event.at for event in closings)]
    is_time = hurry or rules.is_time_to_send(due_at, arisen, tx.now)
    news = _news(tx, items, closings) if is_time else None
    return Finding(before, replace(after, due_at=due_at), closing_ids, news)


def begin(tx: Transaction, found: Finding, lease: str) -> bool:
    """Stores a finding, and takes the lease if it has news. False if another replica was first."""
    if RECIPIENTS.get(tx, found.before.id) != found.before:
        return False
    after = replace(found.after, lease=lease, due_at=tx.now + LEASE) if found.news else found.after
    RECIPIENTS.swap(tx, found.before, after)
    for event_id in found.closings:
        RECIPIENTS.enqueue(tx, after, event_id)
    return True


def renew(tx: Transaction, recipient_id: str, lease: str) -> None:
    if (stored := RECIPIENTS.get(tx, recipient_id)) and stored.lease == lease:
        RECIPIENTS.swap(tx, stored, replace(stored, due_at=tx.now + LEASE))


def settle(
    tx: Transaction, recipient_id: str, lease: str, news: News, *, delivered: bool, cause: str | None
) -> None:
    """A message that arrived is recorded even if its lease has run out."""
    if (stored := RECIPIENTS.get(tx, recipient_id)) is None:
        return
    after = replace(stored, told=stored.told | dict.fromkeys(news.keys)) if delivered else stored
    if stored.lease in (lease, None):
        after = rules.after_try(after, tx.now, delivered=delivered, cause=cause)
    RECIPIENTS.swap(tx, stored, after)
    if delivered and news.last_closing:
        RECIPIENTS.acknowledge(tx, {recipient_id: news.last_closing})
    tx.effects.measure("notifications", "failed" if cause else "sent")


@reads(Action.MANAGE_NOTIFICATIONS)
def get_notifications(tx: Transaction, caller: Caller, services: dict[str, str]) -> wire.Notifications:
    """`services` has the name of each receiver's service, by its id and in the setting's order."""
    return wire.Notifications(_receivers(tx, services))


@writes(Action.MANAGE_NOTIFICATIONS)
def ask_to_send(tx: Transaction, caller: Caller) -> None:
    """Only checks the caller and its idempotency key, as for any write. Sending takes no transaction."""


@reads(Action.OVERSEE)
def failing(tx: Transaction, caller: Caller, services: dict[str, str]) -> list[wire.NotificationReceiver]:
    return [each for each in _receivers(tx, services) if each.cause]


def _receivers(tx: Transaction, services: dict[str, str]) -> list[wire.NotificationReceiver]:
    stored = ((RECIPIENTS.get(tx, key), service) for key, service in services.items())
    return [
        wire.NotificationReceiver(
            each.id, position, service, each.lease is not None, each.sent_at, each.failed_at, each.cause
        )
        for position, (each, service) in enumerate(stored, 1)
        if each
    ]


def _news(tx: Transaction, items: dict[str, wire.Attention], closings: Sequence[wire.Event]) -> News:
    """Runs come first, since the page that the rest is left to lists only what needs a person."""
    entries, outcome = [], None
    for event in closings[: wording.MOST_ENTRIES]:
        # A damaged record is left to the count, so that it holds back no other news.
        with suppress(msgspec.DecodeError):
            if run := runs.get(tx, str(event.run_id)):
                certificate = runs.get_certificate(tx, str(run.progress.certificate_id))
                summary = certificate.summary if certificate else None
                entries.append(wording.of_closed_run(run.view(), summary))
                outcome = run.progress.outcome
    for item in list(items.values())[: wording.MOST_ENTRIES - len(entries)]:
        with suppress(msgspec.DecodeError):
            entries.append(_entry(tx, item))
    title = wording.title(len(items), len(closings), outcome, tx.workspace)
    last = closings[-1].id if closings else None
    named = tx.workspace if tx.workspace != DEFAULT or workspaces.every(tx) else None
    return News(title, entries, len(items) + len(closings), list(items), last, named)


def _entry(tx: Transaction, item: wire.Attention) -> wording.Entry:
    task = tasks.get(tx, item.task_id) if item.task_id else None
    run = runs.get(tx, item.run_id) if item.run_id else None
    stored = messages.get(tx, item.message_id) if item.message_id else None
    schedule = schedules.get(tx, item.schedule) if item.schedule else None
    unchanged = run and item.kind is wire.AttentionKind.RUN and certificates.needed_no_change(tx, run)
    # Twenty large tasks must not be in memory at once.
    tx.empty_caches()
    if run and unchanged:
        return wording.of_unchanged_run(run.view())
    said = stored.message if stored else None
    return wording.of_item(
        item, task, run.view() if run else None, said, schedule.fault if schedule else None
    )
