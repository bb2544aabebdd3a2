"""The faults. Each undoes itself before it returns, and returns whether it affected anything."""

import asyncio
import signal
import subprocess
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from random import Random

import psutil

from chaos.processes import Runner, children, ended, limit_files
from chaos.proxy import Proxy
from chaos.stage import ADMIN, LEASE_SECONDS, Stage
from chaos.workloads import large

Fault = Callable[[Stage, Random], Awaitable[bool]]

# How long one replica may be kept from writing by the other. It should take two lock timeouts at most.
_STALL_SECONDS = 30


async def end_servers(number: int, count: int, stage: Stage, random: Random) -> bool:
    await stage.revive()
    replicas = random.sample(stage.replicas, count)
    async with stage.servers_up:
        for replica in replicas:
            replica.process.send_signal(number)
        for replica in replicas:
            await ended(replica.process)
        await asyncio.gather(*(replica.start() for replica in replicas))
    return True


async def freeze_server(stage: Stage, random: Random) -> bool:
    with _frozen(random.choice(stage.replicas).process):
        await stage.rest(random.uniform(1, 5))
    return True


async def freeze_in_large_result(stage: Stage, random: Random) -> bool:
    """Freezes a server that holds the write lock, and keeps it so until the other one has written."""
    frozen, other = random.sample(range(2), 2)
    await stage.revive()
    # Past the HTTP proxies, whose faults few replies of this size would survive.
    ports = [port for replica in stage.replicas for port in replica.ports()]
    complete = await large.prepare_huge_task(stage, random, ports[other])
    # No step of the clock meanwhile, since PostgreSQL's own time-outs would misfire.
    async with asyncio.TaskGroup() as group, stage.clock_is_true:
        with stage.database_proxies[frozen].holding_a_large_reply() as caught:
            completing = group.create_task(complete(ports[frozen]))
            await asyncio.wait([caught, completing], return_when=asyncio.FIRST_COMPLETED)
            if not caught.done():
                return False
            with _frozen(stage.replicas[frozen].process):
                if not await _lock_holder_gets_blocked(stage):
                    return False
                stage.history.counts["servers frozen in a large result of PostgreSQL"] += 1
                if not await _write_through(stage, ports[other], _STALL_SECONDS):
                    stage.history.stalls.append(_STALL_SECONDS)
    return True


async def _lock_holder_gets_blocked(stage: Stage) -> bool:
    assert stage.database
    for _ in range(10):
        if await asyncio.to_thread(stage.database.lock_holder_is_blocked):
            return True
        await asyncio.sleep(0.1)
    return False


async def move_database_away(stage: Stage, random: Random) -> bool:
    """Each server gets a distance of its own."""
    before = sum(delay.round_trips() for delay in stage.delays)
    for delay in stage.delays:
        delay.set_round_trip(random.choice([0.002, 0.005, 0.01, 0.02]))
    stage.database_is_far = True
    await stage.rest(random.uniform(2, 6))
    stage.database_is_far = False
    for delay in stage.delays:
        delay.set_round_trip(0)
    delayed = sum(delay.round_trips() for delay in stage.delays) - before
    stage.history.counts["round trips with PostgreSQL far away"] += delayed
    return delayed > 0


async def fill_disk(stage: Stage, random: Random) -> bool:
    """Makes the database's writes fail as on a full disk. With SQLite, the servers' logs fail too."""
    servers = [replica.process.pid for replica in stage.replicas]
    limit = stage.database.limit_files if stage.database else partial(limit_files, servers)
    failed = 0
    await asyncio.to_thread(limit, full=True)
    try:
        for _ in range(random.randint(4, 10)):
            body = {"defaultTtlSeconds": random.randint(1, 10**6)}
            reply = await stage.api.attempt(ADMIN, "PUT", "/v1/queues/probe", body, stage.api.new_key(), 2)
            failed += reply is not None and reply.status == 503
            await asyncio.sleep(0.2)
    finally:
        await asyncio.to_thread(limit, full=False)
    if stage.database:
        # PostgreSQL panics when it can't write its log, and exits if its recovery can't either.
        await asyncio.to_thread(stage.database.stop)
        await asyncio.to_thread(stage.database.start)
    stage.history.counts["writes failed by a full disk"] += failed
    return failed > 0


async def restart_database(immediate: bool, stage: Stage, random: Random) -> bool:
    assert stage.database
    await asyncio.to_thread(stage.database.stop if immediate else stage.database.shut_down)
    await stage.rest(random.uniform(0, 1))
    await asyncio.to_thread(stage.database.start)
    return True


async def fail_over(stage: Stage, random: Random) -> bool:
    """Promotes a synchronous standby. The old primary returns as a standby, before the name has moved."""
    assert stage.database
    old = stage.database
    new = await stage.new_database(standby_of=old)
    await asyncio.to_thread(old.wait_for_standby)
    await asyncio.sleep(random.uniform(1, 2))
    # For the commits that were acknowledged before the standby was synchronous.
    await asyncio.to_thread(new.catch_up, old)
    await asyncio.to_thread(old.stop)
    await asyncio.to_thread(new.promote)
    stage.database, stage.old_primary = new, old
    await asyncio.to_thread(old.follow, new)
    await stage.rest(random.uniform(0.5, 1.5))
    # The connections to the old primary stay open, and each server must leave them by itself.
    stage.old_primary = None
    await _write_through_each_server(stage)
    await asyncio.to_thread(old.discard)
    return True


async def step_clock(seconds: int, stage: Stage, random: Random) -> bool:
    """Undoes the step soon, since PostgreSQL's own time-outs misfire while faketime shifts its clock."""
    async with stage.clock_is_true:
        for size, stay in ((seconds, random.uniform(1, 3)), (-seconds, 0)):
            async with stage.servers_up:
                stage.clock.step(size)
                await _write_through_each_server(stage)
            await stage.rest(stay)
    return True


async def _write_through_each_server(stage: Stage) -> None:
    for port in stage.api.ports:
        if not await _write_through(stage, port, stage.plan.patience):
            stage.history.unanswered.append("a write after a failover or a clock step")
            return


async def _write_through(stage: Stage, port: int, seconds: float) -> bool:
    body, clock = {"defaultTtlSeconds": 1}, asyncio.get_running_loop().time
    give_up = clock() + seconds
    write = partial(stage.api.attempt, ADMIN, "PUT", "/v1/queues/probe", body, "", 10, port)
    while not ((reply := await write()) and reply.ok):
        if clock() > give_up:
            return False
        await asyncio.sleep(0.2)
    return True


async def cut(proxies: Callable[[Stage], list[Proxy]], stage: Stage, random: Random) -> bool:
    count = 0
    for _ in range(random.randint(1, 4)):
        count += sum(proxy.cut() for proxy in proxies(stage))
        await stage.rest(random.uniform(0.05, 0.4))
    return count > 0


async def lose_replies(
    proxies: Callable[[Stage], list[Proxy]], share: float, silently: bool, stage: Stage, random: Random
) -> bool:
    before = sum(proxy.replies_lost for proxy in proxies(stage))
    with ExitStack() as stack:
        for proxy in proxies(stage):
            stack.enter_context(proxy.losing(share, silently=silently))
        await stage.rest(random.uniform(0.5, 1.5))
    return sum(proxy.replies_lost for proxy in proxies(stage)) > before


async def kill(
    verb: str, stage: Stage, random: Random, *, runner: bool = True, keepers: bool = False
) -> bool:
    if not (busy := await _busy(stage, stage.runners[verb], random)):
        return False
    victims = children(busy) if keepers else []
    if runner:
        busy.kill()
    for keeper in victims:
        with suppress(psutil.NoSuchProcess):
            keeper.kill()
    return True


async def freeze(verb: str, longest: float, stage: Stage, random: Random) -> bool:
    if not (busy := await _busy(stage, stage.runners[verb], random)):
        return False
    with _frozen(busy):
        await stage.rest(random.uniform(LEASE_SECONDS + 1, longest))
    return True


async def fill_workers_disk(stage: Stage, random: Random) -> bool:
    if not (busy := await _busy(stage, stage.runners["worker"], random)):
        return False
    await asyncio.to_thread(limit_files, [busy.pid, *(each.pid for each in children(busy))], full=True)
    await stage.rest(random.uniform(1, 3))
    if busy.poll() is None:
        await asyncio.to_thread(limit_files, [busy.pid], full=False)
    return True


def _http(stage: Stage) -> list[Proxy]:
    return stage.http_proxies


def _sql(stage: Stage) -> list[Proxy]:
    return stage.database_proxies


# The faults of one series come one after another, and the series run at once.
_SERIES: dict[str, dict[str, Fault]] = {
    "servers": {
        "kill a server": partial(end_servers, signal.SIGKILL, 1),
        "kill both servers": partial(end_servers, signal.SIGKILL, 2),
        "restart a server": partial(end_servers, signal.SIGTERM, 1),
        "freeze a server": freeze_server,
        "freeze a server in a large result of PostgreSQL": freeze_in_large_result,
        "fill the database's disk": fill_disk,
        "restart PostgreSQL": partial(restart_database, False),
        "stop PostgreSQL immediately": partial(restart_database, True),
        "fail PostgreSQL over": fail_over,
    },
    "clocks": {
        "step the clock forward": partial(step_clock, 90),
        "step the clock back": partial(step_clock, -3600),
    },
    "distance": {"put PostgreSQL 2 to 20 ms away": move_database_away},
    "HTTP": {
        "cut HTTP connections": partial(cut, _http),
        "drop HTTP replies": partial(lose_replies, _http, 0.3, False),
        "withhold HTTP replies": partial(lose_replies, _http, 0.3, True),
    },
    "SQL": {
        "cut PostgreSQL's connections": partial(cut, _sql),
        "drop PostgreSQL's replies": partial(lose_replies, _sql, 0.03, False),
    },
    "workers": {
        "kill a worker": partial(kill, "worker"),
        "kill a worker's keepers": partial(kill, "worker", runner=False, keepers=True),
        "kill a worker and its keepers": partial(kill, "worker", keepers=True),
        # Sometimes longer than the 10 seconds after which a receipt times out.
        "freeze a worker": partial(freeze, "worker", 14),
        "fill a worker's disk": fill_workers_disk,
    },
    "coordinators": {
        "kill a coordinator": partial(kill, "coordinate"),
        "freeze a coordinator": partial(freeze, "coordinate", LEASE_SECONDS + 2),
    },
    "lock holders": {
        "kill a lock's holder": partial(kill, "lock"),
        "freeze a lock's holder": partial(freeze, "lock", LEASE_SECONDS + 3),
    },
}
# Commands take seconds, and a worker whose tasks keep failing backs off. Some must get through.
# No lease lapses for 10 seconds after a server has regained its database, so that must be rare too.
_RARITY = {
    "HTTP": 0.4,
    "SQL": 3,
    "servers": 1.5,
    "workers": 1.5,
    "clocks": 4,
    "coordinators": 2,
    "lock holders": 2,
}
_OF_THE_NETWORK = ("HTTP", "SQL", "distance")
KINDS = [kind for series in _SERIES.values() for kind in series]


async def inflict(stage: Stage) -> None:
    """Injects faults until `stage.calm` is set, and returns once the last one is undone."""
    only = stage.plan.without.faults if stage.plan.without else KINDS
    async with asyncio.TaskGroup() as group:
        for name, series in _SERIES.items():
            kinds = [kind for kind in series if kind in only and (stage.database or "PostgreSQL" not in kind)]
            if kinds:
                group.create_task(_deal(stage, name, kinds))


async def _deal(stage: Stage, series: str, kinds: list[str]) -> None:
    """Runs one series of faults in shuffled rounds, so that every kind occurs before any repeats."""
    random, clock = stage.plan.random(series), asyncio.get_running_loop().time
    while True:
        for kind in random.sample(kinds, len(kinds)):
            await stage.rest(stage.plan.pause * _RARITY.get(series, 1) * random.uniform(0.3, 1.7))
            if series in _OF_THE_NETWORK:
                await _let_tasks_catch_up(stage)
            await _let_a_run_through(stage)
            if stage.calm.is_set():
                return
            began = clock()
            hit = await _SERIES[series][kind](stage, Random(random.random()))
            stage.history.faults[kind] += hit
            stage.note(f"{kind}: {'over' if hit else 'hit nothing'} after {clock() - began:.1f} s")


async def _let_tasks_catch_up(stage: Stage) -> None:
    """Waits a while if the faults are further on than the tasks. On a slow machine they would choke them."""
    plan = stage.plan
    for _ in range(40 if plan.strict else 0):
        faults_done = min(stage.history.faults.total() / plan.faults, 1)
        if stage.sent / plan.tasks >= faults_done - 0.05:
            return
        await stage.rest(0.25)


async def _let_a_run_through(stage: Stage) -> None:
    """Once a trial has its faults, they become rare until a run is delivered, which they may all prevent."""
    plan, history = stage.plan, stage.history
    for _ in range(60):
        if not plan.strict or history.faults.total() < plan.faults or history.said_delivered:
            return
        await stage.rest(0.5)


async def _busy(stage: Stage, runners: Iterable[Runner], random: Random) -> subprocess.Popen[bytes] | None:
    """A runner that has a command running, if there is one within some seconds."""
    for _ in range(60):
        if busy := [runner.process for runner in runners if children(runner.process)]:
            return random.choice(busy)
        await stage.rest(0.1)
    return None


@contextmanager
def _frozen(process: subprocess.Popen[bytes]) -> Iterator[None]:
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)
