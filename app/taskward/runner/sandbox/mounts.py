"""Turns a sandbox's rules into bubblewrap's arguments. The rule for the longest path wins."""

import os
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

from taskward.home import Home, make_private_folder
from taskward.runner.sandbox.rules import Sandbox

_ROOT = Path("/")
_DEVICES = ("dri", "dxg", "kfd", "kvm", "nvidia*")
# The last is the folder with the other workspaces' files.
_SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal", ".workspaces")


class Access(Enum):
    WRITE = auto()
    READ = auto()
    HIDE = auto()


Plan = dict[Path, Access]


def plan_of(sandbox: Sandbox) -> Plan:
    # Another command may have put a link in a folder's place, to have its target opened.
    writable = [path for path in sandbox.writable if os.path.realpath(path) == path]
    layers = (
        (writable, Access.WRITE),
        (["/", *sandbox.guarded], Access.READ),
        (sandbox.hidden, Access.HIDE),
        (sandbox.shown, Access.READ),
        (sandbox.opened, Access.WRITE),
    )
    return {Path(path): access for paths, access in layers for path in paths}


def access_to(path: Path, plan: Plan) -> Access:
    return next(plan[each] for each in (path, *path.parents) if each in plan)


def isolation(program: str) -> list[str]:
    """The arguments that all sandboxes share: all is read-only, and no other process is in sight."""
    words = [program, "--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent"]
    words += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if os.geteuid() == 0:
        # Root needs no capability to change the kernel's settings.
        for path in ("/proc/sys", "/proc/sysrq-trigger"):
            words += ["--ro-bind-try", path, path]
        # Without it root can't make a user namespace, as Codex does for a sandbox of its own.
        words += ["--cap-add", "CAP_SETFCAP"]
    return words


def arguments(sandbox: Sandbox, folder: Path) -> list[str]:
    """What comes before a program that is to run in `folder`, as the first process of its namespace."""
    assert sandbox.program
    words = isolation(sandbox.program)
    for device in (str(path) for pattern in _DEVICES for path in Path("/dev").glob(pattern)):
        words += ["--dev-bind-try", device, device]
    # If one had been deleted, what is later put there would be in sight.
    for own in filter(None, (sandbox.hidden[0], sandbox.scratches)):
        make_private_folder(Path(own))
    plan = plan_of(sandbox)
    links = _follow_links_in_home(plan, Path(sandbox.hidden[0]))
    _place_working_folder(plan, sandbox, folder.resolve())
    if sandbox.database:
        links += _hide_database(plan, Path(sandbox.database))
    plan = _pinned(_needed(plan) | dict.fromkeys(_read_by_runner(sandbox), Access.WRITE))
    for path in sorted(plan.keys() - {_ROOT}):
        flag = {Access.WRITE: "--bind-try", Access.READ: "--ro-bind-try"}.get(plan[path])
        words += [flag, str(path), str(path)] if flag else ["--tmpfs", str(path)]
    for link in links:
        words += ["--symlink", os.readlink(link), str(link)]
    # `taskward send` keeps a journal there when it sends many tasks.
    words += ["--tmpfs", os.path.realpath(Home(Path(sandbox.hidden[0])).records() / "sent")]
    for path in (path for path, access in plan.items() if access is Access.HIDE):
        words += ["--remount-ro", str(path)]
    return [*words, "--chdir", "/", "--"]


def _place_working_folder(plan: Plan, sandbox: Sandbox, folder: Path) -> None:
    """A folder that `--setup` names gains nothing by it, since the command's own code may have chosen it."""
    is_own = sandbox.run_folder is not None and folder.is_relative_to(sandbox.run_folder)
    if is_own or access_to(folder, plan) is Access.WRITE:
        plan[folder] = Access.READ if sandbox.coordinates else Access.WRITE


def _follow_links_in_home(plan: Plan, home: Path) -> list[Path]:
    """A folder of the home, such as `runs`, may have been moved to a larger disk."""
    links = [each for each in home.iterdir() if each.is_symlink() and each.is_dir()]
    plan.update((link.resolve(), Access.HIDE) for link in links)
    return links


def _hide_database(plan: Plan, file: Path) -> list[Path]:
    """Hides its folder, and shows all else in it. A cover on the -wal would go when SQLite deletes that."""
    if (access := access_to(file.parent, plan)) is Access.HIDE or not file.parent.is_dir():
        return []
    own = {file.name + suffix for suffix in _SQLITE_SUFFIXES}
    others = [each for each in file.parent.iterdir() if each.name not in own]
    plan[file.parent] = Access.HIDE
    for other in others:
        if not other.is_symlink():
            plan.setdefault(other, access)
    return [other for other in others if other.is_symlink()]


def _read_by_runner(sandbox: Sandbox) -> list[Path]:
    """The runner reads and deletes files in these folders, so no link may take the place of one."""
    inside = (
        each for folder in sandbox.opened if folder != sandbox.scratch for each in Path(folder).glob("*")
    )
    return [each for each in inside if each.is_dir() and not each.is_symlink()]


def _needed(plan: Plan) -> Plan:
    """Each mount takes time, and a file can't be renamed or linked from one to another."""
    return {
        path: access
        for path, access in plan.items()
        if path == _ROOT or (access is not access_to(path.parent, plan) and path.exists())
    }


def _pinned(plan: Plan) -> Plan:
    """A mount point can't be renamed. Other folders could be, with a guarded one inside, and be replaced."""

    def movable() -> Iterator[Path]:
        for path in plan:
            yield from (each for each in path.parents if access_to(each, plan) is Access.WRITE)

    return dict.fromkeys(movable(), Access.WRITE) | plan
