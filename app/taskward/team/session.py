"""What lasts as long as an `up` does: its server, its client and its handling of signals."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from taskward.client import AsyncClient
from taskward.home import Home, own_workspace
from taskward.runner import file_locks
from taskward.runner.background import in_background
from taskward.runner.shutdown import Shutdown
from taskward.team import home_server, notifications
from taskward.team.display import Display
from taskward.variables import read_variable

_FIRST_CONTACT_SECONDS = 2
# After a signal: the time to stop the run, and to save its work.
_EXIT_SECONDS = 120


@asynccontextmanager
async def server(
    port: int | None, credentials: Callable[[], tuple[str, str]], display: Display
) -> AsyncIterator[Callable[[], Coroutine[Any, Any, AsyncClient]]]:
    """Yields at once, with a function that gives a client when the server answers.

    `credentials` gives the URL and the token, which a new home does not have until its server has started.
    """
    notifying: list[AsyncClient] = []
    async with AsyncExitStack() as closing:

        async def open_client() -> AsyncClient:
            home, is_own = Home.locate(), not read_variable("TASKWARD_URL")
            workspace = own_workspace()
            receivers = await notifications.wanted(workspace, display.say)
            if is_own:
                alone = not file_locks.is_shared(home_server.users_lock(home))
                closing.enter_context(file_locks.sharing(home_server.users_lock(home)))
                closing.enter_context(file_locks.sharing(home_server.workspace_lock(home)))
                if receivers:
                    await home_server.hand_over_urls(home, workspace, display.say, alone=alone)
                await home_server.ensure(home, port, display.say)
            url, token = credentials()
            client = AsyncClient(
                url, token, retry_seconds=float("inf"), first_contact_seconds=_FIRST_CONTACT_SECONDS
            )
            await closing.enter_async_context(client)
            if is_own:
                await closing.enter_async_context(
                    in_background(home_server.keep_alive(home, url, display.say))
                )
            display.connected(url, token)
            if receivers:
                await notifications.compare(client, receivers, display.say)
                notifying.append(client)
            return client

        log = logging.getLogger("taskward.client")
        log.setLevel(logging.INFO)
        log.addHandler(handler := _Outages(display))
        closing.callback(log.removeHandler, handler)
        async with in_background(open_client()) as opening:

            async def connect() -> AsyncClient:
                return await asyncio.shield(opening)

            yield connect
        for client in notifying:
            await notifications.send_last(client, display.say)


class _Outages(logging.Handler):
    def __init__(self, display: Display) -> None:
        super().__init__()
        self._display = display

    def emit(self, record: logging.LogRecord) -> None:
        self._display.say(record.getMessage())


@asynccontextmanager
async def signals() -> AsyncIterator[Shutdown]:
    """A signal asks for an orderly stop. A second Ctrl-C ends the block, and the children do the rest."""
    loop, shutdown = asyncio.get_running_loop(), Shutdown()

    def receive(number: int) -> None:
        if not deadline.expired() and (shutdown.signal is None or number == signal.SIGINT):
            deadline.reschedule(loop.time() + (_EXIT_SECONDS if shutdown.signal is None else 0))
        shutdown.signal = shutdown.signal or number
        shutdown.requested.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        numbers.append(signal.SIGHUP)
    try:
        async with asyncio.timeout(None) as deadline:
            for number in numbers:
                loop.add_signal_handler(number, receive, number)
            yield shutdown
    except TimeoutError:
        if not deadline.expired():
            raise
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)
