"""A claim that keeps its lease alive, and tells the code that works under it when to stop."""

import math
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Unpack

from taskward.client.calls import Caller
from taskward.client.encoding import Fields
from taskward.client.errors import Fenced, LeaseLost, NotFound, TaskwardError, Unauthorized
from taskward.client.plans import Awaiting, Blocking, Pause, Plan, now, route
from taskward.client.routes.work import Report, patch, renew
from taskward.wire import State, Task

if TYPE_CHECKING:
    from taskward.client.drivers import AsyncDriver, BlockingDriver

# Parts of a lease. What is left after giving up is the time that the body has to stop.
_RENEW_AFTER = 1 / 4
_GIVE_UP_AFTER = 5 / 6
_LONGEST_INTERVAL = 15.0  # However long the lease, a cancel is noticed this soon.
_GLANCE_SECONDS = 0.05
_FAREWELL_SECONDS = 5.0


class _Hold:
    def __init__(self, api: Caller, task: Task, lease_seconds: float, asked_at: float) -> None:
        self.task = task
        self.fence = task.fence
        self._api = api
        self._interval = min(lease_seconds * _RENEW_AFTER, _LONGEST_INTERVAL)
        self._safe_for = lease_seconds * _GIVE_UP_AFTER
        # The server began the lease at some time after the request left, so this errs on the safe side.
        self._renewed_at = asked_at
        self._lost: TaskwardError | None = None
        self._ended = False

    @property
    def lost(self) -> TaskwardError | None:
        """Why the claim no longer holds, unless the body itself ended it."""
        if self._ended:
            return None
        # Judged here, not by the heartbeat, which may hang or have slept with the machine.
        if self._lost is None and now() >= self._renewed_at + self._safe_for:
            self._lost = LeaseLost(
                f"The lease on task {self.task.id} could not be renewed in time. Stop work."
            )
        return self._lost

    @property
    def should_stop(self) -> bool:
        """True once the claim is lost or ended, and from then on. It makes no request."""
        return self._ended or self.lost is not None

    def check(self) -> None:
        """Raises what lost the claim, if anything did. It makes no request."""
        if lost := self.lost:
            raise lost

    @route
    def wait_for_stop(self, timeout: float | None = None) -> Plan[bool]:
        """Sleeps until `should_stop` or for `timeout` seconds, and returns `should_stop`."""
        end = math.inf if timeout is None else now() + timeout
        while not self.should_stop and (left := end - now()) > 0:
            yield Pause(min(left, _GLANCE_SECONDS))
        return self.should_stop

    @route
    def confirm(self, note: str | None = None) -> Plan[None]:
        """Asks the server whether the claim holds, and raises if not. Call it before a side effect."""
        self.check()
        yield from self._renew(note, self._renewed_at + self._safe_for - now())
        self.check()

    @route
    def note(self, message: str | None = None, **report: Unpack[Report]) -> Plan[Task]:
        """Reports progress, or adds artifacts."""
        return self._write(None, report, message=message)

    @route
    def complete(
        self, output: Any = None, *, message: str | None = None, **report: Unpack[Report]
    ) -> Plan[Task]:
        return self._write(State.COMPLETED, report, output=output, message=message)

    @route
    def fail(self, message: str | None = None, *, output: Any = None, **report: Unpack[Report]) -> Plan[Task]:
        return self._write(State.FAILED, report, message=message, output=output)

    @route
    def reject(self, message: str | None = None, **report: Unpack[Report]) -> Plan[Task]:
        return self._write(State.REJECTED, report, message=message)

    @route
    def ask(self, message: str, *, needs_human: bool | None = None, **report: Unpack[Report]) -> Plan[Task]:
        """Asks, and so ends this claim. A later claim returns the task with the answer."""
        return self._write(State.INPUT_REQUIRED, report, message=message, needs_human=needs_human)

    def _write(self, state: State | None, report: Fields, **more: object) -> Plan[Task]:
        self.task = yield from patch(self._api, self.task.id, state, report, fence=self.fence, **more)
        self._ended |= state is not None
        return self.task

    def _renew(self, note: str | None, within: float) -> Plan[None]:
        asked_at = now()
        try:
            yield from renew(self._api, self.task.id, self.fence, note, max(within, _GLANCE_SECONDS))
        except (Fenced, NotFound, Unauthorized) as refusal:
            self._lost = self._lost or refusal
            raise
        self._renewed_at = max(self._renewed_at, asked_at)

    def _begin(self) -> Plan[None]:
        """After a long poll the lease's age is unknown, so it is renewed before the body starts."""
        if now() >= self._renewed_at + self._interval:
            with suppress(TaskwardError):
                yield from self._renew(None, self._safe_for)

    def _keep(self) -> Plan[None]:
        while True:
            yield Pause(self._interval)
            if self.should_stop:
                return
            # A failure that passes is tried again; `lost` notices one that doesn't.
            with suppress(TaskwardError):
                yield from self._renew(None, self._renewed_at + self._safe_for - now())

    def _fail_with(self, error: Exception) -> Plan[None]:
        if self.should_stop:
            return
        message = f"{type(error).__name__}: {error}"[:4000].encode(errors="backslashreplace").decode()
        # The body's error matters more than this one, and the lease lapses anyway.
        with suppress(TaskwardError):
            brief = self._api.with_patience(_FAREWELL_SECONDS)
            change = {"fence": self.fence, "expected_state": State.WORKING, "message": message}
            self.task = yield from patch(brief, self.task.id, State.FAILED, change)
            self._ended = True


class Claim(_Hold, Blocking):
    """A task that `Client.claim` holds. A thread renews its lease."""

    @contextmanager
    def _held(self, driver: "BlockingDriver") -> Iterator[None]:
        self._driver = driver
        driver.run(self._begin())
        left = threading.Event()

        def keep() -> None:
            try:
                driver.run(self._keep(), left)
            except Exception:
                # Once the block is left, the plan is interrupted and the client may be closed.
                if not left.is_set():
                    raise

        threading.Thread(target=keep, name="taskward-heartbeat", daemon=True).start()
        try:
            yield
        except Exception as error:
            driver.run(self._fail_with(error))
            raise
        finally:
            left.set()


class AsyncClaim(_Hold, Awaiting):
    """A task that `AsyncClient.claim` holds. An asyncio task renews its lease, so don't block the loop."""

    @asynccontextmanager
    async def _held(self, driver: "AsyncDriver") -> AsyncIterator[None]:
        import asyncio  # Here, so that a command, which blocks, starts without it.

        self._driver = driver
        await driver.run(self._begin())
        keeper = asyncio.create_task(driver.run(self._keep()), name="taskward-heartbeat")
        try:
            yield
        except Exception as error:
            await driver.run(self._fail_with(error))
            raise
        finally:
            keeper.cancel()
            await asyncio.wait([keeper])
