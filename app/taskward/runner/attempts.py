"""One claimed task, from its claim to its report: set up, run, check, and say how it went."""

import asyncio
import json
import logging
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from taskward.client import AsyncClient
from taskward.client.errors import (
    ApiError,
    Fenced,
    InvalidTransition,
    NotFound,
    TaskwardError,
    TooLarge,
    UnexpectedReply,
)
from taskward.runner import log_folders, logs, outcomes, prompts, recovery
from taskward.runner.endings import Cause, Ending
from taskward.runner.leases import Lease, beside
from taskward.runner.records import Journal
from taskward.runner.supervision import Command, execute
from taskward.wire import FILE_PREFIX, Artifact, Check, ReceiptState, State, Task

# As JSON. With a message and a plan, it stays under the 4 MiB that a request may have by default.
_OUTPUT_BYTES = 3 << 20
_LEAST_OUTPUT_BYTES = 256
# Beside a file that has the whole. It fits in a dependent's prompt.
_ENDS_BYTES = 64 << 10
_UPLOAD_SECONDS = 300.0
_NOT_OURS = (Fenced, InvalidTransition, NotFound)

log = logging.getLogger("taskward.runner")


@dataclass(frozen=True)
class Recipe:
    argv: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    lease_seconds: float
    timeout: float | None = None
    setup: str | None = None
    check: str | None = None


@dataclass(frozen=True)
class _Verdict:
    state: State
    message: str | None = None
    output: Path | None = None
    check: Check | None = None
    plan: str | None = None
    needs_human: bool = False


class Attempt:
    _logs: Path

    def __init__(self, client: AsyncClient, journal: Journal, recipe: Recipe, task: Task) -> None:
        self._client = client
        self._recipe = recipe
        self._task = task
        self._record = journal.path_of(task.id, task.fence)
        self._environment = dict(recipe.environment)
        self._ending = Ending(Cause.NOT_STARTED)
        self._taken: Task | None = None
        self.lease = Lease(recipe.lease_seconds, lambda: client.heartbeat(task.id, task.fence))

    async def run(self) -> State | None:
        """Returns the state that it gave the task, or None if the task was taken away."""
        log.info("Task %s: started. %s", self._task.id, self._task.subject or "")
        async with beside(self._watch()) as watcher:
            async with self.lease.kept():
                state = await self._work_and_report()
            if state is None:
                await self._hand_back(watcher)
        if self._ending.confirmed:
            self._record.unlink(missing_ok=True)
        return state

    async def _watch(self) -> None:
        task = self._task
        try:
            while task.state is State.WORKING and task.fence == self._task.fence:
                task = await self._newer(task)
        except TaskwardError as error:
            return self.lease.stop(str(error))
        self._taken = task
        self.lease.stop(f"The task is {task.state}.")
        if task.handoff_id:
            with suppress(TaskwardError):
                await self._client.report_stop(task.handoff_id, ReceiptState.YIELDING, self._task.fence)
        return None

    async def _newer(self, task: Task) -> Task:
        try:
            return await self._client.get_task(task.id, after_version=task.version, wait=30)
        except TaskwardError as error:
            if isinstance(error, ApiError) and error.status < 500:
                raise
            await asyncio.sleep(1)
            return task

    async def _work_and_report(self) -> State | None:
        with ExitStack() as until_reported:
            verdict = await self._work(until_reported)
            # To end a task is to say that nothing of it runs, and a retry would start at once.
            return await self._report(verdict) if self._ending.confirmed and not self._taken else None

    async def _work(self, stack: ExitStack) -> _Verdict:
        try:
            self._logs = stack.enter_context(log_folders.in_use("tasks", self._task.id, self._task.fence))
            # Not in the home: an agent's sandbox commonly lets it write only here and in its own folder.
            with tempfile.TemporaryDirectory(prefix="taskward-", ignore_cleanup_errors=True) as scratch:
                outcome_file = Path(scratch) / "outcome.json"
                await self._prepare(outcome_file)
                return await self._stages(outcome_file)
        except (OSError, TaskwardError) as error:
            return _Verdict(State.FAILED, f"The worker could not run the task: {error}")

    async def _prepare(self, outcome_file: Path) -> None:
        task = self._task
        briefing = await prompts.gather(self._client, task)
        (self._logs / "task.json").write_bytes(prompts.as_json(task, briefing))
        (self._logs / "prompt.md").write_text(prompts.as_text(task, briefing), encoding="utf-8")
        self._environment |= {
            "TASKWARD_TOKEN": (await self._client.issue_task_token(task.id, task.fence)).token,
            "TASKWARD_TASK_ID": task.id,
            "TASKWARD_CHAIN_ID": task.chain_id,
            "TASKWARD_FENCE": str(task.fence),
            "TASKWARD_TASK_FILE": str(self._logs / "task.json"),
            outcomes.VARIABLE: str(outcome_file),
            **({"TASKWARD_RUN_ID": task.run_id} if task.run_id else {}),
        }

    async def _stages(self, outcome_file: Path) -> _Verdict:
        recipe, folder = self._recipe, None
        if recipe.setup is not None:
            setup = await self._execute("setup-", ["/bin/sh", "-c", recipe.setup], None)
            if not self._ending.succeeded:
                return _Verdict(State.FAILED, self._failure("--setup", setup))
            named = logs.tail(setup.stdout, 8192).strip().rpartition("\n")[2].strip()
            if not (named and (folder := Path(named).absolute()).is_dir()):
                fault = f"--setup must print the folder to work in as its last line, but printed {named!r}."
                return _Verdict(State.FAILED, fault + logs.ends(setup.stdout, setup.stderr))

        command = await self._execute("", recipe.argv, folder, self._logs / "prompt.md")
        if self._ending.cause is Cause.EXITED and (outcome := outcomes.collect(outcome_file)):
            return _as_asked(outcome, command.stdout)
        if not self._ending.succeeded:
            return _Verdict(State.FAILED, self._failure("The command", command))
        if recipe.check is None:
            return _Verdict(State.COMPLETED, output=command.stdout)

        checker = await self._execute("check-", ["/bin/sh", "-c", recipe.check], folder)
        status = self._ending.status if self._ending.cause is Cause.EXITED else None
        check = (
            None
            if status is None
            else Check(logs.shown(recipe.check), status if status >= 0 else 128 - status)
        )
        if not self._ending.succeeded:
            return _Verdict(State.FAILED, self._failure("--check", checker), command.stdout, check)
        return _Verdict(State.COMPLETED, output=command.stdout, check=check)

    async def _execute(
        self, prefix: str, argv: Sequence[str], folder: Path | None, stdin: Path | None = None
    ) -> Command:
        stdout, stderr = self._logs / f"{prefix}stdout.log", self._logs / f"{prefix}stderr.log"
        command = Command(argv, self._environment, stdout, stderr, stdin, folder, self._recipe.timeout)
        self._ending = await execute(command, self.lease, self._record)
        return command

    def _failure(self, subject: str, command: Command) -> str:
        why = f" {self.lease.stop_reason}" if self._ending.cause is Cause.TOLD else ""
        ends = logs.ends(command.stdout, command.stderr)
        return f"{self._ending.sentence(subject)}{why}{ends}\n\nThe logs are in {self._logs}"

    async def _report(self, verdict: _Verdict) -> State | None:
        try:
            try:
                await self._send(verdict)
            except _NOT_OURS:
                raise
            except (ApiError, OSError) as refusal:
                said = f"The task could not be reported as {verdict.state}: {refusal}"
                ends = logs.ends(verdict.output, self._logs / "stderr.log") if verdict.output else ""
                await self._send(verdict := _Verdict(State.FAILED, said + ends))
        except _NOT_OURS:
            return None
        log.info("Task %s: %s. %s", self._task.id, verdict.state, (verdict.message or "").partition("\n")[0])
        return verdict.state

    async def _send(self, verdict: _Verdict) -> None:
        if (stdout := verdict.output) is None:
            return await self._patch(verdict, None)
        if stdout.stat().st_size <= _OUTPUT_BYTES and _fits(output := logs.read(stdout, _OUTPUT_BYTES)):
            with suppress(TooLarge):
                return await self._patch(verdict, output)
        whole = await self._store(stdout)
        room = _ENDS_BYTES if whole else _OUTPUT_BYTES
        while True:
            # Escapes can make text six times as long, and a server may have a lower limit.
            if _fits(output := logs.read(stdout, room, whole.file if whole else None)):
                try:
                    return await self._patch(verdict, output, whole)
                except TooLarge:
                    if room < _LEAST_OUTPUT_BYTES or not output:
                        raise
            room //= 2

    async def _store(self, stdout: Path) -> Artifact | None:
        try:
            # A proxy may refuse a large body by hanging up, which would be retried for ever.
            async with asyncio.timeout(_UPLOAD_SECONDS):
                stored = await self._client.put_file(stdout, media_type="text/plain")
        except (ApiError, UnexpectedReply, TimeoutError) as refusal:
            log.warning(
                "Task %s: its output is cut, since it could not be stored. %s", self._task.id, refusal
            )
            return None
        return Artifact("output", "text/plain", file=FILE_PREFIX + stored.id)

    async def _patch(self, verdict: _Verdict, output: str | None, whole: Artifact | None = None) -> None:
        given: dict[str, Any] = {"message": verdict.message and logs.shown(verdict.message)}
        given |= {"fence": self._task.fence, "check": verdict.check, "artifacts": [whole] if whole else None}
        if verdict.state is State.COMPLETED:
            await self._client.complete(self._task.id, output, **given)
            return
        given |= {"output": output or None}
        if verdict.state is State.FAILED:
            await self._client.fail(self._task.id, **given)
        elif verdict.plan is None:
            await self._client.ask(self._task.id, needs_human=verdict.needs_human, **given)
        else:
            await self._client.propose(self._task.id, verdict.plan, needs_human=verdict.needs_human, **given)

    async def _hand_back(self, watcher: asyncio.Task[None]) -> None:
        """Answers the task's receipt. After a stop that is in doubt, the lease's lapse will open one."""
        if not self._ending.confirmed:
            said = logs.shown(self._ending.sentence("The command"))
            log.warning("Task %s: %s", self._task.id, said)
            with suppress(*_NOT_OURS):
                await self._client.note(self._task.id, said, fence=self._task.fence)
        # So that `yielding` comes first, but a watch that hangs on a dead connection holds nothing up.
        await asyncio.wait([watcher], timeout=1 if self._ending.confirmed else None)
        with suppress(NotFound):
            task = self._taken or await self._client.get_task(self._task.id)
            if task.handoff_id:
                await recovery.report_stop(self._client, task.handoff_id, self._task.fence, self._ending)
            else:
                log.info("Task %s: given up, since it is %s.", task.id, task.state)


def _fits(output: str) -> bool:
    return len(json.dumps(output, ensure_ascii=False).encode()) <= _OUTPUT_BYTES + 4096


def _as_asked(outcome: outcomes.Outcome, stdout: Path) -> _Verdict:
    if outcome.kind == "fail":
        return _Verdict(State.FAILED, outcome.text, stdout)
    if outcome.kind == "ask":
        return _Verdict(State.INPUT_REQUIRED, outcome.text, stdout, needs_human=outcome.needs_human)
    return _Verdict(
        State.INPUT_REQUIRED,
        "Is this plan approved?",
        stdout,
        plan=outcome.text,
        needs_human=outcome.needs_human,
    )
