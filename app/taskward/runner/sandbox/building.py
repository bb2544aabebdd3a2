"""Makes the sandbox for a runner's commands, once, before any of them has run."""

import fcntl
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from platformdirs import user_data_path

import taskward
from taskward.git.program import Git, GitError
from taskward.git.repository import Repository
from taskward.home import Home, make_private_folder
from taskward.runner.sandbox import mounts
from taskward.runner.sandbox.mounts import Access
from taskward.runner.sandbox.places import Places
from taskward.runner.sandbox.rules import SCRATCHES, Sandbox, resolved
from taskward.variables import unwrapped, unwrapped_path

_TRIAL_SECONDS = 20
_NAMESPACES = (
    "It needs user namespaces. On Ubuntu, allow them to bwrap with AppArmor's profile "
    "bwrap-userns-restrict; on other systems, see the sysctl user.max_user_namespaces. A container must be "
    "started with the right to make them."
)


class Unavailable(Exception):
    """There can be no sandbox on this machine. Its text says why, and how to get one."""


class Refused(Exception):
    """The sandbox could not keep its promises with these settings. Its text says what to change."""


def working_bubblewrap() -> str:
    if sys.platform != "linux":
        raise Unavailable("The sandbox needs Linux. Run Taskward in a Linux virtual machine to have it.")
    if (found := shutil.which("bwrap")) is None:
        raise Unavailable(
            "bubblewrap is not installed. Install it, as with `apt install bubblewrap` or "
            "`dnf install bubblewrap`."
        )
    program = os.path.realpath(found)
    if complaint := _complaint(mounts.isolation(program)):
        raise Unavailable(f"bubblewrap does not work here ({complaint}). {_NAMESPACES}")
    return program


def sandbox_for(
    environment: Mapping[str, str],
    *,
    writable: Sequence[Path] = (),
    checkout: Path | None = None,
    workplace: Path | None = None,
    clis: Collection[str | None] = (),
) -> Sandbox:
    """`checkout` is the user's, which no command may change. `workplace` is a worker's own folder."""
    program, places, home = working_bubblewrap(), Places(environment, clis), Home.locate()
    asked = [*writable, *([workplace] if workplace else [])]
    try:
        make_private_folder(home.path)
        scratches = _scratches_in(tempfile.gettempdir())
        # Other runners of this user may have the usual home and the usual temporary folder.
        others = [user_data_path("taskward", appauthor=False)]
        with suppress(OSError, Refused):
            others.append(_scratches_in("/tmp"))
        usual = resolved(*places.temporary(), *places.caches())
        own_home = resolved(places.at("$HOME"))
        git_files, git_folders = _git_settings(places, checkout or workplace)
        guarded = [*_own_code(), *git_files, *git_folders, *_checkouts(checkout)]
        sandbox = Sandbox(
            program,
            writable=usual,
            logins=resolved(*places.logins()),
            guarded=resolved(*guarded),
            hidden=resolved(home.path, scratches, *others),
            database=_database(home),
            scratches=str(scratches),
        )
        _check_database_and_home(sandbox, resolved(*places.temporary(), *filter(None, [workplace])), own_home)
        for path in asked:
            _check_writable(sandbox, path, own_home)
        # These may lie in a writable folder, and a person's own tools would run what is put there.
        others_code = [*_programs(workplace), *places.settings(), places.at("$HOME")]
        # A worker may be given a part of a repository, such as one worktree. The rest is still the user's.
        others_code += [each for each in _checkouts(workplace) if not _is_in(each, asked)]
        opened = resolved(*places.temporary(), *asked)
        sandbox = replace(
            sandbox,
            writable=usual + resolved(*asked),
            guarded=sandbox.guarded + tuple(each for each in resolved(*others_code) if each not in opened),
        )
        _make_missing(sandbox, writable, git_files, git_folders)
        complaint = _complaint(mounts.arguments(sandbox, Path("/")))
    except (OSError, GitError) as error:
        complaint = str(error).rstrip(".")
    if complaint:
        raise Refused(f"The sandbox can't be set up: {complaint}.")
    return sandbox


def settle_into(sandbox: Sandbox) -> None:
    """Keeps this process, a runner, away from what its commands can write."""
    if sandbox.scratches is None:
        return
    make_private_folder(Path(sandbox.scratches))
    # systemd clears old folders out of /tmp, unless they are locked.
    fcntl.flock(os.open(sandbox.scratches, os.O_RDONLY), fcntl.LOCK_SH)
    tempfile.tempdir = sandbox.scratches
    # `python -m` puts the working folder there, and a module may yet be imported.
    sys.path[:] = [each for each in sys.path if Path(each).resolve() != Path.cwd()]


def _complaint(arguments: list[str]) -> str | None:
    try:
        tried = subprocess.run(
            [*arguments, "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"bwrap did not start in {_TRIAL_SECONDS} seconds"
    except OSError as error:
        return f"bwrap: {error.strerror}"
    said = " ".join(tried.stderr.decode(errors="replace").split()).rstrip(".")[:300]
    return (said or f"bwrap exited with {tried.returncode}") if tried.returncode else None


def _scratches_in(temporary: str) -> Path:
    """One folder for all of a user's runners, so that it hides scratch folders that are made later too."""
    folder = Path(temporary, f"{SCRATCHES}{os.geteuid()}").absolute()
    folder.mkdir(mode=0o700, exist_ok=True)
    if not stat.S_ISDIR((found := folder.lstat()).st_mode) or found.st_uid != os.geteuid():
        raise Refused(f"{folder} is not a folder of your own. Have it removed.")
    return folder


def _database(home: Home) -> str | None:
    # The server reads its settings in any letter case.
    url = next((value for name, value in os.environ.items() if name.upper() == "TASKWARD_DATABASE_URL"), "")
    named = re.fullmatch(r"sqlite(?:\+\w+)?:///([^?]+).*", unwrapped(url))
    file = Path(unwrapped_path(named[1])).expanduser() if named else home.database
    return None if file.resolve().is_relative_to(home.path.resolve()) else resolved(file)[0]


def _own_code() -> list[Path]:
    """What runners, keepers and the server load, outside the sandbox."""
    searched = [Path(each) for each in sys.path if Path(each).resolve() != Path.cwd()]
    # Only a virtual environment is guarded whole. Any other prefix may be all of /usr.
    installed = [Path(sys.prefix)] if sys.prefix != sys.base_prefix else []
    return [*installed, Path(sys.executable).resolve().parent, Path(taskward.__file__).parent, *searched]


def _programs(workplace: Path | None) -> list[Path]:
    folders = map(Path, filter(os.path.isabs, os.get_exec_path()))
    return [each for each in folders if not _is_in(each, [workplace])]


def _git_settings(places: Places, project: Path | None) -> tuple[list[Path], list[Path]]:
    """The files and the folders from which the user's git takes settings and hooks."""
    files, folders = [places.at("$HOME/.gitconfig")], [places.at("$XDG_CONFIG_HOME/git")]
    files += map(Path, filter(None, map(os.environ.get, ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"))))
    # A plain worker needs no git.
    with suppress(GitError):
        git = Git(project or Path("/"))
        listed = git.paths("config", "--list", "--show-origin", "-z")
        for origin, entry in zip(listed[::2], listed[1::2], strict=True):
            key, _, value = entry.partition("\n")
            if origin.startswith("file:"):
                files.append(file := git.folder / origin.removeprefix("file:"))
                if re.fullmatch(r"include(if\..+)?\.path", key):
                    files.append(file.parent / os.path.expanduser(value))
                elif key == "core.hookspath" and os.path.isabs(hooks := os.path.expanduser(value)):
                    folders.append(Path(hooks))
    if project and (project / ".git").is_dir():
        folders.append(project / ".git/hooks")
    return [file for file in files if not file.is_char_device()], [
        f for f in folders if not f.is_char_device()
    ]


def _is_in(path: Path, folders: Sequence[Path | None]) -> bool:
    return any(folder and path.resolve().is_relative_to(folder.resolve()) for folder in folders)


def _checkouts(folder: Path | None) -> list[Path]:
    """The folder, every worktree of its repository, and their git folder."""
    if folder is None:
        return []
    found = [folder]
    with suppress(GitError):
        repository = Repository.find(folder)
        listed = repository.git.paths("worktree", "list", "--porcelain", "-z")
        found += [Path(each.removeprefix("worktree ")) for each in listed if each.startswith("worktree ")]
        found.append(repository.common)
    return found


def _check_database_and_home(sandbox: Sandbox, needed: Sequence[str], own_home: Sequence[str]) -> None:
    for folder in (*needed, *own_home):
        if Path(folder).is_relative_to(home := sandbox.hidden[0]):
            raise Refused(
                f"The sandbox hides Taskward's home, {home}, and commands need {folder}. "
                "Set TASKWARD_HOME to a folder of its own."
            )
    if sandbox.database and (folder := os.path.dirname(sandbox.database)) in (*needed, "/"):
        raise Refused(
            f"The sandbox can't hide the database {sandbox.database}, since commands need {folder}. "
            "Move it to a folder of its own, and change TASKWARD_DATABASE_URL."
        )


def _check_writable(sandbox: Sandbox, asked: Path, own_home: Sequence[str]) -> None:
    path = Path(resolved(asked)[0])
    stores = (sandbox.database, f"{sandbox.database}.workspaces") if sandbox.database else ()
    if str(path) in ("/", *own_home):
        cause = "a command could then change your git configuration and your shell's. Name a folder inside it"
    elif any(path.is_relative_to(each) for each in (*sandbox.hidden, *stores)):
        cause = "Taskward keeps its tokens, its database or other tasks' files there"
    elif any(path.is_relative_to(each) for each in ("/proc", "/sys")) or path == Path("/dev"):
        cause = "it leads to other processes, or to the kernel"
    elif inside := next((each for each in sandbox.guarded if path.is_relative_to(each)), None):
        cause = f"{inside} is your checkout, your git configuration or Taskward's own code"
    else:
        return
    raise Refused(f"The sandbox can't let commands write in {asked}: {cause}.")


def _make_missing(sandbox: Sandbox, writable: Sequence[Path], files: list[Path], folders: list[Path]) -> None:
    """Only what exists can be opened, or guarded in a folder where a command could otherwise make it."""
    plan = mounts.plan_of(replace(sandbox, guarded=tuple(filter(os.path.exists, sandbox.guarded))))
    for path in (*writable, *folders, *files):
        if not path.exists() and mounts.access_to(path.resolve(), plan) is Access.WRITE:
            (path.parent if path in files else path).mkdir(parents=True, exist_ok=True)
            if path in files:
                path.touch()
