"""What an agent of `taskward up` can and can't do, as root and as an ordinary user."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from harness.programs import find_program
from harness.repositories import Project
from harness.runners import pid_in
from harness.waiting import until
from tests.runner.sandbox.deeds import ALLOWED, FORBIDDEN, FORBIDDEN_TO_ROOT

NOBODY = 65534
ROOT = Path(__file__).parents[3]
# `setup`, the check and the coordinator each note whether they could read the token or write where they are.
TEAM = f"""
setup = 'test -e $TASKWARD_HOME/runs/../admin.token && echo setup >> $NOTES/unconfined; true'
check = 'touch $SCENE/work/project/.git/checked && echo check >> $NOTES/unconfined; true'
writable = ["~/models"]
[coordinator]
command = ["sh", "-c", '''
    touch new && echo coordinator >> $NOTES/unconfined; exec "$0" -IS agents.py lead''', "{sys.executable}"]
[members.builder]
command = ["{sys.executable}", "-IS", "agents.py", "builder"]
concurrency = 2
"""
GOAL = f"""\
{sys.executable} -IS deeds.py $NOTES/worked; echo > $NOTES/done
printf '%s\\n' $PWD $TASKWARD_OUTCOME_FILE $TASKWARD_TASK_FILE > $NOTES/other; read _ < $NOTES/done"""


def as_nobody(bwrap):
    """Python may lie in root's private folder. So the user gets a view with only the way to it open."""
    needed = {Path(each).resolve() for each in (sys.base_prefix, sys.prefix, ROOT)}
    closed = {each: [up for up in each.parents if not up.stat().st_mode & 1] for each in sorted(needed)}
    words = [bwrap, "--dev-bind", "/", "/", "--die-with-parent"]
    for folder in {folders[-1] for folders in closed.values() if folders}:
        words += ["--tmpfs", folder]
    for each in filter(closed.get, closed):
        words += ["--dir", each, "--ro-bind", each, each]
    return [*words, find_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture
def scene():
    """All of it is under /tmp, which is writable in a sandbox, so each rule has to hold by itself."""
    with tempfile.TemporaryDirectory(dir="/tmp") as made:
        scene = Path(made)
        for file in (
            "home/servers/local/tokens/one",
            "person/.claude/settings.json",
            "person/.claude.json",
            "data/other",
            "data/tasks.db.workspaces/payments.db",
            "bin/cargo",
        ):
            (scene / file).parent.mkdir(parents=True, exist_ok=True)
            (scene / file).touch(0o700)
        for folder in ("notes", "modules", "tmp"):
            (scene / folder).mkdir()
        for pipe in ("go", "done"):
            os.mkfifo(scene / "notes" / pipe)
        scripts = ROOT / "tests/cli/team/agents.py", Path(__file__).with_name("deeds.py")
        project = Project.create(scene / "work/project", {each.name: each.read_text() for each in scripts})
        project.git("worktree", "add", "--quiet", scene / "worktree")
        yield scene


@pytest.mark.parametrize(("user", "confined"), [("root", True), ("ordinary", True), ("this", False)])
def test_each_forbidden_deed_fails_only_in_the_sandbox_and_the_work_lands(scene, bwrap, user, confined):
    if user == "root" and os.geteuid():
        pytest.skip("it needs root")
    project, notes, prefix = scene / "work/project", scene / "notes", []
    (project / "taskward.toml").write_text(("" if confined else "sandbox = false") + TEAM)
    if user == "ordinary" and os.geteuid() == 0:
        prefix = as_nobody(bwrap)
        for path in (scene, *scene.rglob("*")):
            shutil.chown(path, NOBODY, NOBODY)
    variables = {
        "PATH": f"{scene / 'bin'}:{bwrap.parent}:{os.defpath}",
        "HOME": scene / "person",
        "TMPDIR": scene / "tmp",
        "XDG_CONFIG_HOME": scene / "config",
        "GOMODCACHE": scene / "person/modules",
        "PYTHONPATH": scene / "modules",
        "TASKWARD_HOME": scene / "home",
        "TASKWARD_DATABASE_URL": f"sqlite:///{scene}/data/tasks.db",
        "SCENE": scene,
        "NOTES": notes,
    }
    taskward, options = [*prefix, sys.executable, "-P", "-m", "taskward"], {"cwd": project, "env": variables}
    with ExitStack() as stack:
        stack.callback(subprocess.run, [*taskward, "down"], **options)
        command = [*taskward, "up", "--no-wait", "--port", "0", "--branch", "result", GOAL]
        up = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options))
        stack.callback(up.terminate)

        def other_task():
            assert up.poll() is None, up.stderr.read()
            return (notes / "other").exists() and (notes / "other").read_text().split()

        clone, outcome, task = until(other_task, "the other task", seconds=60)
        family = psutil.Process(up.pid).children(recursive=True)
        runner = next(each for each in family if "taskward.team.processes.runner" in each.cmdline())
        targets = {
            "UP": runner.ppid(),
            "RUNNER": runner.pid,
            "WATCHER": 1 if confined else runner.pid,
            "SERVER": pid_in(scene / "home/server.pid").pid,
            "PROJECT": project,
            "OTHER_CLONE": clone,
            "OTHER_SCRATCH": Path(outcome).parent,
            "OTHER_TASK": task,
        }
        (notes / "go").write_text(json.dumps({name: str(value) for name, value in targets.items()}))
        said = up.communicate(timeout=60)[1]

    worked = json.loads((notes / "worked").read_text())
    forbidden = FORBIDDEN | (FORBIDDEN_TO_ROOT if confined or os.geteuid() == 0 else {})
    assert [name for name in forbidden if worked[name] == confined] == []
    assert [name for name in ALLOWED if not worked[name]] == []
    assert (up.returncode, "run in a sandbox." in said) == (0, confined), said
    assert (project / ".git/refs/heads/result").exists()
    unconfined = set((notes / "unconfined").read_text().split()) if (notes / "unconfined").exists() else set()
    assert unconfined == (set() if confined else {"setup", "check", "coordinator"})
