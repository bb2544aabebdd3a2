"""The two threads that poll a store: one runs the timers, and one stores signs of life."""

import asyncio
import threading
from functools import partial

from taskward.engine import presence
from taskward.engine.timers import Schedule, TimerThread
from taskward.engine.workspaces.current import start_thread
from taskward.storage.database import Database

_LOOK_SECONDS = 0.02


class Chores:
    def __init__(self, database: Database, schedule: Schedule) -> None:
        self._database = database
        self.timers = TimerThread(database, schedule)
        self._threads: list[threading.Thread] = []
        self._stopping = threading.Event()

    def start(self) -> None:
        self._stopping, workspace = threading.Event(), self._database.dialect.workspace
        self._threads = [
            start_thread("timers", workspace, partial(self.timers.run, self._stopping)),
            start_thread(
                "presence", workspace, partial(presence.keep_stored, self._database, self._stopping)
            ),
        ]

    async def stop(self) -> None:
        """It waits for as long as a thread hangs on the database."""
        self._stopping.set()
        while any(thread.is_alive() for thread in self._threads):
            await asyncio.sleep(_LOOK_SECONDS)
