"""The program of a runner under `up`: one member's worker, or the coordinator."""

import asyncio
import logging
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from taskward.client import AsyncClient
from taskward.client.errors import TaskwardError
from taskward.runner import environment
from taskward.runner.background import in_background
from taskward.runner.landing.run_folder import RunFolder
from taskward.runner.sandbox import building
from taskward.runner.shutdown import Shutdown
from taskward.runner.traces import exporting_spans
from taskward.team.processes.orders import LEASE_SECONDS, LEAVE_SECONDS, Orders
from taskward.variables import BadVariable
from taskward.wire import Observation

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

log = logging.getLogger("taskward.runner")


@dataclass
class _Runner:
    orders: Orders
    shutdown: Shutdown
    traces: "Exporter | None"

    async def run(self) -> None:
        orders = self.orders
        building.settle_into(orders.sandbox)
        folder = RunFolder.open(RunFolder.path_of(orders.run_id))
        variables = folder.environment(environment.inherited(orders.url, orders.token))
        async with (
            in_background(self._leave_with_up()),
            AsyncClient(orders.url, orders.token, retry_seconds=float("inf")) as client,
        ):
            await (self._coordinate if orders.coordinates else self._work)(client, folder, variables)

    async def _work(self, client: AsyncClient, folder: RunFolder, variables: dict[str, str]) -> None:
        from taskward.runner.agents.stages import agent_stage
        from taskward.runner.landing.stages import member_stages
        from taskward.runner.worker.attempts import CommandConfig
        from taskward.runner.worker.claim_loop import ClaimOptions, Worker
        from taskward.runner.worker.fitness import Fitness

        orders = self.orders
        stages = member_stages(folder, agent_stage(orders.agent))
        sandbox = folder.sandbox(orders.sandbox)
        config = CommandConfig(
            stages, variables, LEASE_SECONDS, orders.timeout, sandbox, orders.shares, self.traces
        )
        # A relative path is in the task's checkout, which does not exist yet.
        program = orders.agent.argv[0]
        in_checkout = "/" in program and not program.startswith("/")
        fitness = Fitness(None if in_checkout else program, variables, str(folder.path), has_check=True)
        options = ClaimOptions(run_id=orders.run_id, concurrency=orders.concurrency, fitness=fitness)
        await Worker(client, await client.me(), config, options, self.shutdown).run()

    async def _coordinate(self, client: AsyncClient, folder: RunFolder, variables: dict[str, str]) -> None:
        from taskward.runner.coordinator import Coordinator
        from taskward.runner.landing.reading import checkout_of

        async def workplace(observation: Observation) -> Path:
            return await checkout_of(folder, observation.repository.head if observation.repository else None)

        orders = self.orders
        await Coordinator(
            client,
            orders.run_id,
            orders.agent.argv,
            variables,
            LEASE_SECONDS,
            orders.timeout,
            self.shutdown,
            agent=orders.agent,
            guidance=orders.guidance,
            workplace=workplace,
            sandbox=folder.sandbox(orders.sandbox),
            shares=orders.shares,
            traces=self.traces,
        ).run()

    async def _leave_with_up(self) -> None:
        """A task's command is left to the run's stop, since stopping it from here would use up an attempt."""
        reader = asyncio.StreamReader()
        loop = asyncio.get_running_loop()
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        await reader.read()
        log.info("`up` has ended, or is stopping the run.")
        self.shutdown.leave_within(LEAVE_SECONDS)
        if self.orders.coordinates:
            self.shutdown.stop_commands()


def main() -> int:
    """Exits with 0 if the run has closed or `up` is done with it. After anything else, `up` restarts it."""
    if not (line := sys.stdin.buffer.readline()).endswith(b"\n"):
        return 0
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("taskward").setLevel(logging.INFO)
    shutdown = Shutdown()
    try:
        with exporting_spans() as traces:
            runner = _Runner(msgspec.json.decode(line, type=Orders), shutdown, traces)
            asyncio.run(shutdown.run_until_done(runner.run()))
    except (TaskwardError, BadVariable) as error:
        log.error("%s", error)
        return 1
    return 128 + shutdown.signal if shutdown.signal else 0


if __name__ == "__main__":
    # httpx would load its own command line, and with it Click, Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    sys.exit(main())
