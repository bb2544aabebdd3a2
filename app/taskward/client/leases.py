"""What a claim and a lock share: a lease that is renewed beside the caller's code, and can be lost."""

import math
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING

from taskward.client.calls import Requester
from taskward.client.errors import LeaseLost, TaskwardError
from taskward.client.plans import Pause, Plan, now, route

if TYPE_CHECKING:
    from taskward.client.drivers import AsyncDriver, BlockingDriver

GLANCE_SECONDS = 0.05
FAREWELL_SECONDS = 5.0
# Parts of a lease. What is left after giving up is the time that the body has to stop.
_RENEW_AFTER = 1 / 4
_GIVE_UP_AFTER = 5 / 6
_LONGEST_INTERVAL = 15.0


class Leased:
    def __init__(self, api: Requester, subject: str, lease_seconds: float, asked_at: float) -> None:
        self._api = api
        self._subject = subject
        self._interval = min(lease_seconds * _RENEW_AFTER, _LONGEST_INTERVAL)
        self._safe_for = lease_seconds * _GIVE_UP_AFTER
        # The server began the lease at some time after the request left, so this errs on the safe side.
        self._renewed_at = asked_at
        self._lost: TaskwardError | None = None
        self._ended = False

    @property
    def lost(self) -> TaskwardError | None:
        """Why it no longer holds, unless the body itself ended it."""
        if self._ended:
            return None
        # Judged here, not by the heartbeat, which may hang or have slept with the machine.
        if self._lost is None and now() >= self._renewed_at + self._safe_for:
            self._lost = LeaseLost(f"The lease on {self._subject} could not be renewed in time. Stop work.")
        return self._lost

    @property
    def should_stop(self) -> bool:
        """True once it is lost or ended, and from then on. It makes no request."""
        return self._ended or self.lost is not None

    def check(self) -> None:
        """Raises what lost it, if anything did. It makes no request."""
        if lost := self.lost:
            raise lost

    @route
    def wait_for_stop(self, timeout: float | None = None) -> Plan[bool]:
        """Sleeps until `should_stop` or for `timeout` seconds, and returns `should_stop`."""
        end = math.inf if timeout is None else now() + timeout
        while not self.should_stop and (left := end - now()) > 0:
            yield Pause(min(left, GLANCE_SECONDS))
        return self.should_stop


@contextmanager
def in_thread(driver: "BlockingDriver", heartbeats: Plan[None]) -> Iterator[None]:
    left = threading.Event()

    def keep() -> None:
        try:
            driver.run(heartbeats, left)
        except Exception:
            # Once the block is left, the plan is interrupted and the client may be closed.
            if not left.is_set():
                raise

    threading.Thread(target=keep, name="taskward-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        left.set()


@asynccontextmanager
async def in_task(driver: "AsyncDriver", heartbeats: Plan[None]) -> AsyncIterator[None]:
    import asyncio  # Here, so that a command, which blocks, starts without it.

    keeper = asyncio.create_task(driver.run(heartbeats), name="taskward-heartbeat")
    try:
        yield
    finally:
        keeper.cancel()
        await asyncio.wait([keeper])
