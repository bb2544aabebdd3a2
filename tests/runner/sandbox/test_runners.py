"""`--sandbox` on a worker and a coordinator."""

import os
import signal

import pytest

from harness.runners import lives
from harness.teams import Team, reassign
from harness.waiting import until
from tests.runner.rig import reaches, shell

pytestmark = [pytest.mark.rule, pytest.mark.usefixtures("bwrap")]


def test_endings_read_as_without_it_and_nothing_left_behind_misleads_the_worker(
    work, planner, worker, queue, tmp_path
):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/secret").write_text("a hidden sentence\n")
    endings = {
        "exit 143": "exited with status 143.",
        "kill -TERM $$": "was killed by SIGTERM.",
        "kill -KILL 1; kill -INT 1; exit 4": "exited with status 4.",
        "touch ~/.tool": "exited with status 1 (the sandbox refused it a write, which `writable`",
        "ln -s $PWD/home/secret $TASKWARD_DENIALS_FILE; exit 5": "exited with status 5.\n",
        "mkfifo $TASKWARD_DENIALS_FILE; exit 6": "exited with status 6.",
        "touch ~/given/file && taskward fail 'It is no use'": "It is no use",
        "true": f"could not be started ({tmp_path}/./agent: No such file or directory).",
    }
    (tmp_path / "agent").write_text('#!/bin/sh\neval "$(sed -n "s/^run: //p")"\n')
    (tmp_path / "agent").chmod(0o700)
    # The setup takes the program away, since a worker without it would claim nothing.
    setup = "grep -q 'run: true' $TASKWARD_TASK_FILE && rm agent; pwd"
    flags = "--sandbox", "--writable", "~/given", "--setup", setup, "--once"

    for script, ending in endings.items():
        task = planner.submit(worker, queue=queue, body=f"run: {script}")
        work(worker, ["./agent"], *flags)
        assert ending in reaches(planner, task, "Failed")["message"]


def test_a_command_and_its_child_get_sigterm_and_the_time_to_end(work, planner, worker, queue, tmp_path):
    child = "trap 'while [ ! -e parent ]; do sleep 0.01; done; sleep 0.2; touch child; exit' TERM; touch on"
    script = f"""trap 'touch parent; exit' TERM; setsid sh -c "{child}; sleep 60 & wait" & wait"""
    runner, task = work(worker, shell(script), "--sandbox"), planner.submit(worker, queue=queue)
    until((tmp_path / "on").exists, "the command")

    reassign(planner, task, planner)

    runner.says("released")
    assert [(tmp_path / name).exists() for name in ("parent", "child")] == [True, True]


@pytest.mark.parametrize("flags", [["--sandbox"], []], ids=["confined", "unconfined"])
def test_nothing_outlives_a_worker_and_keeper_that_are_both_killed(
    work, planner, worker, queue, flags, tmp_path
):
    runner = work(worker, shell("setsid sh -c 'trap \"\" TERM; touch on; exec sleep 60' & wait"), *flags)
    planner.submit(worker, queue=queue)
    until((tmp_path / "on").exists, "the command")
    (keeper,) = runner.children()
    family = keeper.children(recursive=True)
    try:
        runner.send(signal.SIGSTOP)
        keeper.kill()
        runner.kill()

        until(lambda: not any(map(lives, family if flags else family[:1])), "the command to be killed")
        assert lives(family[-1]) == (not flags)
    finally:
        for each in filter(lives, family):
            each.kill()


def test_a_coordinator_writes_nothing_in_its_folder(start, server, tmp_path):
    team, project = Team(server), tmp_path / "project"
    project.mkdir()
    (project / "README").write_text("A paint shop")
    program = ["-c", f"import os, taskward.cli.main as cli; os.chdir({str(project)!r}); cli.main()"]
    command = shell("touch new; cat README")
    start(team.coordinator, "coordinate", "--run", team.id, "--sandbox", "--", *command, program=program)

    (turn,) = until(lambda: [each for each in team.admin.walk(f"{team.path}/turns") if each["notes"]])

    assert (turn["notes"], os.listdir(project)) == ("A paint shop", ["README"])


@pytest.mark.parametrize(
    ("flags", "variables", "said"),
    [
        (["--sandbox"], {"PATH": "/nowhere"}, "bubblewrap is not installed"),
        (["--sandbox", "--writable", "home/logs"], {}, "Taskward keeps its tokens"),
        (
            ["--sandbox", "--writable", "db/a.db.workspaces"],
            {"TASKWARD_DATABASE_URL": "sqlite:///db/a.db"},
            "its database",
        ),
        (["--writable", "other"], {}, "--writable needs --sandbox"),
        (["--stall", "5m"], {}, "--stall needs --cli"),
    ],
)
def test_what_cannot_be_honoured_is_refused_at_the_start(work, worker, flags, variables, said):
    runner = work(worker, ["/bin/true"], *flags, env=variables)

    assert (runner.status(), said in runner.log) == (2, True)
