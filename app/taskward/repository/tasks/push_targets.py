"""The webhooks of A2A clients, which are one channel of the outbox."""

from taskward.domain.tasks.conversations import Target
from taskward.repository.outbox.outbox import Targets
from taskward.repository.tasks import tasks
from taskward.storage.transaction import Transaction


def _pushed(tx: Transaction) -> list[str]:
    return [task.envelope.conversation_id for task in tasks.all_read(tx) if task.status.pushed]


PUSH_TARGETS = Targets("a2a", Target, likely=_pushed)
