"""`taskward coordinate`: starts a command for each of a run's turns, and nothing between them."""

import asyncio
import logging
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from taskward.client import AsyncClient
from taskward.client.endpoint import OUTAGE
from taskward.client.errors import (
    AccountWaiting,
    Fenced,
    InternalError,
    RunClosed,
    TaskwardError,
    TooLarge,
    TurnOpen,
    UnexpectedReply,
)
from taskward.git.program import GitError
from taskward.runner import accounts, coordinator_digest, coordinator_prompt, guard, log_folders, logs
from taskward.runner.agents import invocations, stalls
from taskward.runner.agents.spec import AgentSpec
from taskward.runner.background import in_background
from taskward.runner.execution.endings import Cause, Ending
from taskward.runner.execution.supervision import Command, execute
from taskward.runner.leases import Lease
from taskward.runner.sandbox.rules import Sandbox
from taskward.runner.shutdown import Shutdown, backoff_seconds
from taskward.runner.spending import ledger
from taskward.runner.spending.metering import Metering
from taskward.runner.spending.reports import report_abandoned
from taskward.runner.traces import Tracer
from taskward.runner.transcripts.masking import masked
from taskward.runner.transcripts.recording import Transcript, recording
from taskward.runner.worker import outcomes
from taskward.wire import CoordinatorStatus, Observation, OpenedTurn, Run, RunState, Turn, Wake
from taskward.wire.text import json_lines
from taskward.wire.traces.traceparent import Traceparent
from taskward.wire.workspaces.names import workspace_of

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter

# When the server ends a turn, its command gets this long to print its notes and exit.
_LINGER_SECONDS = 3.0
_RENEW_SECONDS = 1.0
_RECOVERY_SECONDS = 1.0
_RECOVERY_PAUSE = 60.0
_LAST_RECOVERY_SECONDS = 2.0
_NOTES_BYTES = 90_000
_REASON_LENGTH = 10_000

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class _Result:
    fault: str | None = None
    # A crash gives none, so the previous notes are kept.
    notes: str | None = None
    stalled: bool = False
    deferral: outcomes.Outcome | None = None
    over_budget: bool = False


@dataclass(frozen=True)
class Coordinator:
    client: AsyncClient
    run_id: str
    argv: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    lease_seconds: float
    timeout: float | None
    shutdown: Shutdown
    # Runs in place of `argv`.
    agent: AgentSpec | None = None
    # Sections of Markdown for every prompt, by their headings.
    guidance: Mapping[str, str] = field(default_factory=dict)
    # Gives the folder for a turn to work in.
    workplace: Callable[[Observation], Awaitable[Path]] | None = None
    sandbox: Sandbox = field(default_factory=Sandbox)
    # How many commands may spend the run's budget at once. None if this runner does not know the team.
    shares: int | None = None
    traces: "Exporter | None" = None

    async def run(self) -> None:
        """Returns when the run has closed, or after a signal."""
        log.info(
            "Coordinating run %s. The server limits what the turn's token may do, but only `taskward guard`, "
            "as the command's pre-tool hook, confines a model's local tools.",
            self.run_id,
        )
        await self.shutdown.unless_requested(self._recover())
        async with in_background(log_folders.keep_pruned()), in_background(self._keep_recovering()):
            await self._take_turns()
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_RECOVERY_SECONDS):
                await self._recover()

    async def _recover(self) -> bool:
        """Reports the calls of turns whose runner died, or could not reach the server."""
        try:
            await report_abandoned(self.client, ledger.shelf(self.run_id))
        except (TaskwardError, OSError) as error:
            log.warning("Could not report the cost of an earlier turn: %s", error)
            return False
        return True

    async def _keep_recovering(self) -> None:
        while True:
            await asyncio.sleep(_RECOVERY_SECONDS if await self._recover() else _RECOVERY_PAUSE)

    async def _take_turns(self) -> None:
        failures = 0
        while not self.shutdown.requested.is_set():
            try:
                turn = await self.shutdown.unless_requested(self._next_turn(backoff_seconds(failures)))
            except RunClosed:
                return
            if turn is not None:
                failures = 0 if await self._take(turn) else failures + 1
                with suppress(InternalError, UnexpectedReply):
                    await self.shutdown.unless_requested(self._warn_if_attention_needed())

    async def _next_turn(self, pause: float) -> OpenedTurn | None:
        last_logged = None
        while True:
            await asyncio.sleep(pause)
            try:
                return await self.client.open_turn(self.run_id, wait=None, lease_seconds=self.lease_seconds)
            except AccountWaiting:
                await accounts.until_free(self.client, self.run_id)
            # Another runner holds the open turn, or died holding it. In that case the turn will lapse.
            except (TurnOpen, Fenced, InternalError, UnexpectedReply) as error:
                if last_logged is not type(error):
                    log.warning("%s Waiting.", error)
                last_logged, pause = type(error), min(max(pause * 2, 0.25), 5)

    async def _take(self, turn: OpenedTurn) -> bool:
        log.info("Turn %d: started, for %s.", turn.number, _triggers(turn))
        lease = Lease(
            self.lease_seconds,
            lambda: self.client.renew_turn(self.run_id, turn.id),
            every=_RENEW_SECONDS,
            linger=_LINGER_SECONDS,
        )
        self.shutdown.add_lease(lease)
        try:
            async with recording(self.client, turn) as transcript, lease.kept():
                result = await self._execute_metered(turn, lease, transcript)
                ended = await self._end(turn, result)
        except (InternalError, UnexpectedReply) as error:
            log.warning("Turn %d: could not be ended, and will lapse. %s", turn.number, error)
            return False
        finally:
            self.shutdown.remove_lease(lease)
        log.info("Turn %d: %s. %s", turn.number, ended.state, result.fault or ended.reason or "")
        return result.fault is None or lease.refused or result.over_budget

    async def _end(self, turn: OpenedTurn, result: _Result) -> Turn:
        if deferral := result.deferral:
            return await self.client.defer_turn(
                self.run_id,
                turn.id,
                masked(logs.as_valid_text(deferral.text))[:_REASON_LENGTH],
                until=deferral.until,
                seconds=deferral.seconds,
                needs_human=deferral.needs_human,
            )
        fault = result.fault
        failed, reason = fault is not None, fault and logs.as_valid_text(fault)[:_REASON_LENGTH]
        try:
            return await self.client.end_turn(
                self.run_id, turn.id, result.notes, failed=failed, reason=reason, needs_human=result.stalled
            )
        except TooLarge:
            instead = "[... cut: the notes were too long for this server. Keep them shorter ...]"
            return await self.client.end_turn(self.run_id, turn.id, instead, failed=failed)

    async def _execute_metered(self, turn: OpenedTurn, lease: Lease, transcript: Transcript) -> _Result:
        shelf, payer = ledger.shelf(self.run_id), ledger.Payer(turn.id, self.run_id)
        metering = Metering(self.client, shelf, payer, lease, self.shares, transcript.note)
        try:
            async with metering.running():
                result = await self._execute(turn, lease, transcript, metering)
                await metering.report()
        except OSError as error:
            return _Result(f"The command could not be run: {error}")
        if metering.stop is None or result.fault is None:
            return result
        if metering.stop.unheard:
            return _Result(deferral=metering.deferral)
        return _Result(metering.stop.reason, over_budget=True)

    async def _execute(
        self, turn: OpenedTurn, lease: Lease, transcript: Transcript, metering: Metering
    ) -> _Result:
        agent = self.agent or AgentSpec(command=list(self.argv))
        try:
            workplace = await self.workplace(turn.observation) if self.workplace else None
            with (
                log_folders.in_use("runs", self.run_id, turn.number) as folder,
                # Not in the home, which a sandbox around the command may not let it write to.
                tempfile.TemporaryDirectory(prefix="taskward-", ignore_cleanup_errors=True) as scratch,
            ):
                stdout, stderr, prompt = folder / "stdout.log", folder / "stderr.log", folder / "prompt.md"
                tasks_file = folder / "tasks.jsonl"
                tasks_file.write_bytes(coordinator_digest.task_lines(turn.observation))
                prompt.write_text(await self._prompt(turn, agent, tasks_file), encoding="utf-8")
                environment = self._environment(turn, folder, denials := Path(scratch, "denials"))
                environment[outcomes.VARIABLE] = str(outcome_file := Path(scratch, "outcome.json"))
                environment |= metering.environment
                with invocations.launched(agent, environment, coordinates=True) as launch:
                    sandbox = self.sandbox.for_turn(Path(scratch), folder).opening(metering.folder)
                    sandbox = sandbox.for_agent(launch.scratch)
                    files = stdout, stderr, prompt, workplace
                    async with (
                        metering.counting(agent, launch, stdout) as launch,
                        stalls.watching(lease, agent, stdout, metering) as watch,
                    ):
                        command = Command(
                            launch.argv, launch.environment, *files, self.timeout, [metering.lock], sandbox
                        )
                        parser = agent.driver.parser if agent.driver else None
                        async with transcript.following(command, "command", parser):
                            ending = await self._execute_traced(turn, command, watch.lease)
                if deferral := _deferral(agent, ending, command, outcome_file):
                    return _Result(deferral=deferral)
                complaint, ends, said = _result(agent, ending, stdout, stderr)
                fault = watch.finding or guard.cut_short(denials) or complaint
                wrote_notes = (fault is None or lease.refused) and said.exists()
                notes = logs.read(said, _NOTES_BYTES) if wrote_notes else None
        except (OSError, GitError) as error:
            return _Result(f"The command could not be run: {error}")
        return _Result(fault and f"{fault} The logs are in {folder}{ends}", notes, watch.finding is not None)

    async def _execute_traced(self, turn: OpenedTurn, command: Command, lease: Lease) -> Ending:
        tracer = Tracer(
            self.traces,
            Traceparent.parse(turn.traceparent),
            {"taskward.run.id": self.run_id},
            workspace_of(self.client.token),
        )
        with tracer.span("taskward.command") as span:
            ending = await execute(replace(command, environment=tracer.passed_on(command.environment)), lease)
            span.ends_with(ending)
        return ending

    async def _prompt(self, turn: OpenedTurn, agent: AgentSpec, tasks_file: Path) -> str:
        instructions = {"Your standing instructions": agent.instructions} if agent.instructions else {}
        return coordinator_prompt.as_text(
            turn,
            {**instructions, **self.guidance},
            driven=agent.cli is not None,
            in_checkout=self.workplace is not None,
            wakes_for_all=(await self.client.get_run(self.run_id)).wake is not Wake.DECISIONS,
            tasks_file=str(tasks_file),
        )

    def _environment(self, turn: OpenedTurn, folder: Path, denials: Path) -> dict[str, str]:
        (folder / "observation.json").write_bytes(json_lines.encode(turn.observation))
        return {
            **self.environment,
            "TASKWARD_TOKEN": turn.token,
            "TASKWARD_RUN_ID": self.run_id,
            "TASKWARD_TURN_ID": turn.id,
            "TASKWARD_OBSERVATION_FILE": str(folder / "observation.json"),
            guard.DENIALS: str(denials),
            OUTAGE: f"{self.lease_seconds:g}",
        }

    async def _warn_if_attention_needed(self) -> None:
        run: Run = await self.client.get_run(self.run_id)
        if run.state is not RunState.CLOSED and run.coordinator_status is CoordinatorStatus.NEEDS_ATTENTION:
            log.warning("The run needs a person (%s): see `taskward inbox`.", run.attention_reason)


def _deferral(agent: AgentSpec, ending: Ending, command: Command, file: Path) -> outcomes.Outcome | None:
    declared = outcomes.read(file) if ending.cause is Cause.EXITED else None
    if declared and declared.kind == "defer":
        return declared
    return invocations.refusal(agent.driver, ending, command) if agent.driver else None


def _result(agent: AgentSpec, ending: Ending, stdout: Path, stderr: Path) -> tuple[str | None, str, Path]:
    """Why the command failed, if it did; the ends of its logs; and the file for its notes."""
    if agent.driver is None:
        return None if ending.succeeded else ending.sentence("The command"), logs.ends(stdout, stderr), stdout
    summary, message = invocations.summary_of(agent.driver, stdout), stdout.with_name("message.md")
    if summary.last_message:
        message.write_bytes(summary.last_message.encode(errors="replace"))
    return (
        invocations.complaint(agent.driver, ending, summary),
        invocations.evidence(summary, message, stderr),
        message,
    )


def _triggers(turn: OpenedTurn) -> str:
    return ", ".join(dict.fromkeys(trigger.kind for trigger in turn.triggers))
