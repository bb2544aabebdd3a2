"""The `worker`, `coordinate` and `guard` commands."""

import os
import signal
from typing import Annotated

import typer

from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.runners.agent_options import AgentArgv, CliName, ModelName, Stall, chosen_agent, require_fit
from taskward.cli.runners.supervising import (
    LeaseTime,
    Sandboxed,
    Timeout,
    Writable,
    check_options,
    chosen_sandbox,
    supervise,
    warn_if_missing,
)
from taskward.cli.session.connection import Connection
from taskward.cli.session.lookup import find_run
from taskward.runner import environment
from taskward.wire import Kind, Outcome, RunState


def worker(
    connection: Connection,
    command: AgentArgv = None,
    cli: CliName = None,
    model: ModelName = None,
    queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only from this queue. Repeatable.")
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Only tasks of this run.")] = None,
    concurrency: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="Tasks at once.")] = 1,
    lease: LeaseTime = 60,
    timeout: Timeout = None,
    setup: Annotated[
        str | None, typer.Option(metavar="SHELL", help="Runs first, and prints the folder to work in.")
    ] = None,
    check: Annotated[
        str | None, typer.Option(metavar="SHELL", help="Must pass before the task completes.")
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Wait for one task, do it, and exit.")] = False,
    stall: Stall = None,
    sandbox: Sandboxed = False,
    writable: Writable = None,
) -> None:
    """Run a command for each task that you claim.

    CMD gets the task on standard input. Exit 0 completes the task, with standard output as its result.
    With --cli, a model's CLI does the task, and its last message is the result.
    """
    check_options(lease, timeout)
    spec = chosen_agent(cli, model, command, stall)
    for flag, script in {"--setup": setup, "--check": check}.items():
        if script is not None and not script.strip():
            raise Failure(f"{flag} is blank. Give a shell command, or leave it out.", Status.USAGE)
    from taskward.runner.traces import exporting_spans
    from taskward.runner.worker.attempts import CommandConfig
    from taskward.runner.worker.claim_loop import ClaimOptions, Worker
    from taskward.runner.worker.fitness import Fitness
    from taskward.runner.worker.standard_stages import standard_stages

    client = connection.client
    if (agent := client.me()).kind is not Kind.AGENT:
        raise Failure(f"Only an agent works, and {agent.name} is not one. Add --as NAME.", Status.USAGE)
    found = None if run is None else find_run(client, run)
    if found and found.state is RunState.CLOSED:
        return terminal.print_err("The run has closed.")
    if found and found.require_check and check is None:
        raise Failure(
            "This run requires a passed check, so every task would fail. Add --check.", Status.USAGE
        )
    if found and (found.repository or found.awaiting_repository):
        raise Failure(
            "This run's tasks must land on its branch, which a plain worker can't do. "
            f"Use `taskward up --run {found.id}`.",
            Status.USAGE,
        )
    inherited = environment.inherited(client.url, client.token)
    require_fit(spec, inherited)
    try:
        here = os.getcwd()
    except FileNotFoundError:
        raise Failure("The working folder was deleted. Start the worker in another.", Status.USAGE) from None
    argv = spec.argv
    # --setup may make the program, or choose the folder that its path starts from.
    left_to_setup = setup is not None and os.sep in argv[0] and not os.path.isfile(argv[0])
    fitness = Fitness(None if left_to_setup else argv[0], inherited, here, check is not None)
    if fault := fitness.fault():
        raise Failure(fault, Status.USAGE)
    stages = standard_stages(spec, setup=setup, check=check)
    confined = chosen_sandbox(sandbox, writable, inherited, spec.cli, works=True)
    options = ClaimOptions(queue, found.id if found else None, concurrency, once, fitness)
    with exporting_spans() as traces:
        config = CommandConfig(stages, inherited, lease, timeout, confined, traces=traces)
        stopped_by = supervise(
            client, lambda api, shutdown: Worker(api, agent, config, options, shutdown).run()
        )
    raise typer.Exit(Status.OK if stopped_by in (None, signal.SIGTERM) else 128 + (stopped_by or 0))


def coordinate(
    connection: Connection,
    run: Annotated[str, typer.Option(metavar="ID", help="The run.")],
    command: AgentArgv = None,
    cli: CliName = None,
    model: ModelName = None,
    lease: LeaseTime = 60,
    timeout: Timeout = None,
    stall: Stall = None,
    sandbox: Sandboxed = False,
    writable: Writable = None,
) -> None:
    """Run a command for each turn of a run's coordinator.

    It exits when the run closes, with 0 only if it was delivered.
    """
    check_options(lease, timeout)
    spec = chosen_agent(cli, model, command, stall)
    if cli is None:
        warn_if_missing(spec.argv)
    from taskward.runner.coordinator import Coordinator
    from taskward.runner.traces import exporting_spans

    client = connection.client
    found = find_run(client, run)
    if connection.name is None and client.me().kind is Kind.OPERATOR:
        client = connection.keyring.act_as(found.coordinator, connection.client_with)
    inherited = environment.inherited(client.url, client.token)
    require_fit(spec, inherited)
    confined = chosen_sandbox(sandbox, writable, inherited, spec.cli, works=False)
    with exporting_spans() as traces:
        stopped_by = supervise(
            client,
            lambda api, shutdown: Coordinator(
                api, found.id, (), inherited, lease, timeout, shutdown, spec, sandbox=confined, traces=traces
            ).run(),
        )
    if stopped_by in (None, signal.SIGTERM):
        found = client.get_run(found.id)
    if found.state is not RunState.CLOSED and stopped_by:
        raise typer.Exit(128 + stopped_by)
    connection.result(found, f"Run {found.id} is closed: {found.outcome}.")
    raise typer.Exit(Status.OK if found.outcome is Outcome.DELIVERED else Status.NOT_COMPLETED)


def guard(
    connection: Connection,
    wait: Annotated[
        int | None,
        typer.Option(
            metavar="SECONDS",
            min=1,
            help="How long to wait for the server; 20 by default. Keep it below the hook's time-out.",
        ),
    ] = None,
) -> None:
    """Allow or deny a tool call, as an agent's pre-tool hook.

    It reads JSON with `tool_name`. Exit 0 allows the call, and exit 2 denies it.
    """
    from taskward.runner import guard

    raise typer.Exit(guard.run(wait))
