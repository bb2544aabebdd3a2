"""The steps of an attempt. A worker runs a list of them in order, and its caller chooses the list."""

import asyncio
import logging
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from taskward.client import AsyncClient
from taskward.client.errors import TaskwardError
from taskward.runner import guard, logs
from taskward.runner.agents.streams import Parser
from taskward.runner.background import in_background
from taskward.runner.execution.endings import Cause, Ending
from taskward.runner.execution.processes import now
from taskward.runner.execution.supervision import Command, execute
from taskward.runner.leases import Lease
from taskward.runner.sandbox.rules import Sandbox
from taskward.runner.spending.metering import Metering
from taskward.runner.traces import OpenSpan, Tracer
from taskward.runner.transcripts.recording import Step, Transcript
from taskward.runner.worker.outcomes import Outcome
from taskward.runner.worker.prompts import Briefing
from taskward.wire import Artifact, Check, Landing, State, Task

_LEASE_CHECK_SECONDS = 0.1
_STEPS: dict[str, Step] = {"setup-": "setup", "check-setup-": "setup", "check-": "check"}

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class Verdict:
    """What to report for the task."""

    state: State
    message: str | None = None
    output: Path | None = None
    check: Check | None = None
    plan: str | None = None
    needs_human: bool = False
    # The command chose this failure, so it does work, and the trouble is the task's.
    declared: bool = False
    landing: Landing | None = None
    unchanged: bool = False
    artifacts: Sequence[Artifact] = ()
    # The stage has told the server itself.
    reported: bool = False
    # With Canceled: why the task waits, and until when.
    deferral: Outcome | None = None


@dataclass
class StageContext:
    """What the stages of one attempt share. A stage passes things on by setting the last group of fields."""

    client: AsyncClient
    task: Task
    briefing: Briefing
    lease: Lease
    record: Path
    log_folder: Path
    outcome_file: Path
    timeout: float | None
    # How the latest command ended.
    ending: Ending = field(default=Ending(Cause.NOT_STARTED), init=False)
    executing: bool = field(default=False, init=False)
    # Closed once the task is reported or its receipt answered. By then `final_state` is what it was given.
    afterwards: AsyncExitStack = field(default_factory=AsyncExitStack, init=False)
    final_state: State | None = field(default=None, init=False)
    # Locks that must last until each command has stopped, even if the worker dies.
    holds: list[int] = field(default_factory=list, init=False)
    transcript: Transcript = field(default_factory=Transcript, init=False)
    sandbox: Sandbox = field(default_factory=Sandbox, init=False)
    tracer: Tracer = field(default_factory=Tracer, init=False)
    metering: Metering = field(init=False, repr=False)

    environment: dict[str, str] = field(repr=False)
    working_folder: Path | None = None
    output: Path | None = None
    check: Check | None = None
    # Sections of Markdown for every whole prompt, by their headings.
    guidance: dict[str, str] = field(default_factory=dict)
    # Why the agent's change could not land, and what it must do about that.
    setback: str | None = None
    # How many times this attempt has sent the work back to the agent.
    round: int = 0
    # Lasts as long as the working folder's files do. A driver keeps its conversation's id there.
    memory_folder: Path | None = None

    @property
    def denials_file(self) -> Path:
        return self.outcome_file.with_name("denials")

    async def execute(
        self,
        argv: Sequence[str],
        *,
        log_prefix: str,
        stdin: Path | None = None,
        lease: Lease | None = None,
        holds: Sequence[int] = (),
        parser: Parser | None = None,
        **instead: Any,
    ) -> Command:
        """Runs a command under the lease, and sets `ending`. Start commands only so, and one at a time.

        `parser` reads a model's CLI. `instead` replaces fields of the `Command`, such as its `folder`.
        """
        step = _STEPS.get(log_prefix, "command")
        log_prefix = f"fix-{self.round}-{log_prefix}" if self.round else log_prefix
        stdout, stderr = (self.log_folder / f"{log_prefix}{name}.log" for name in ("stdout", "stderr"))
        command = Command(argv, self.environment, stdout, stderr, stdin, self.working_folder, self.timeout)
        instead.setdefault("sandbox", self.sandbox)
        command = replace(command, holds=[*self.holds, *holds], **instead)
        # A new command would overwrite the record of one that may still be running.
        if self.ending.confirmed:
            with self.undisturbed(), self.span(step) as span:
                command = replace(command, environment=self.tracer.passed_on(command.environment))
                async with self.transcript.following(command, step, parser):
                    self.ending = await execute(command, lease or self.lease, self.record)
                    span.ends_with(self.ending)
        return command

    def span(self, step: str) -> AbstractContextManager[OpenSpan]:
        return self.tracer.span(f"taskward.{step}", {"taskward.fix_round": self.round})

    async def note(self, text: str) -> None:
        """Shows the task's progress to whoever is watching."""
        log.info("Task %s: %s", self.task.id, text.partition("\n")[0])
        self.transcript.note(text)
        with suppress(TaskwardError):
            await self.client.note(self.task.id, text, fence=self.task.fence)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """A lost lease does not cancel the stage during this block."""
        self.executing = True
        try:
            yield
        finally:
            self.executing = False

    def failure(self, subject: str, command: Command | None = None) -> Verdict:
        """Fails the task, saying how the latest command ended."""
        why = f" {self.lease.stop_reason}" if self.ending.cause is Cause.STOP_REQUESTED else ""
        ends = logs.ends(command.stdout, command.stderr) if command else ""
        if cut_short := guard.cut_short(self.denials_file):
            why += f" {cut_short}"
        message = f"{self.ending.sentence(subject)}{why}{ends}\n\nThe logs are in {self.log_folder}"
        return Verdict(State.FAILED, message, self.output, self.check)


class Stage(Protocol):
    # How a failure's message refers to it, such as "The command".
    name: str

    async def run(self, context: StageContext) -> Verdict | None:
        """Returns a verdict to end the attempt, or None to go on to the next stage."""


async def run_stages(stages: Sequence[Stage], context: StageContext) -> Verdict:
    """The first verdict that a stage returns, or Completed. A lost lease stops the stage and the rest."""
    for stage in stages:
        if verdict := await _run_under_lease(stage, context):
            return verdict
        # A model's CLI exits with 0 however many of its tool calls were denied.
        if not context.ending.confirmed or guard.cut_short(context.denials_file):
            return context.failure(stage.name)
    return Verdict(State.COMPLETED, output=context.output, check=context.check)


async def _run_under_lease(stage: Stage, context: StageContext) -> Verdict | None:
    if (cause := _cause_to_stop(context.lease)) is None:
        async with in_background(stage.run(context)) as running:
            # A running command is left to its keeper, because only the keeper can confirm that it stopped.
            while context.executing or (cause := _cause_to_stop(context.lease)) is None:
                await asyncio.wait([running], timeout=_LEASE_CHECK_SECONDS)
                if running.done():
                    return running.result()
    if context.ending.confirmed and context.ending.cause is not cause:
        context.ending = Ending(cause)
    return context.failure(stage.name)


def _cause_to_stop(lease: Lease) -> Cause | None:
    if lease.stop_reason is not None:
        return Cause.STOP_REQUESTED
    return Cause.LEASE if now() >= lease.stop_at else None
