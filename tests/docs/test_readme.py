"""The README's examples, run as they are written."""

import shutil
import subprocess
import sys

import pytest

from harness.programs import find_program
from harness.servers import Caller, clean_environment
from harness.waiting import until
from taskward.home import Home, read_line
from tests.docs.examples import run_against, shell_blocks


@pytest.fixture
def clone(pytestconfig, tmp_path):
    """A folder with the Makefile, and this environment as its .venv."""
    shutil.copy(pytestconfig.rootpath / "Makefile", tmp_path)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    return tmp_path


def test_a_new_user_completes_a_task_with_curl(pytestconfig, clone):
    start, *examples = shell_blocks((pytestconfig.rootpath / "README.md").read_text())
    assert start.partition("#")[0].split() == ["make", "run"]
    home = Home(clone / "home")
    environment = clean_environment(TASKWARD_HOME=home.path, MAKEFLAGS="", VENV=".venv")
    # What `make run` would install is here already, and the default port may be someone's own.
    command = [find_program("make"), "run", "ARGS=--port 0", "--old-file=.venv/.runtime-installed"]

    with subprocess.Popen(command, cwd=clone, env=environment) as server:
        try:
            url = until(lambda: read_line(home.server_url), "the server to listen", seconds=60)
            run_against(url, "".join(examples), environment, clone)
            with Caller(url, read_line(home.admin_token)) as admin:
                tasks = list(admin.walk("/v1/tasks"))
        finally:
            server.terminate()

    assert [(task["state"], task["assignee"]) for task in tasks] == [("Completed", "worker-1")]
