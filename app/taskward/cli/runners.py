"""The commands that put another command to work, and those that it calls back."""

import logging
import os
import shutil
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from taskward.cli import terminal
from taskward.cli.connection import Connection
from taskward.cli.failures import Failure, Status
from taskward.cli.lookup import find_run
from taskward.cli.values import duration, read_text
from taskward.client import AsyncClient, Client
from taskward.runner import environment, outcomes
from taskward.wire import Kind, Outcome, RunState

if TYPE_CHECKING:
    from taskward.runner.shutdown import Shutdown

Argv = Annotated[list[str], typer.Argument(metavar="-- CMD...", help="The command, and its arguments.")]
LeaseTime = Annotated[
    float, duration("--lease", "How long the server may be away before CMD is stopped. By default 60s.")
]
Timeout = Annotated[float | None, duration("--timeout", "Stop a command that runs longer, such as 30m.")]
Text = Annotated[str, typer.Argument(metavar="TEXT", help="The text, or - for standard input.")]
Human = Annotated[bool, typer.Option("--human", help="Only an operator may answer.")]


def worker(
    connection: Connection,
    command: Argv,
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
) -> None:
    """Run a command for each task that you claim.

    CMD gets the task on standard input. Exit 0 completes the task, with standard output as its result.
    """
    check_options(command, lease, timeout)
    for flag, script in {"--setup": setup, "--check": check}.items():
        if script is not None and not script.strip():
            raise Failure(f"{flag} is blank. Give a shell command, or leave it out.", Status.USAGE)
    from taskward.runner.attempts import Recipe
    from taskward.runner.worker import Appetite, Worker

    client = connection.client
    if (agent := client.me()).kind is not Kind.AGENT:
        raise Failure(f"Only an agent works, and {agent.name} is not one. Add --as NAME.", Status.USAGE)
    found = None if run is None else find_run(client, run)
    if found and found.state is RunState.CLOSED:
        return terminal.tell("The run has closed.")
    if found and found.require_check and check is None:
        raise Failure(
            "This run requires a passed check, so every task would fail. Add --check.", Status.USAGE
        )
    inherited = environment.inherited(client.url, client.token)
    recipe = Recipe(environment.anchored(command), inherited, lease, timeout, setup, check)
    appetite = Appetite(queue, found.id if found else None, concurrency, once)
    stopped_by = supervise(client, lambda api, shutdown: Worker(api, agent, recipe, appetite, shutdown).run())
    raise typer.Exit(Status.OK if stopped_by in (None, signal.SIGTERM) else 128 + (stopped_by or 0))


def coordinate(
    connection: Connection,
    command: Argv,
    run: Annotated[str, typer.Option(metavar="ID", help="The run.")],
    lease: LeaseTime = 60,
    timeout: Timeout = None,
) -> None:
    """Run a command for each turn of a run's coordinator.

    It exits when the run closes, with 0 only if it was delivered.
    """
    check_options(command, lease, timeout)
    from taskward.runner.coordinator import Coordinator

    client = connection.client
    found = find_run(client, run)
    if connection.name is None and client.me().kind is Kind.OPERATOR:
        client = connection.keyring.act_as(found.coordinator, connection.client_with)
    inherited = environment.inherited(client.url, client.token)
    stopped_by = supervise(
        client,
        lambda api, shutdown: Coordinator(api, found.id, command, inherited, lease, timeout, shutdown).run(),
    )
    if stopped_by in (None, signal.SIGTERM):
        found = client.get_run(found.id)
    if found.state is not RunState.CLOSED and stopped_by:
        raise typer.Exit(128 + stopped_by)
    connection.result(found, f"Run {found.id} is closed: {found.outcome}.")
    raise typer.Exit(Status.OK if found.outcome is Outcome.DELIVERED else Status.NOT_COMPLETED)


def guard(connection: Connection) -> None:
    """Allow or deny a tool call, as an agent's pre-tool hook.

    It reads JSON with `tool_name`. Exit 0 allows the call, and exit 2 denies it.
    """
    from taskward.runner import guard

    raise typer.Exit(guard.run())


def ask(connection: Connection, text: Text, human: Human = False) -> None:
    """Inside a worker's command: ask a question, then exit."""
    _leave(
        "ask", text, human, "The question is sent when you exit. You will be started again with the answer."
    )


def plan(connection: Connection, text: Text, human: Human = False) -> None:
    """Inside a worker's command: propose a plan, then exit."""
    _leave("plan", text, human, "The plan is sent when you exit. You will be started again with the verdict.")


def fail(connection: Connection, text: Text) -> None:
    """Inside a worker's command: fail the task, then exit."""
    _leave("fail", text, False, "The task fails when you exit.")


def _leave(kind: Literal["ask", "plan", "fail"], text: str, human: bool, what_next: str) -> None:
    if not (file := os.environ.get(outcomes.VARIABLE)):
        raise Failure(f"`taskward {kind}` works only inside a command of `taskward worker`.", Status.USAGE)
    text = read_text(Path(text)) if text == "-" else os.fsencode(text).decode(errors="replace")
    if not text.strip() or len(text) > outcomes.LONGEST_TEXT:
        raise Failure(f"Give a text of 1 to {outcomes.LONGEST_TEXT:,} characters.", Status.USAGE)
    outcomes.leave(Path(file), outcomes.Outcome(kind, text, human))
    terminal.tell(what_next)


def check_options(command: list[str], lease: float, timeout: float | None) -> None:
    if sys.platform not in ("linux", "darwin") or (sys.platform == "linux" and not _has_own_proc()):
        raise Failure(
            "A runner must confirm that a command has stopped, which it can do only on Linux, with its own "
            "/proc, and on macOS. On Windows, run it in WSL.",
            Status.USAGE,
        )
    if not 1 <= lease <= 3600:
        raise Failure("--lease must be from 1s to 1h.", Status.USAGE)
    if timeout == 0:
        raise Failure("--timeout must be more than 0. Leave it out for no limit.", Status.USAGE)
    if shutil.which(command[0]) is None:
        terminal.tell(f"Warning: there is no program {command[0]!r} here. Unless it appears, it will fail.")


def _has_own_proc() -> bool:
    """Another namespace's /proc would name other processes."""
    with suppress(OSError):
        return os.readlink("/proc/self") == str(os.getpid())
    return False


class _Narration(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A closed terminal must not keep a runner from stopping its command and reporting.
        with suppress(OSError, terminal.ClosedPipe):
            terminal.tell(f"{time.strftime('%H:%M:%S')} {record.getMessage().strip()}".replace("\n", "\n  "))


def supervise(client: Client, runner: Callable[[AsyncClient, "Shutdown"], Awaitable[None]]) -> int | None:
    """Runs a runner with a client that outlasts any outage, and returns the signal that ended it, if any."""
    import asyncio

    from taskward.runner.shutdown import Shutdown

    log = logging.getLogger("taskward")
    log.setLevel(logging.INFO)
    log.addHandler(narration := _Narration())
    shutdown = Shutdown()

    async def work() -> None:
        async with AsyncClient(client.url, client.token, retry_seconds=float("inf")) as api:
            await runner(api, shutdown)

    try:
        asyncio.run(shutdown.around(work()))
    finally:
        log.removeHandler(narration)
    return shutdown.signal
