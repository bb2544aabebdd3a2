"""The workspace that the running code serves, for the log."""

import threading
from collections.abc import Callable
from contextvars import ContextVar

from taskward.wire.workspaces.names import DEFAULT

WORKSPACE = ContextVar("workspace", default=DEFAULT)


def start_thread(name: str, workspace: str, work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        WORKSPACE.set(workspace)
        work()

    (thread := threading.Thread(target=run, name=name, daemon=True)).start()
    return thread
