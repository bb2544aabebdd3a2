"""Prints an agent CLI's configuration as shell commands."""

import json
import posixpath
import shlex
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from taskward.cli.connect import merging
from taskward.cli.connect.configs import CONFIGS, Cli, File, Installation
from taskward.cli.input.text_files import read_text
from taskward.cli.output import terminal
from taskward.cli.output.failures import Failure, Status
from taskward.cli.session.connection import Connection
from taskward.client.endpoint import Address
from taskward.home import own_workspace
from taskward.runner.agents.hooks import own_program


class Part(StrEnum):
    SETUP = "setup"
    WORKER = "worker"
    COORDINATOR = "coordinator"
    INTERACTIVE = "interactive"


def connect(
    connection: Connection,
    cli: Annotated[Cli, typer.Argument(metavar="CLI", help="claude, codex, cursor or gemini.")],
    only: Annotated[Part | None, typer.Option(help="Print just this part, with no comment.")] = None,
    check: Annotated[str, typer.Option(metavar="SHELL", help="The worker's check.")] = "make test",
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="The run to coordinate, and to work for.")
    ] = None,
    merge_into: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For the setup: merge standard input into this JSON.")
    ] = None,
) -> None:
    """Print what makes an agent CLI a member of a team.

    It prints shell to paste: the configuration, a worker, a coordinator and an interactive session.
    It needs no server, and prints no token. --as names the worker and the interactive session.
    """
    if merge_into:
        _merge(merge_into)
        return
    for flag, value in {"--check": check, "--run": run, "--as": connection.name}.items():
        if value is not None and not (value.strip() and value.isprintable()):
            raise Failure(f"{flag} must be one line of text.", Status.USAGE)
    if connection.name and connection.name.startswith("-"):
        raise Failure("--as needs a name, such as worker-1.", Status.USAGE)
    if connection.name and only is Part.COORDINATOR:
        terminal.print_err("--as is not used here: this acts as the coordinator that the run names.")
    installation = Installation(
        Address.locate().url, own_program(), connection.name or f"{cli}-chat", own_workspace()
    )
    config = CONFIGS[cli](installation)
    name = shlex.quote(connection.name or f"{cli}-1")
    of_run = f" --run {shlex.quote(run)}" if run else ""
    worker = f"worker --as {name}{of_run} --timeout 1h --check {shlex.quote(check)}"
    run_id = shlex.quote(run) if run else '"${RUN_ID:?set it to what taskward run start printed}"'
    parts = {
        Part.SETUP: ("Once: write the configuration.", _setup(installation, cli, config.files)),
        Part.WORKER: (
            f"A worker, in the folder to work in. Make --check your real tests.\n# {config.permissions}",
            _runner(installation, worker, config.worker, config.files[0], config.obstacle),
        ),
        Part.COORDINATOR: (
            "The coordinator of a run. The guard lets it only read and manage.",
            _runner(
                installation, f"coordinate --run {run_id} --timeout 15m", config.coordinator, config.files[0]
            ),
        ),
        Part.INTERACTIVE: ("An interactive session, as an agent of its own.", "\n".join(config.interactive)),
    }
    if connection.json:
        terminal.print_json({part.value: shell for part, (_, shell) in parts.items() if only in (None, part)})
    elif only:
        terminal.print_out(parts[only][1])
    else:
        terminal.print_out("\n\n".join(f"# {comment}\n{shell}" for comment, shell in parts.values()))


def _setup(installation: Installation, cli: Cli, files: list[File]) -> str:
    """One chain of commands, so that its status is that of the first to fail."""
    steps = []
    for file in files:
        path = f'"{file.path}"'
        write = f"cat > {path}"
        if file.shared:
            merge = f"{shlex.join(installation.program)} connect {cli} --merge-into {path}"
            write = f"if [ -e {path} ]; then {merge}; else {write}; fi"
        then = "" if file is files[-1] else " &&"
        steps.append(
            f"mkdir -p \"{posixpath.dirname(file.path)}\" &&\n{write} <<'END'{then}\n{file.content}END"
        )
    return "\n".join(steps)


def _runner(
    installation: Installation,
    arguments: str,
    command: list[str],
    hooks: File,
    obstacle: tuple[str, str] | None = None,
) -> str:
    # With no hook a CLI would run unguarded. With one that names a program that is gone, it could do nothing.
    hook = shlex.quote(json.dumps(installation.guard, ensure_ascii=False)[1:-1])
    checks = [
        (
            f'[ -x {shlex.quote(installation.program[0])} ] && grep -qsF {hook} "{hooks.path}"',
            "The guard is not configured for this Taskward. Do the setup first.",
        )
    ]
    if obstacle:
        checks.append((f"! {obstacle[0]}", obstacle[1]))
    before = "".join(f"{{ {test} ||\n  ! echo {shlex.quote(told)} >&2; }} &&\n" for test, told in checks)
    before = installation.in_its_workspace + before
    return before + " \\\n  ".join([f"{installation.command} {arguments} --", *command])


def _merge(file: Path) -> None:
    with suppress(ValueError):
        if isinstance(entries := json.loads(read_text(Path("-"))), dict):
            return merging.merge_into(file, entries)
    raise Failure("--merge-into needs a JSON object on standard input.", Status.USAGE)
