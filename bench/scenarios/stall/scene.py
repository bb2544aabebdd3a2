"""A server with a bystander, on which deeds are done and measured."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

from bench.contenders import scratch_folder
from bench.load import Plan
from bench.report import MEGABYTE
from bench.scenarios.stall.calls import Browser
from bench.scenarios.stall.heartbeats import Heartbeats, Lease, Seen
from harness.latency import DelayingProxy
from harness.postgres import Cluster
from harness.servers import Server, ok, task_path
from harness.teams import HOUR, working

PATIENCE_SECONDS = 90
_ROUND_TRIPS = 20


@dataclass(frozen=True)
class Setting:
    database: str
    milliseconds: int
    """Of a round trip to the database."""

    @property
    def allowance(self) -> float:
        return 1 + _ROUND_TRIPS * self.milliseconds / 1000

    def __str__(self) -> str:
        return f"postgresql at {self.milliseconds} ms" if self.database == "postgresql" else self.database


class Result(Seen):
    def __init__(self, deed: str, allowance: float) -> None:
        super().__init__()
        self.deed, self.allowance = deed, allowance
        self.failure: str | None = None

    @property
    def miss(self) -> str | None:
        if self.failure:
            return f"it, or what followed it, failed with {self.failure}"
        if self.refusals:
            return f"{len(self.refusals)} heartbeats were refused, the first with {self.refusals[0]}"
        if self.wait >= self.allowance:
            return f"a heartbeat waited {self.wait:.2f} s, and {self.allowance:g} s is allowed"
        return None


class Scene:
    def __init__(
        self,
        server: Server,
        setting: Setting,
        plan: Plan,
        proxy: DelayingProxy | None,
        heartbeats: Heartbeats,
    ) -> None:
        self.server, self.admin, self.sized = server, server.admin, plan.sized
        self.results: list[Result] = []
        self._setting, self._proxy, self._heartbeats = setting, proxy, heartbeats
        self._bystander = server.agent("bystander")
        held = working(server.admin, self._bystander)
        path = f"{task_path(held)}/heartbeat"
        self._lease = Lease(server.port, server.process.pid, self._bystander.token, path, held["fence"])

    @cached_property
    def browser(self) -> Browser:
        return Browser(self.server)

    @contextmanager
    def deed(self, name: str, *, excused_seconds: float = 0) -> Iterator[None]:
        """Measures the block. Only here is the database far away."""
        self.results.append(result := Result(name, self._setting.allowance + excused_seconds))
        began = time.perf_counter()
        with self._far_away(), self._heartbeats.renewing(self._lease, result):
            yield
        print(
            f"{self._setting}, {name}: {time.perf_counter() - began:.1f} s, "
            f"{result.peak_memory / MEGABYTE:.0f} MB; a heartbeat waited {result.wait:.2f} s, "
            f"in which the server computed for {result.worked:.2f} s",
            file=sys.stderr,
        )

    def advance(self, seconds: float) -> None:
        """Moves the clock in steps that the bystander's lease outlasts."""
        while seconds > 0:
            ok(self._bystander.post(self._lease.path, json={"fence": self._lease.fence}))
            self.server.advance(step := min(seconds, 0.9 * HOUR))
            seconds -= step

    def settle(self) -> None:
        """Lets receipts time out and retries come due, which would otherwise count against the next deed."""
        self.advance(60)
        waiting = "handoffs WHERE due_at IS NOT NULL", "tasks WHERE not_before IS NOT NULL"
        self.until(lambda: not any(self.server.sql(f"SELECT 1 FROM {rows} LIMIT 1") for rows in waiting))

    def until(self, condition: Callable[[], bool]) -> None:
        """Asks seldom, so as to add little to the server's work."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, f"the timers had not finished after {PATIENCE_SECONDS} s"
            time.sleep(0.1)

    @contextmanager
    def _far_away(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._proxy:
                self._proxy.set_round_trip(self._setting.milliseconds / 1000)
                stack.callback(self._proxy.set_round_trip, 0)
            yield


Story = Callable[[Scene], None]


class Stories:
    """Functions that each do some deeds, on one server with these settings."""

    def __init__(self, *, only_on: str | None = None, **settings: object) -> None:
        self.settings = settings
        self._only_on = only_on
        self._stories: list[Story] = []

    def add(self, story: Story) -> Story:
        self._stories.append(story)
        return story

    def on(self, database: str) -> list[Story]:
        return list(self._stories) if self._only_on in (None, database) else []


@contextmanager
def new_scene(
    setting: Setting,
    plan: Plan,
    cluster: Cluster | None,
    heartbeats: Heartbeats,
    settings: Mapping[str, object],
) -> Iterator[Scene]:
    with ExitStack() as stack:
        folder, url, proxy = stack.enter_context(scratch_folder()), None, None
        if setting.database == "postgresql":
            url, proxy = (
                stack.enter_context(cluster.database()),
                stack.enter_context(DelayingProxy(cluster.port)),
            )
        server = Server(folder, url, **settings)
        if proxy:
            # Checks and the clock's steps still go straight to the database.
            server.settings["database_url"] = proxy.url_for(url)
        yield Scene(stack.enter_context(server), setting, plan, proxy, heartbeats)
