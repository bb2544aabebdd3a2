"""The nightly guide's units, run as systemd would: with only their own variables, and no terminal."""

import json
import queue
import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness.programs import free_port
from harness.waiting import until
from taskward.cli.main import run as taskward
from taskward.home import DEFAULT_PORT, Home, read_line
from tests.docs.examples import shell_blocks


@contextmanager
def phone():
    messages = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/", messages
        finally:
            server.shutdown()


@contextmanager
def started(unit, user, log):
    settings, variables = {"WorkingDirectory": user}, {"HOME": str(user)}
    for key, value in re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()):
        settings[key] = value
        if key.startswith("Environment"):
            lines = [value] if key == "Environment" else (user / value.lstrip("-")).read_text().splitlines()
            variables.update(line.split("=", 1) for line in lines)
    streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
    command = shlex.split(settings["ExecStart"])
    with subprocess.Popen(command, cwd=settings["WorkingDirectory"], env=variables, **streams) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_units_take_a_scheduled_goal_to_a_branch_and_tell_the_phone(
    repository, tmp_path, monkeypatch, pytestconfig
):
    user, journal = tmp_path / "user", tmp_path / "journal"
    guide = (pytestconfig.rootpath / "docs/nightly.md").read_text()
    guide = guide.replace("%h", str(user)).replace(str(DEFAULT_PORT), str(free_port()))
    for folder in ("taskward", ".local/share/taskward"):
        (user / folder).mkdir(parents=True)
    (user / "taskward/.venv").symlink_to(sys.prefix)
    (user / "my-project").symlink_to(repository.root)
    monkeypatch.setenv("TASKWARD_HOME", str(user / ".local/share/taskward"))
    (Home.locate().path / "agents.env").write_text(f"NOTES={repository.notes}\n")
    units = {user / name: text for name, text in re.findall(r"(?ms)^```ini\n# (\S+)\n(.*?)^```", guide)}
    for unit, text in units.items():
        unit.write_text(text)
    if shutil.which("systemd-analyze"):
        verify = ["systemd-analyze", "--user", "verify", *units]
        checked = subprocess.run(verify, env={"XDG_RUNTIME_DIR": str(user)}, capture_output=True, text=True)
        assert (checked.returncode, str(user) in checked.stderr) == (0, False), checked.stderr
    server_unit, up_unit = units
    *add, _ = shlex.split(re.search(r"(?m)^\$ taskward (.*)", guide)[1])

    with ExitStack() as stack:
        stack.callback(lambda: print(journal.read_text()))
        log, (url, messages) = stack.enter_context(journal.open("w")), stack.enter_context(phone())
        (naming,) = (re.sub(r"ntfys://[^']+", url, each) for each in shell_blocks(guide))
        subprocess.run(["/bin/sh", "-ec", naming], env={"HOME": str(user)}, check=True)
        stack.enter_context(started(server_unit, user, log))
        until(lambda: read_line(Home.locate().server_url), "the server", seconds=60)
        up = stack.enter_context(started(up_unit, user, log))

        assert taskward([*add, "touch updated.txt"]) == taskward(["schedule", "trigger", "deps"]) == 0

        branch = re.search(r"delivered, on the branch (taskward/\w+)", messages.get(timeout=60)["message"])[1]
        until(lambda: "is delivered" in journal.read_text(), "the report")
    assert "updated.txt" in repository.git("ls-tree", branch)
    assert up.returncode == 0
