"""Says whom a notification is from, and that a receiver fails."""

from taskward.wire.notifications.receivers import NotificationReceiver
from taskward.wire.workspaces.names import DEFAULT
from taskward.wire.workspaces.variables import named_for


def sender(workspace: str) -> str:
    return "Taskward" if workspace == DEFAULT else f"Taskward ({workspace})"


def failure(receiver: NotificationReceiver, workspace: str) -> str:
    name = f"URL {receiver.position} ({receiver.service}) of {named_for('TASKWARD_NOTIFY', workspace)}"
    return f"The last notification to {name} failed: {receiver.cause}."
