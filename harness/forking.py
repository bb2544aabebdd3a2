"""Starts `python -m taskward` without paying for its imports, which take most of a second.

`popen` and `run` take the arguments of their namesakes in `subprocess`. Inside `with enabled()`, on Linux,
they fork the command from a process that has made the imports. It is still a real child of the caller, to
signal and wait for. Anything that a fork can't reproduce gets a new interpreter, and so does everything
outside that block: the benchmark and the chaos run start Taskward as a user does.

`python -c` is forked too, and finds the client's modules already imported.

A test of what a command imports, or of what /proc says of its arguments, environment or memory, should use
`subprocess` itself, or `Server(..., fork=False)`.
"""

import ctypes
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

_TASKWARD = [sys.executable, "-m", "taskward"]
_FORKABLE_OPTIONS = {"stdin", "stdout", "stderr", "env", "cwd", "text", "encoding", "errors", "bufsize"}
# The interpreter and the C library read these once, as they start.
_START_UP_VARIABLES = ("PYTHON", "LD_", "LC_", "LANG")
# A small process forks and exits sooner, so commands that are only clients have their own fork server.
_CLIENT_MODULES = ("taskward.cli.*", "taskward.client.*", "taskward.runner.*", "taskward.team.*", "httpcore")
_SERVER_COMMANDS = {"serve", "sweep", "repair", "import", "export", "backup", "copy"}
_SERVER_MODULES = (
    "taskward.*",
    "alembic.command",
    "alembic.config",
    "httpcore",
    "psycopg",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.lifespan.on",
    "uvicorn.protocols.http.auto",
    "uvloop",
)
_PR_SET_CHILD_SUBREAPER = 36

_fork_servers = {}
_one_at_a_time = threading.Lock()


@contextmanager
def enabled():
    if sys.platform == "linux":
        _fork_servers.update(client=_ForkServer(_CLIENT_MODULES), server=_ForkServer(_SERVER_MODULES))
    try:
        yield
    finally:
        while _fork_servers:
            _fork_servers.popitem()[1].close()


def popen(command, **options):
    can_fork = _fork_servers and _fork_server_for(command).can_start(command, options)
    return (_Forked if can_fork else subprocess.Popen)(command, **options)


def run(command, *, input=None, capture_output=False, timeout=None, check=False, **options):
    if input is not None:
        options["stdin"] = subprocess.PIPE
    if capture_output:
        options["stdout"] = options["stderr"] = subprocess.PIPE
    with popen(command, **options) as process:
        try:
            printed = process.communicate(input, timeout)
        finally:
            process.kill()
    ended = subprocess.CompletedProcess(command, process.returncode, *printed)
    if check:
        ended.check_returncode()
    return ended


def _fork_server_for(command):
    return _fork_servers["server" if _SERVER_COMMANDS.intersection(command[3:4]) else "client"]


def _start_up_variables(environment):
    return {name: value for name, value in environment.items() if name.startswith(_START_UP_VARIABLES)}


class _ForkServer:
    """The caller's end of `fork_server.py`, which starts at its first use."""

    def __init__(self, modules):
        self._modules = modules
        self._environment = dict(os.environ)
        self._process = self._channel = None

    def can_start(self, command, options):
        environment = os.environ if options.get("env") is None else options["env"]
        return (
            (list(command[:3]) == _TASKWARD or list(command[:2]) == [_TASKWARD[0], "-c"])
            and options.keys() <= _FORKABLE_OPTIONS
            and _start_up_variables(environment) == _start_up_variables(self._environment)
        )

    def start(self, arguments, folder, environment, descriptors):
        """The pid of a new child of this process."""
        environment = os.environ if environment is None else environment
        request = {
            "arguments": [os.fsdecode(argument) for argument in arguments],
            "folder": os.path.abspath(folder or "."),
            "environment": {name: os.fsdecode(value) for name, value in environment.items()},
            "unset": list(self._environment.keys() - environment.keys()),
        }
        with _one_at_a_time:
            if not self._process:
                self._launch()
            with _adopting_orphans():
                socket.send_fds(self._channel, [json.dumps(request).encode()], descriptors)
                return int(self._reply())

    def close(self):
        if self._process:
            self._channel.close()
            self._process.wait()

    def _launch(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [
                    _TASKWARD[0],
                    Path(__file__).with_name("fork_server.py"),
                    str(theirs.fileno()),
                    *self._modules,
                ],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        self._reply()

    def _reply(self):
        if not (reply := self._channel.recv(32)):
            raise RuntimeError("The fork server has exited. Its traceback is on standard error.")
        return reply


@contextmanager
def _adopting_orphans():
    """Only for a moment: a runner's orphans must go to init, as they do outside the tests."""
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class _Forked(subprocess.Popen):
    """Replaces only the step that makes the process. Pipes, signals and waiting are `Popen`'s own."""

    def _execute_child(self, command, _program, _preexec, _close, _keep, folder, environment, *rest):
        pipes = rest[3:9]  # The reading and the writing end, for each of the three streams.
        ends = (pipes[0], pipes[3], pipes[5])
        descriptors = [number if end == -1 else end for number, end in enumerate(ends)]
        self.pid = _fork_server_for(command).start(command[1:], folder, environment, descriptors)
        self._child_created = True
        self._close_pipe_fds(*pipes)
