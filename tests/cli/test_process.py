"""What only a real process shows: its imports, its terminal, signals and pipes."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version

import pytest
import typer

from taskward.cli import app
from taskward.cli.output import terminal

HOSTILE = "[bold red]x[/nope] :smile: \x1b[2J\x1b]0;title\x07\x9b1m\x08\u202e"
SPELLED = r"[bold red]x[/nope] :smile: \x1b[2J\x1b]0;title\x07\x9b1m\x08\u202e"


def on_terminal(spawn, *arguments, columns=200):
    ours, theirs = pty.openpty()
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"}
    process = spawn(
        *arguments, stdout=theirs, stderr=theirs, env=environment | {"TERM": "xterm", "COLUMNS": str(columns)}
    )
    os.close(theirs)
    printed = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            printed += chunk
    assert process.wait() == 0, printed
    return printed.decode().replace("\r\n", "\n")


def uncoloured(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", {"httpx"}), ("pulse", {"typer"}), ("--as admin pulse --json", {"typer"})],
)
def test_help_and_pulse_load_no_server_code(taskward, arguments, unwanted):
    script = (
        "import atexit, sys; from taskward.cli.main import main; "
        "atexit.register(lambda: print(*[n for n, m in sys.modules.items() if m], file=sys.stderr)); main()"
    )
    ran = subprocess.run([sys.executable, "-c", script, *arguments.split()], capture_output=True, text=True)
    assert ran.returncode in (0, 1)
    loaded = set(ran.stderr.split())
    packages = {n.split(".")[1] for n in loaded if n.startswith("taskward.")}
    assert packages - {"runner", "team"} == {"cli", "client", "wire", "home", "variables"}
    assert not loaded & {"fastapi", "sqlalchemy", "pydantic", "uvicorn", "rich", *unwanted}


def test_the_entry_point_can_choose_before_typer_loads():
    script = "import sys, taskward.cli.main; sys.exit('typer' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_version_help_and_a_mistyped_command(taskward):
    assert taskward("--version").ok() == f"taskward {version('taskward')}\n"
    listed = re.findall(r"^  ([a-z]+)  ", taskward().ok(), re.MULTILINE)
    assert {"serve", "sweep", "repair", "import", "export", "backup", "agent", "send"} <= set(listed)
    for command in listed:
        assert f"Usage: taskward {command}" in taskward(command, "--help").ok()
    assert "'send'" in taskward("sned").error(2)
    assert "Leave out --as" in taskward("--as", "worker-1", "sweep").error(2)


def test_help_lists_every_command_once_and_a_newcomers_five_on_the_first_screen(taskward):
    lines = taskward("--help").ok().splitlines()
    listed = {n: found[1] for n, line in enumerate(lines) if (found := re.match(r"  ([a-z]+)  ", line))}
    assert sorted(listed.values()) == sorted(typer.main.get_command(app.build()).commands)
    assert [name for n, name in listed.items() if n < 15] == ["demo", "init", "up", "dashboard", "inbox"]


def test_an_agents_text_never_acts_on_the_terminal(taskward, spawn, name, queue, sent):
    task = sent(HOSTILE, "--body", f"{HOSTILE}\nState  Completed")
    taskward("reject", task, HOSTILE, "--as", name).ok()
    for arguments, times in [(["show", task], 4), (["list", "--queue", queue], 1)]:
        screen = on_terminal(spawn, *arguments)
        assert screen != uncoloured(screen)
        for printed in (uncoloured(screen), taskward(*arguments).ok()):
            assert printed.count(SPELLED) == times
            assert printed.replace("\n", "").isprintable()
            assert "\nState  Completed" not in printed
    exact = taskward("show", task, "--json")
    assert exact.json()["subject"] == HOSTILE
    assert exact.out.strip().isprintable()


def test_no_control_character_is_left_visible():
    controls = "".join(map(chr, [*range(32), *range(127, 160)]))
    assert terminal.one_line(controls).isprintable()


def test_a_narrow_terminal_cuts_the_subject_and_keeps_the_id(spawn, queue, sent):
    task = sent("長い " * 100)
    _, row = uncoloured(on_terminal(spawn, "list", "--queue", queue, columns=100)).splitlines()
    assert row.startswith(task[-8:])
    assert row.rstrip().endswith("…")


@pytest.mark.parametrize("arguments", [["agent", "list"], ["pulse", "--json"]])
def test_a_closed_pipe_ends_a_command_quietly(spawn, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*arguments, stdout=writer)
    os.close(writer)
    assert process.stderr.read() == ""
    assert process.wait() == 141


def test_an_output_that_is_not_utf8_still_prints(spawn, sent):
    process = spawn("show", sent("😀"), env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"\U0001f600" in process.stdout.read()
