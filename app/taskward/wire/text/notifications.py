"""Says that a receiver of notifications fails."""

from taskward.wire.notifications.receivers import NotificationReceiver


def failure(receiver: NotificationReceiver) -> str:
    name = f"URL {receiver.position} ({receiver.service}) of TASKWARD_NOTIFY"
    return f"The last notification to {name} failed: {receiver.cause}."
