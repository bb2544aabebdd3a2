"""The parts of one trial: a database, two replicas, the proxies between them all, and three workspaces."""

import asyncio
import copy
import itertools
import secrets
import sys
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path

import psycopg

from chaos import guards, notifications
from chaos.api import Api
from chaos.history import History
from chaos.plan import DEFAULT, TaskPlan
from chaos.processes import Database, Replica, Runner
from chaos.proxy import LOOPBACK, Proxy
from chaos.rules import OBSERVER
from harness.clocks import SteppedClock
from harness.latency import DelayingProxy
from harness.servers import Server, clean_environment

ADMIN, PLANNER, COORDINATOR = "admin", "planner", "coordinator"
CLIENTS = ("client-1", "client-2", "client-3")
WORKERS = ("worker-1", "worker-2")
TREASURER, SPENDERS = "treasurer", ("spender-1", "spender-2")
# Short, so that faults of a few seconds outlast it.
LEASE_SECONDS = 4


class Stage:
    api: Api
    # The database's clock. With SQLite that is the servers' own.
    clock: SteppedClock
    replicas: list[Replica]
    # One for each replica, and then the runners', which picks a replica as a load balancer does.
    http_proxies: list[Proxy]
    # The same parts as the steady and the idle workspace see them, each with its own `api` and `history`.
    neighbours: dict[str, "Stage"]

    def __init__(self, plan: TaskPlan, folder: Path) -> None:
        self.plan = plan
        self.folder = folder
        self.history = History()
        self.database: Database | None = None
        # Where the database's name leads while it is out of date, just after a failover.
        self.old_primary: Database | None = None
        # Each replica reaches PostgreSQL through one of each.
        self.database_proxies: list[Proxy] = []
        self.delays: list[DelayingProxy] = []
        self.database_is_far = False
        # Held from a step of the clock until it is undone.
        self.clock_is_true = asyncio.Lock()
        # Held while servers are down. If none runs when the clock steps, the step passes for downtime.
        self.servers_up = asyncio.Lock()
        self.runners: dict[str, list[Runner]] = {"worker": [], "coordinate": [], "lock": []}
        self.sent = 0
        # Set when the faults stop. No new work begins after it.
        self.calm = asyncio.Event()
        self._numbers = itertools.count(1)
        self._source: dict[str, str] = {}

    @asynccontextmanager
    async def set_up(self) -> AsyncIterator[None]:
        self._make_folders()
        workspace, *others = self.plan.workspaces
        if self.plan.without:
            self._source = {"PYTHONPATH": str(guards.copy_without(self.plan.without, self.folder / "source"))}
        async with AsyncExitStack() as stack:
            self.clock = stack.enter_context(SteppedClock())
            urls = await self._open_database(stack)
            env = self._source | ({} if self.database else self.clock.environment())
            admin_token = secrets.token_hex(24)
            settings = {"admin_token": admin_token, "lock_timeout_seconds": 2}
            notify = "notify" if workspace == DEFAULT else f"notify__{workspace.replace('-', '_')}"
            settings[notify] = stack.enter_context(notifications.receiver(self.history))
            self.replicas = [
                Replica(Server(self.folder / f"replica-{n}", url, env=env, **settings))
                for n, url in enumerate(urls, 1)
            ]
            for replica in self.replicas:
                stack.callback(replica.server.kill)
            async with asyncio.TaskGroup() as starts:
                for replica in self.replicas:
                    starts.create_task(replica.start())
            first, second = self.replicas
            targets = first.ports, second.ports, lambda: first.ports() + second.ports()
            self.http_proxies = [await self._proxy(stack, each) for each in targets]
            self.neighbours = {name: self._neighbour(name) for name in others}
            stages = {workspace: self} | self.neighbours
            await asyncio.gather(*(each._enter(stack, name, admin_token) for name, each in stages.items()))
            if self.database:
                # The identities must survive any crash, or the trial could not read what else was lost.
                await asyncio.to_thread(self.database.checkpoint)
            yield

    async def revive(self) -> None:
        """Restarts any server that is down, and records it: between faults, none should be."""
        for replica in self.replicas:
            if (status := replica.process.poll()) is not None:
                self.history.surprises.append(f"a server exited by itself, with {status}")
                await replica.start()

    async def new_database(self, standby_of: Database | None = None) -> Database:
        """A PostgreSQL that lasts until the trial ends."""
        database = Database(standby_of=standby_of, env=self.clock.environment(threads=False))
        self._stack.push(await asyncio.to_thread(database.__enter__))
        self._stack.callback(database.copy_log, self.folder / f"{self.unique('postgresql')}.log")
        return database

    def unique(self, prefix: str) -> str:
        return f"{prefix}-{next(self._numbers)}"

    def note(self, what: str) -> None:
        """Adds a line to the trial's own log, which is kept with those of the servers and runners."""
        with (self.folder / "faults.log").open("a") as log:
            print(time.strftime("%H:%M:%S"), f"{what} ({self.sent:,} tasks sent)", file=log)

    async def rest(self, seconds: float) -> None:
        """Sleeps, but not beyond the end of the faults."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.calm.wait(), max(seconds, 0))

    def command(self, script: str, *arguments: object) -> list[object]:
        return [sys.executable, "-I", "-S", Path(__file__).with_name("commands") / script, *arguments]

    @contextmanager
    def runner(self, agent: str, verb: str, *arguments: object) -> Iterator[Runner]:
        """A `taskward VERB` of this agent, which faults may be aimed at while the block lasts."""
        environment = clean_environment(
            TASKWARD_URL=f"http://{LOOPBACK}:{self.http_proxies[-1].port}",
            TASKWARD_TOKEN=self.api.tokens[agent],
            TASKWARD_HOME=self.folder / agent,
            TMPDIR=self.folder / "scratch",
            **self._source,
        )
        line = [verb, "--lease", f"{LEASE_SECONDS}s", *arguments]
        self.runners[verb].append(runner := Runner(line, environment, self.folder / f"{verb}-{agent}.log"))
        try:
            yield runner
        finally:
            self.runners[verb].remove(runner)

    async def _open_database(self, stack: AsyncExitStack) -> list[str]:
        """Returns a URL for each replica."""
        if self.plan.database == "sqlite":
            return [f"sqlite:///{self.folder / 'taskward.db'}"] * 2
        self._stack = stack
        self.database = database = await self.new_database()
        with psycopg.connect(database.url, autocommit=True) as connection:
            # The settings of a database tuned for speed. The server must commit durably all the same.
            connection.execute("ALTER SYSTEM SET synchronous_commit = off")
            connection.execute("ALTER SYSTEM SET wal_writer_delay = '10s'")
            connection.execute("SELECT pg_reload_conf()")
        self.database_proxies = [await self._proxy(stack, self._database_ports) for _ in range(2)]
        self.delays = [stack.enter_context(DelayingProxy(proxy.port)) for proxy in self.database_proxies]
        return [database.url.replace(f":{database.port}/", f":{delay.port}/") for delay in self.delays]

    def _database_ports(self) -> list[int]:
        named = self.old_primary or self.database
        return named.ports() if named else []

    async def _proxy(self, stack: AsyncExitStack, targets: Callable[[], list[int]]) -> Proxy:
        return await stack.enter_async_context(Proxy(targets, self.plan.random(self.unique("proxy"))))

    def _make_folders(self) -> None:
        for name in ("chains", "locks", "turns", "scratch"):
            (self.folder / name).mkdir(parents=True)

    def _neighbour(self, workspace: str) -> "Stage":
        neighbour = copy.copy(self)
        neighbour.history, neighbour.folder = History(), self.folder / workspace
        neighbour._make_folders()
        return neighbour

    async def _enter(self, stack: AsyncExitStack, workspace: str, admin_token: str) -> None:
        """Makes the workspace, and its identities."""
        ports = [proxy.port for proxy in self.http_proxies[:2]]
        self.api = Api(ports, {ADMIN: admin_token}, self.history, self.plan.random("calls"))
        stack.callback(self.api.close)
        if workspace != DEFAULT:
            # With a long wait, since a repeat would void the token of the first reply.
            body = {"name": workspace}
            reply = await self.api.call(ADMIN, "POST", "/v1/workspaces", body, key=workspace, wait=60)
            self.api.tokens[ADMIN] = reply.expect()["token"]
        for name in (PLANNER, COORDINATOR, *CLIENTS, *WORKERS, TREASURER, *SPENDERS, OBSERVER):
            body = {"name": name, "kind": "observer" if name == OBSERVER else "agent"}
            await self.api.write(ADMIN, "POST", "/v1/agents", body)
            # With no key, since a late copy of the request would void the token that its retry got.
            reply = await self.api.call(ADMIN, "POST", f"/v1/agents/{name}/tokens", None, key="", wait=0)
            self.api.tokens[name] = reply.expect()["token"]
