"""What is checked before any model is called."""

import os
import secrets
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, chdir
from dataclasses import dataclass
from pathlib import Path, PurePath

from taskward.client.endpoint import Address
from taskward.git.repository import Repository
from taskward.home import own_workspace
from taskward.runner import environment
from taskward.runner.agents import spec
from taskward.runner.execution.endings import Cause
from taskward.runner.execution.processes import now
from taskward.runner.landing import trials
from taskward.runner.landing.run_folder import Rules, RunFolder
from taskward.runner.landing.trials import Step, Trial
from taskward.team import sandboxing
from taskward.team.errors import TeamError
from taskward.team.file.schema import FILE_NAME, AgentTable
from taskward.team.project import Project
from taskward.team.run_files import RunFiles
from taskward.wire.text.readable import excerpt
from taskward.wire.workspaces.names import DEFAULT

TRIAL_PREFIX = "trial-"
_CANNOT_RUN = (126, 127)
_SHORT_QUOTE = 800
_MOST_PATHS = 5
_FRESH_SECONDS = 300

_FAILS_AT_THE_START = """The check, `{check}`, already fails on commit {commit}, before any task. \
Nothing lands unless the whole check passes, so the first task to land must make all of it pass. \
Send that task first, and make the others depend on it. This no longer applies once something has landed.

{output}"""


@asynccontextmanager
async def scratch_folder(root: Path, repository: Repository | None, rules: Rules) -> AsyncIterator[RunFolder]:
    """A run's folder with no run. It is locked, so that `clean` can tell if a crash has left it behind."""
    files = RunFiles.of(TRIAL_PREFIX + secrets.token_hex(6))
    async with files.served():
        try:
            yield RunFolder.create(files.path, root, repository, rules)
        finally:
            shutil.rmtree(files.path, ignore_errors=True)


def variables_for(folder: RunFolder) -> dict[str, str]:
    """What a task's commands would get, apart from the task and the server."""
    variables = environment.inherited(Address.locate().url, "")
    del variables["TASKWARD_URL"]
    if own_workspace() != DEFAULT:
        # With no token, and no sign of a runner, a `taskward` in the check would act as `default`'s admin.
        variables["TASKWARD_RUN_ID"] = folder.path.name
    return folder.environment(variables)


@dataclass
class LastTrial:
    """Spares a standing `up` a second trial of a commit that it has only just tried."""

    announced: sandboxing.Choice | None = None
    _tried: tuple[str, Rules] | None = None
    _trial: Trial | None = None
    _at: float = 0

    def of(self, commit: str, rules: Rules) -> Trial | None:
        return self._trial if self._tried == (commit, rules) and now() - self._at < _FRESH_SECONDS else None

    def keep(self, commit: str, rules: Rules, trial: Trial) -> None:
        self._tried, self._trial, self._at = (commit, rules), trial, now()


async def check(
    project: Project, rules: Rules, commit: str | None, say: Callable[[str], None], last: LastTrial
) -> dict[str, str]:
    """Raises `TeamError` if the team could not work. Returns what the coordinator should be told."""
    async with scratch_folder(project.root, project.repository, rules) as folder:
        variables = variables_for(folder)
        for name, agent in project.team.agents.items():
            if fault := _agent_fault(project, agent, commit, variables):
                raise TeamError(f"{name} cannot run. {fault}")
        for path in project.team.copy:
            if not ((project.root / path).exists() or any(project.root.glob(path))):
                raise TeamError(
                    f"`copy` names {path}, which is not in {project.root}. Make it, or edit {FILE_NAME}."
                )
        choice = sandboxing.choose(project)
        if last.announced is not choice:
            last.announced = choice
            say(choice.remark)
        if commit is None:
            return {}
        if trial := last.of(commit, rules):
            return _judge(trial, rules, commit, lambda said_already: None)
        say(
            f"Trying {'the setup and ' if rules.setup else ''}the check on a clean checkout of {commit[:10]}."
        )
        trial = await trials.try_commit(
            folder, commit, variables, project.team.timeout_seconds, choice.sandbox
        )
    guidance = _judge(trial, rules, commit, say)
    last.keep(commit, rules, trial)
    return guidance


def _agent_fault(
    project: Project, agent: AgentTable, commit: str | None, variables: dict[str, str]
) -> str | None:
    team, repository = project.team, project.repository
    # The coordinator's checkout gets no copies and no setup.
    copies, is_set_up = ([], False) if agent is team.coordinator else (team.copy, bool(team.setup))
    for word in project.files_named_by(agent) if repository else []:
        assert repository
        path = PurePath(os.path.normpath(word))
        if ".." in path.parts:
            return f"{word} is outside the repository, and so not beside its checkout. Give its whole path."
        committed = repository.git("ls-tree", "--name-only", commit or "HEAD", "--", f":(literal){path}")
        copied = any(path.is_relative_to(each) or path.match(each) for each in copies)
        if not (committed or copied or (is_set_up and repository.git.succeeds("check-ignore", "--", word))):
            return f"{word} is not in the commit that it starts from, so its checkout lacks it. Commit it."
    agent_spec = project.spec_of(agent)
    program = agent_spec.argv[0]
    if is_set_up and "/" in program and not (os.path.isabs(program) or (project.root / program).exists()):
        return None  # The setup may make it.
    with chdir(project.root):
        fault = spec.fault(agent_spec, variables)
    if (
        fault
        and "/" not in program
        and (found := shutil.which(program))
        and project.root in Path(found).parents
    ):
        fault += f" {found} is inside your checkout, which is kept off the agents' PATH. Give its whole path."
    return fault


def _judge(trial: Trial, rules: Rules, commit: str, say: Callable[[str], None]) -> dict[str, str]:
    setup, check, where = trial.setup, trial.check, f"on a clean checkout of {commit[:10]}"
    if setup and not setup.ending.succeeded:
        ending = _ending("`setup`", setup)
        raise TeamError(f"{ending} It must succeed {where}. Mend it in {FILE_NAME}.", setup.output)
    if setup and setup.changes:
        raise TeamError(
            f"`setup` leaves changes that git sees, and every task would commit: {_some(setup.changes)}. "
            "Commit a .gitignore that lists them, or change `setup`."
        )
    if check is None:
        return {}
    if check.ending.cause is not Cause.EXITED or check.ending.status in _CANNOT_RUN:
        advice = (
            "Mend `check`, or add a `setup` that installs what it needs. Your own environment is not used."
        )
        if check.ending.cause is Cause.TIMEOUT:
            advice = "Raise `timeout`, or choose a `check` that ends by itself."
        raise TeamError(f"The check cannot run {where}. {_ending('It', check)} {advice}", check.output)
    if check.changes:
        say(
            f"The check leaves files that git sees: {_some(check.changes)}. An agent that runs it may commit "
            "them, unless your .gitignore lists them."
        )
    if check.ending.succeeded:
        say("The check passes.")
        return {}
    say(
        f"The check already fails {where}, so the first task to land must make all of it pass. "
        f"If that is not the goal, press Ctrl-C. {_ending('It', check)}\n"
        + excerpt(check.output, _SHORT_QUOTE)
    )
    told = _FAILS_AT_THE_START.format(check=rules.check, commit=commit[:10], output=check.output.strip())
    return {"The check fails at the start": told}


def _ending(subject: str, step: Step) -> str:
    return step.ending.sentence(subject).replace("--timeout", "`timeout`")


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _MOST_PATHS} more" if len(paths) > _MOST_PATHS else ""
    return ", ".join(paths[:_MOST_PATHS]) + more
