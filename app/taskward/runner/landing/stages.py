"""The stage of a team's member: it runs the agent until its work is accepted, or its fix rounds are spent."""

from dataclasses import dataclass

from taskward.git import store as commits
from taskward.git.program import GitError
from taskward.home import make_private_folder
from taskward.runner import guard, logs
from taskward.runner.background import to_the_end
from taskward.runner.execution.endings import Cause
from taskward.runner.file_locks import holding
from taskward.runner.landing import clones, tidying, trials, wording
from taskward.runner.landing.candidates import Lander, Setback, read_head
from taskward.runner.landing.clones import Change, Clone
from taskward.runner.landing.run_folder import RunFolder
from taskward.runner.worker.stages import Stage, StageContext, Verdict
from taskward.wire import Check, State
from taskward.wire.text.wording import count

_WHERE = "Where you work"
_BROKEN_SETUP = "The folder's set-up failed"


def member_stages(run_folder: RunFolder, agent: Stage) -> list[Stage]:
    return [CloneStage(run_folder, agent) if run_folder.store else PlainFolderStage(run_folder, agent)]


@dataclass
class _MemberStage:
    run_folder: RunFolder
    agent: Stage
    name: str = "The task"

    async def _lock_folder(self, context: StageContext) -> int:
        """Waits for the folder's last user, and for that one's snapshot."""
        file = clones.lock_file(self.run_folder, context.task.chain_id)
        lock = await context.afterwards.enter_async_context(holding(file))
        context.holds.append(lock)
        context.environment = self.run_folder.environment(context.environment)
        context.guidance[_WHERE] = wording.where_you_work(self.run_folder)
        if context.sandbox.confines:
            context.guidance[_WHERE] += f"\n\n{wording.IN_A_SANDBOX}"
        return lock

    async def _run_agent(self, context: StageContext, *, is_new: bool) -> Verdict | None:
        context.guidance.pop(_BROKEN_SETUP, None)
        if script := self.run_folder.rules.setup:
            command = await context.execute(trials.shell(script), log_prefix="setup-")
            if not (ending := context.ending).succeeded:
                subject = f"The setup, `{logs.as_valid_text(script)}`,"
                if is_new or not ending.confirmed or ending.cause is not Cause.EXITED:
                    return context.failure(subject, command)
                # The agent's own edits may be the cause, and only it can mend them.
                if context.setback:
                    context.setback += f"\n\n{wording.broken_setup(script)}"
                else:
                    output = logs.ends(command.stdout, command.stderr)
                    context.guidance[_BROKEN_SETUP] = ending.sentence(subject) + output
        if verdict := await self.agent.run(context):
            return verdict
        if not context.ending.confirmed or guard.cut_short(context.denials_file):
            return context.failure(self.agent.name)
        return None

    async def _send_back(self, context: StageContext, text: str, check: Check | None) -> Verdict | None:
        """Fails the task if it has had its rounds."""
        rounds = self.run_folder.rules.fix_rounds
        if context.round >= rounds:
            said = f"Its work was not accepted, after {count(rounds, 'fix round')}. The last cause:\n\n{text}"
            return Verdict(State.FAILED, said, context.output, check, declared=True)
        context.round, context.setback = context.round + 1, text
        await context.note(f"Fix round {context.round} of {rounds}. {text}")
        return None


@dataclass
class CloneStage(_MemberStage):
    async def run(self, context: StageContext) -> Verdict | None:
        clone = Clone(self.run_folder, context.task.chain_id, await self._lock_folder(context))
        context.afterwards.push_async_callback(tidying.after_attempt, context, clone)
        try:
            head = await read_head(context)
            is_new = await to_the_end(lambda: clone.take(context.task, head))
            context.working_folder, context.memory_folder = clone.checkout.folder, clone.memory_folder
            context.setback, context.round = clone.state.setback, clone.state.fix_rounds
            while (verdict := await self._round(context, clone, is_new=is_new)) is None:
                is_new = False
        except GitError as error:
            return Verdict(State.FAILED, logs.as_valid_text(error), context.output)
        return verdict

    async def _round(self, context: StageContext, clone: Clone, *, is_new: bool) -> Verdict | None:
        await to_the_end(lambda: clone.note(unsaved=True, fix_rounds=context.round))
        if verdict := await self._run_agent(context, is_new=is_new):
            return verdict
        if clone.state.setback:
            await to_the_end(lambda: clone.note(setback=None))
        change = await to_the_end(clone.change)
        outcome = await self._judge(context, clone, change)
        if isinstance(outcome, Verdict):
            return outcome
        text = await to_the_end(lambda: _set_back(clone, change, outcome))
        return await self._send_back(context, text, outcome.check)

    async def _judge(self, context: StageContext, clone: Clone, change: Change) -> Verdict | Setback:
        if change.left_out:
            return Setback(wording.left_out(change.left_out))
        if clone.history.rebasing:
            return Setback(wording.HALF_REBASED)
        if change.empty:
            # Asked once: an agent may well have tried something, and dropped it.
            if change.own_commits and context.setback is None and self.run_folder.rules.fix_rounds:
                return Setback(wording.STRANDED)
            return Verdict(
                State.COMPLETED, wording.accepted(None, context.round), context.output, unchanged=True
            )
        span = change.start, change.commit
        if paths := await to_the_end(lambda: clone.store.changed_among(*span, self.run_folder.protected)):
            head = await read_head(context)
            return Setback(wording.protected(paths, head), head)
        if places := await to_the_end(lambda: commits.markers_added(clone.checkout.git, *span)):
            return Setback(wording.markers(places))
        with context.span("landing") as landing:
            outcome = await Lander(context, self.run_folder, clone, change).land()
            landing.failed = isinstance(outcome, Setback) or outcome.state is not State.COMPLETED
        return outcome


def _set_back(clone: Clone, change: Change, setback: Setback) -> str:
    """Readies the clone for its agent's fix. The text is kept for whichever attempt comes next."""
    clone.history.remove_locks()
    merge = clone.catch_up(setback.head, change) if setback.head else None
    parts = [setback.text, wording.conflict(merge) if merge and merge.conflicts else None]
    clone.note(setback=(text := "\n\n".join(filter(None, parts))))
    return text


@dataclass
class PlainFolderStage(_MemberStage):
    """For a team without git. The folder is the only copy of the work, so it stays."""

    async def run(self, context: StageContext) -> Verdict | None:
        await self._lock_folder(context)
        holder = clones.holder_of(self.run_folder, context.task.chain_id)
        folder = context.working_folder = self.run_folder.files_in(holder)
        context.memory_folder = holder / "memory"
        if is_new := not context.memory_folder.exists():
            make_private_folder(folder)
            await to_the_end(lambda: self.run_folder.copy_into(folder))
            make_private_folder(context.memory_folder)
        while (
            verdict := await self._run_agent(context, is_new=is_new) or await self._check(context)
        ) is None:
            is_new = False
        return verdict

    async def _check(self, context: StageContext) -> Verdict | None:
        done = f"Its files are in {context.working_folder}"
        if (script := self.run_folder.rules.check) is None:
            return Verdict(State.COMPLETED, done, context.output)
        command = await context.execute(trials.shell(script), log_prefix="check-")
        ending, subject = context.ending, f"The check, `{logs.as_valid_text(script)}`,"
        if ending.succeeded:
            return Verdict(State.COMPLETED, done, context.output, Check(script, 0))
        if not ending.confirmed or ending.cause not in (Cause.EXITED, Cause.TIMEOUT):
            return context.failure(subject, command)
        output = logs.ends(command.stdout, command.stderr)
        return await self._send_back(context, f"{ending.sentence(subject)} Fix the cause.{output}", None)
