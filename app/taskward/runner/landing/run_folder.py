"""A run's folder in the home: its rules, its checkouts and its landing queue."""

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from taskward.git.checkout import Checkout
from taskward.git.program import GitError
from taskward.git.repository import Repository
from taskward.git.store import Settings, Store
from taskward.home import Home, make_private_folder, write_line
from taskward.runner.landing.variables import outside_of
from taskward.runner.sandbox.rules import Sandbox

TEAM_FILE = "taskward.toml"
# `spent` ignores a stop until it has handed its call over, and Python takes a while to start.
_LAUNCHER = '''#!/bin/sh
if [ "$1" = spent ]; then trap '' TERM; fi
exec {python} -P -m taskward "$@"'''


class Rules(msgspec.Struct, frozen=True):
    """The team file's keys of the same names."""

    check: str | None = None
    setup: str | None = None
    copy: list[str] = []
    protect: list[str] = []
    fix_rounds: int = 2
    check_concurrency: int = 1


class _Stored(msgspec.Struct, frozen=True):
    project: str
    rules: Rules
    common: str | None = None
    settings: Settings | None = None


@dataclass(frozen=True)
class RunFolder:
    path: Path
    # The user's checkout.
    project: Path
    rules: Rules
    # None for a team that works in plain folders.
    store: Store | None

    @staticmethod
    def path_of(run_id: str, workspace: str | None = None) -> Path:
        return Home.locate().records(workspace) / "runs" / run_id

    @classmethod
    def create(cls, path: Path, project: Path, repository: Repository | None, rules: Rules) -> "RunFolder":
        """Called again, it takes the new rules, and keeps the git settings from before any agent ran."""
        stored = _Stored(str(project), rules)
        if repository is not None and path.resolve().is_relative_to(repository.root):
            raise GitError(
                f"Agents would work inside your checkout, in {path}. Set TASKWARD_HOME outside it."
            )
        make_private_folder(path / "bin")
        if repository is not None:
            earlier = cls.open(path).store if (path / "landing.json").exists() else None
            settings = earlier.settings if earlier else Settings.of(repository)
            Store(repository, settings, path / "git").create(f"/{Path(each)}" for each in rules.copy)
            stored = _Stored(str(repository.root), rules, str(repository.common), settings)
        # Only this goes on an agent's PATH. The folder that holds it may be the user's own environment.
        launcher = _LAUNCHER.format(python=shlex.quote(sys.executable))
        write_line(path / "bin/taskward", launcher)
        (path / "bin/taskward").chmod(0o700)
        write_line(path / "landing.json", msgspec.json.encode(stored).decode())
        return cls.open(path)

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        stored = msgspec.json.decode((path / "landing.json").read_bytes(), type=_Stored)
        project, store = Path(stored.project), None
        if stored.common and stored.settings:
            store = Store(Repository(project, Path(stored.common)), stored.settings, path / "git")
        return cls(path, project, stored.rules, store)

    @property
    def repository(self) -> Repository | None:
        return self.store.repository if self.store else None

    @property
    def protected(self) -> list[str]:
        return [f"/{TEAM_FILE}", *self.rules.protect]

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The variables for a command, `setup` or the check."""
        kept = outside_of(self.project, inherited)
        path = [str(self.path / "bin"), *(kept.get("PATH") or os.defpath).split(os.pathsep)]
        return kept | {"PATH": os.pathsep.join(dict.fromkeys(path))}

    def sandbox(self, team: Sandbox) -> Sandbox:
        """The sandbox for a command, `setup` or the check, each of which sees only its own folder here."""
        shown = [self.path / "bin"]
        if team.confines and self.store is None:
            # Without git, a task's folder is its result, which later tasks and the coordinator read.
            shown.append(self.path / "chains")
            make_private_folder(shown[-1])
        return replace(team.showing(*shown), run_folder=str(self.path.resolve()))

    def files_in(self, holder: Path) -> Path:
        """A checkout has the project's own name, since some tools name things after their folder."""
        return holder / "files" / (self.project.name or "project")

    def checkout_in(self, holder: Path) -> Checkout:
        assert self.store
        return Checkout(self.store, self.files_in(holder), holder / "index")

    def copy_into(self, folder: Path) -> None:
        """Copies the user's files that git doesn't have. A link is followed, so none leads back to them."""

        def leads_out(source: Path) -> bool:
            """An agent's commit may have a link where the copy would go."""
            target = folder / source.relative_to(self.project)
            return not Path(os.path.realpath(target)).is_relative_to(folder.resolve())

        for pattern in self.rules.copy:
            named = self.project / pattern
            for source in [named] if named.exists() else self.project.glob(pattern):
                if leads_out(source):
                    continue
                (target := folder / source.relative_to(self.project)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                if source.is_dir():
                    shutil.copytree(
                        source,
                        target,
                        ignore=lambda at, names: [name for name in names if leads_out(Path(at, name))],
                        copy_function=_copy_new,
                        ignore_dangling_symlinks=True,
                        dirs_exist_ok=True,
                    )
                else:
                    _copy_new(source, target)


def _copy_new(source: str | Path, target: str | Path) -> None:
    """A file of the commit stays as it is there, whatever the user has done to theirs."""
    if not os.path.lexists(target):
        shutil.copy2(source, target)
