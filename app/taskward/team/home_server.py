"""The server that `up` starts for the home, and that stays until `taskward down`.

It holds a lock on `server.pid` for as long as it lives, so an id in that file is never taken for the server's
once another process could have it. A file that is not locked means that the server died; no file, that it
was stopped, or never started.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from taskward.client import AsyncClient
from taskward.client.endpoint import Address
from taskward.client.errors import BadSettings, NotFound, Unauthorized, UnexpectedReply, Unreachable
from taskward.home import DEFAULT_HOST, DEFAULT_PORT, Home, own_workspace, read_line
from taskward.notifications import urls
from taskward.runner import file_locks, logs
from taskward.runner.shutdown import backoff_seconds
from taskward.team.errors import TeamError
from taskward.variables import read_variable

_START_SECONDS = 120
_STOP_SECONDS = 10
_PROBE_SECONDS = 5
_POLL_SECONDS = 0.02
_WATCH_SECONDS = 0.5
_LONGEST_PAUSE = 30
_LOG_END_BYTES = 2000
# The server writes its own id, so that it can be stopped even if its starter is killed at once.
_RECORDING_PID = 'echo $$ > "$0" && exec "$@"'


async def ensure(home: Home, port: int | None, say: Callable[[str], None]) -> None:
    """Returns once the home's server answers.

    A new one takes `port`; or else the home's last one, or the usual one, or any that is free.
    """
    async with file_locks.holding(home.server_lock):
        if file_locks.is_held(home.server_pid):
            with suppress(TeamError):
                return await _until_ready(home)
        if await answers(home):
            # It is the user's own, and theirs to restart.
            return home.server_pid.unlink(missing_ok=True)
        if port is None:
            last = Address.of_home().port if read_line(home.server_url) else DEFAULT_PORT
            port = last if _is_free(last) else 0
        say("Starting a server, which stays until `taskward down`.")
        return await _start(home, port)


async def keep_alive(home: Home, url: str, say: Callable[[str], None]) -> None:
    """Starts the server again whenever it has died, on the port that the runners and their agents know."""
    failures, address = 0, Address.parse(url)
    while True:
        await asyncio.sleep(_WATCH_SECONDS + min(backoff_seconds(failures), _LONGEST_PAUSE))
        if Address.of_home() != address and _is_free(address.port):
            say(
                f"The server has moved to {Address.of_home().url}. Press Ctrl-C, and go on as `up` then says."
            )
            return
        if not _has_died(home):
            continue
        try:
            async with file_locks.holding(home.server_lock):
                if _has_died(home) and await answers(home):
                    home.server_pid.unlink()
                elif _has_died(home):
                    await _start(home, address.port)
                    say("The server had died, and was started again.")
            failures = 0
        except (TeamError, OSError) as error:
            failures += 1
            say(f"{error} Trying again.")


async def hand_over_urls(home: Home, workspace: str, say: Callable[[str], None], *, alone: bool) -> None:
    """Starts a running server again with this process's URLs for the workspace, and all else unchanged.

    Unless this `up` is `alone`, no URL is taken away, since another `up` may count on it.
    """
    import psutil

    async with file_locks.holding(home.server_lock):
        if not file_locks.is_held(home.server_pid) or not (pid := read_line(home.server_pid)):
            return
        try:
            process = psutil.Process(int(pid))
            variables, folder = process.environ(), process.cwd()
        except psutil.Error:
            return
        its, wanted = urls.set_in(variables, workspace), urls.set_in(os.environ, workspace)
        if its == wanted or not (alone or set(its) < set(wanted)) or not os.path.isdir(folder):
            return
        variable = urls.variable_of(workspace)
        say(f"Restarting the server, which was started without this {variable}.")
        kept = {name: value for name, value in variables.items() if not urls.is_variable_of(name, workspace)}
        await _stop(home)
        await _start(home, Address.of_home().port, kept | {variable: " ".join(wanted)}, folder)


async def stop(home: Home) -> bool:
    """Says whether there was a server of `up` to stop."""
    async with file_locks.holding(home.server_lock):
        return await _stop(home)


async def _stop(home: Home) -> bool:
    was_running = file_locks.is_held(home.server_pid)
    for number in (signal.SIGTERM, signal.SIGKILL):
        if file_locks.is_held(home.server_pid) and (pid := read_line(home.server_pid)):
            with suppress(ProcessLookupError):
                os.kill(int(pid), number)
        if (lock := await file_locks.acquire(home.server_pid, _STOP_SECONDS)) is not None:
            home.server_pid.unlink()
            os.close(lock)
            return was_running
    raise TeamError(f"The server does not stop. Its process id is in {home.server_pid}.")


def users_lock(home: Home) -> Path:
    """Every `up` that uses the home's server shares this lock."""
    return home.path / "teams" / "running"


def workspace_lock(home: Home, workspace: str | None = None) -> Path:
    """Those of one workspace also share this one."""
    return home.records(workspace) / "teams" / "present"


def other_users(home: Home) -> list[str]:
    """The other workspaces in which an `up` is using the server that `stop` would end."""
    if not file_locks.is_held(home.server_pid):
        return []
    others = [each for each in home.known_workspaces() if each != own_workspace()]
    return [each for each in others if file_locks.is_shared(workspace_lock(home, each))]


async def answers(home: Home) -> bool:
    """Since the home's server last ran, its port may have gone to another program, or another home."""
    if read_line(home.server_url) is None:
        return False
    try:
        async with AsyncClient(Address.of_home().url, timeout=_PROBE_SECONDS, retry_seconds=0) as client:
            await client.me()
    except Unauthorized:
        # A token that the user chose says nothing about whose server this is.
        if read_variable("TASKWARD_TOKEN") or read_variable("TASKWARD_ADMIN_TOKEN"):
            raise
        return False
    except (BadSettings, NotFound, Unreachable, UnexpectedReply):
        return False
    return True


def _has_died(home: Home) -> bool:
    return home.server_pid.exists() and not file_locks.is_held(home.server_pid)


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((DEFAULT_HOST, port)):
        return True
    return False


async def _start(
    home: Home, port: int, variables: dict[str, str] | None = None, folder: str | None = None
) -> None:
    # -P keeps a `taskward` folder of the user's from being imported in place of this one.
    serve = [sys.executable, "-P", "-m", "taskward", "serve", "--port", str(port)]
    async with file_locks.holding(home.server_pid) as lock:
        os.ftruncate(lock, 0)
        with open(os.open(home.server_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "ab") as log:
            subprocess.Popen(
                ["/bin/sh", "-c", _RECORDING_PID, home.server_pid, *serve],
                # A database's path may be relative. Otherwise the server should not hold on to this folder.
                cwd=folder or (None if read_variable("TASKWARD_DATABASE_URL") else home.path),
                env=(variables or dict(os.environ)) | {"TASKWARD_HOME": str(home.path)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                start_new_session=True,
            )
    await _until_ready(home)


async def _until_ready(home: Home) -> None:
    """A server writes its URL once it serves, which is after it has written its id."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_START_SECONDS):
            while file_locks.is_held(home.server_pid):
                with suppress(FileNotFoundError):
                    written, pid = home.server_url.stat(), home.server_pid.stat()
                    if pid.st_size and written.st_mtime_ns >= pid.st_mtime_ns:
                        return
                await asyncio.sleep(_POLL_SECONDS)
    last_words = logs.tail(home.server_log, _LOG_END_BYTES).strip().rpartition("\n")[2]
    cause = last_words.removeprefix("taskward: ")
    raise TeamError(f"The server did not start. {cause} Its log is {home.server_log}.")
