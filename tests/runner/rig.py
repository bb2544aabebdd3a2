"""Real runner processes, and what tests watch them with."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.servers import clean_environment
from tests.support.waiting import until


def python(source):
    return [sys.executable, "-c", source]


def shell(script):
    return ["sh", "-c", script]


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def reaches(caller, task, state):
    """The task, once it is in that state."""

    def arrived():
        now = caller.task(task)
        assert now["state"] in (state, "Submitted", "Working", "InputRequired"), now
        return now if now["state"] == state else None

    return until(arrived, f"the task to be {state}", seconds=60)


def pid_in(file):
    return psutil.Process(int(until(lambda: file.exists() and file.read_text(), f"a pid in {file.name}")))


class Runner:
    """One `taskward` process that acts as `caller`, with `folder` as its working folder and its home's."""

    def __init__(self, folder, caller, arguments, url=None, env=None, program=("-m", "taskward")):
        variables = {
            "TASKWARD_HOME": folder / "home",
            "TASKWARD_URL": url or str(caller.base_url),
            "TASKWARD_TOKEN": caller.token,
            "TMPDIR": folder,
        }
        self._log = folder / f"runner-{id(self)}.log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, *program, *map(str, arguments)],
                env=clean_environment(**variables | (env or {})),
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return self._log.read_text()

    def says(self, text):
        until(lambda: text in self.log, f"the runner to say {text!r}")
        return self

    def children(self):
        return psutil.Process(self.process.pid).children()

    def send(self, number):
        self.process.send_signal(number)
        if number == signal.SIGSTOP:
            os.waitpid(self.process.pid, os.WUNTRACED)

    def status(self):
        return self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Writers:
    """The file that `writer.py` appends to."""

    def __init__(self, file):
        self._file = file
        self.command = [sys.executable, "-IS", Path(__file__).with_name("writer.py"), file]
        self.first = {}

    def lines(self):
        return [line.split() for line in self._file.read_text().splitlines()] if self._file.exists() else []

    def begun(self):
        until(lambda: {"command", "child"} <= {role for _, role, _ in self.lines()}, "both writers to write")
        self.first = {role: psutil.Process(int(pid)) for _, role, pid in self.lines()}

    def living(self):
        return [role for role, process in self.first.items() if lives(process)]

    def attempts(self):
        """Each unbroken stretch of one attempt's writes: [1, 2] unless two ever overlapped."""
        numbers = [int(line[0]) for line in self.lines()]
        return [number for number, before in zip(numbers, [0, *numbers], strict=False) if number != before]


def _readable(*sockets):
    # `select.select` refuses a descriptor above 1,023.
    with selectors.PollSelector() as selector:
        for each in sockets:
            selector.register(each, selectors.EVENT_READ)
        return [key.fileobj for key, _ in selector.select(0.01)]


class Cable:
    """A TCP relay to a test's server. While it is cut, connections stay open and nothing passes."""

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.cut = False
        self.requests = []
        # Once a request with these bytes has been seen, the cable is cut before it passes.
        self.cut_at = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._relay)
        self._thread.start()

    def close(self):
        self._closed.set()
        self._thread.join()

    def _relay(self):
        peers, clients, held = {}, set(), []
        while not self._closed.is_set():
            if self.cut:
                self._closed.wait(0.01)
            elif held:
                source, data = held.pop()
                try:
                    if not data:
                        raise ConnectionResetError
                    peers[source].sendall(data)
                except OSError:
                    for end in (source, peers[source]):
                        del peers[end]
                        end.close()
            elif ready := _readable(self._listener, *peers):
                if (source := ready[0]) is self._listener:
                    client, server = source.accept()[0], socket.create_connection(("127.0.0.1", self._port))
                    peers |= {client: server, server: client}
                    clients.add(client)
                else:
                    held.append((source, self._receive(source, source in clients)))
        for each in (self._listener, *peers):
            each.close()

    def _receive(self, source, is_client):
        try:
            data = source.recv(1 << 16)
        except OSError:
            return b""
        if is_client and b" HTTP/1.1\r\n" in data:
            self.requests.append(data.partition(b" HTTP/1.1")[0].decode())
        if is_client and self.cut_at and self.cut_at in data:
            self.cut, self.cut_at = True, None
        return data
