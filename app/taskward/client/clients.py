"""The two clients: the same routes, with a blocking or an asyncio driver."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Self, Unpack

from taskward.client.calls import Requester
from taskward.client.claims import AsyncClaim, Claim
from taskward.client.endpoint import Address, locate_token
from taskward.client.locks import AsyncHeldLock, HeldLock
from taskward.client.plans import Awaiting, Blocking, now
from taskward.client.routes.agents import AgentRoutes
from taskward.client.routes.boards import BoardRoutes
from taskward.client.routes.events import EventRoutes
from taskward.client.routes.files import FileRoutes
from taskward.client.routes.handoffs import HandoffRoutes
from taskward.client.routes.locks import LockRoutes
from taskward.client.routes.messages import MessageRoutes
from taskward.client.routes.notifications import NotificationRoutes
from taskward.client.routes.queues import QueueRoutes
from taskward.client.routes.runs import RunRoutes
from taskward.client.routes.schedules import ScheduleRoutes
from taskward.client.routes.spending import SpendingRoutes
from taskward.client.routes.tasks import TaskRoutes
from taskward.client.routes.teams import TeamRoutes
from taskward.client.routes.transcripts import TranscriptRoutes
from taskward.client.routes.work import DEFAULT_LEASE_SECONDS, ClaimOptions, WorkRoutes
from taskward.client.routes.workspaces import WorkspaceRoutes
from taskward.wire.workspaces.names import workspace_of


class _Api(
    AgentRoutes,
    TaskRoutes,
    WorkRoutes,
    HandoffRoutes,
    RunRoutes,
    TeamRoutes,
    ScheduleRoutes,
    SpendingRoutes,
    TranscriptRoutes,
    EventRoutes,
    QueueRoutes,
    MessageRoutes,
    NotificationRoutes,
    FileRoutes,
    BoardRoutes,
    LockRoutes,
    WorkspaceRoutes,
    ABC,
):
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float = 30,
        retry_seconds: float = 30,
        first_contact_seconds: float | None = None,
    ) -> None:
        """Finds the server and the token, and makes no request yet.

        `timeout` bounds each try, on top of a long poll's wait. A call is retried for `retry_seconds` from
        its first failure, or for `first_contact_seconds` if this client has never reached the server.
        """
        address = Address.locate(url)
        first_contact = retry_seconds if first_contact_seconds is None else first_contact_seconds
        self._api = Requester(address, locate_token(address, token), timeout, retry_seconds, first_contact)
        self._connect(address)

    @abstractmethod
    def _connect(self, address: Address) -> None:
        """Makes the driver. Only this imports httpx, which would double the time of `taskward --help`."""

    @property
    def url(self) -> str:
        return self._api.address.url

    @property
    def token(self) -> str:
        return self._api.token

    @property
    def workspace(self) -> str:
        """The workspace that its token is for."""
        return workspace_of(self.token)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"


class Client(_Api, Blocking):
    """The blocking client. Threads may share one."""

    def _connect(self, address: Address) -> None:
        from taskward.client.drivers import BlockingDriver

        self._driver = BlockingDriver(address)

    @contextmanager
    def claim(self, **options: Unpack[ClaimOptions]) -> Iterator[Claim | None]:
        """Claims the next task, and renews its lease inside the block. None if there was none in `wait`."""
        lease, asked_at = options.setdefault("lease_seconds", DEFAULT_LEASE_SECONDS), now()
        if tasks := self.claim_tasks(limit=1, **options):
            claim = Claim(self._api, tasks[0], lease, asked_at)
            with claim._holding(self._driver):
                yield claim
        else:
            yield None

    @contextmanager
    def lock(
        self, name: str, *, lease_seconds: float = DEFAULT_LEASE_SECONDS, wait: float | None = 0
    ) -> Iterator[HeldLock]:
        """Holds a lock inside the block, or raises `LockHeld`. If it is lost, the block's end raises."""
        asked_at = now()
        granted = self.acquire_lock(name, lease_seconds=lease_seconds, wait=wait)
        held = HeldLock(self._api, granted, lease_seconds, asked_at)
        with held._holding(self._driver):
            yield held

    def close(self) -> None:
        self._driver.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Api, Awaiting):
    """The asyncio client. Await what `Client` returns, and use `async for` and `async with`."""

    def _connect(self, address: Address) -> None:
        from taskward.client.drivers import AsyncDriver

        self._driver = AsyncDriver(address)

    @asynccontextmanager
    async def claim(self, **options: Unpack[ClaimOptions]) -> AsyncIterator[AsyncClaim | None]:
        """Claims the next task, and renews its lease inside the block. None if there was none in `wait`."""
        lease, asked_at = options.setdefault("lease_seconds", DEFAULT_LEASE_SECONDS), now()
        if tasks := await self.claim_tasks(limit=1, **options):
            claim = AsyncClaim(self._api, tasks[0], lease, asked_at)
            async with claim._holding(self._driver):
                yield claim
        else:
            yield None

    @asynccontextmanager
    async def lock(
        self, name: str, *, lease_seconds: float = DEFAULT_LEASE_SECONDS, wait: float | None = 0
    ) -> AsyncIterator[AsyncHeldLock]:
        """Holds a lock inside the block, or raises `LockHeld`. If it is lost, the block's end raises."""
        asked_at = now()
        granted = await self.acquire_lock(name, lease_seconds=lease_seconds, wait=wait)
        held = AsyncHeldLock(self._api, granted, lease_seconds, asked_at)
        async with held._holding(self._driver):
            yield held

    async def aclose(self) -> None:
        await self._driver.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()
