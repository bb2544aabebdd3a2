"""Real server processes, and callers of them."""

import atexit
import copy
import json
import os
import secrets
import signal
import ssl
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx

from harness import forking
from harness.databases import Database
from harness.waiting import until
from taskward.home import Home, read_line

# Shared, or each client would spend tens of milliseconds loading certificates that it never uses.
_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def unique(prefix):
    """A name that no other test on a shared server has."""
    return f"{prefix}-{secrets.token_hex(4)}"


def clean_environment(**variables):
    """This process's environment, less what would point a child at someone's server, collector or proxy."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("TASKWARD_", "OTEL_", "TRACEPARENT"))
        and not name.upper().endswith("_PROXY")
    }
    return inherited | {name: str(value) for name, value in variables.items()}


def task_path(task):
    """The route of a task, given as its JSON or its id."""
    return "/v1/tasks/" + quote(task if isinstance(task, str) else task["id"], safe="")


def ok(reply, status=200):
    """The JSON of a reply that must have this status."""
    assert reply.status_code == status, f"{reply.status_code}: {reply.text[:2000]}"
    return reply.json() if reply.content else None


def refused(reply, status, code):
    """The JSON of a reply that must be this problem."""
    problem = ok(reply, status)
    assert reply.headers["content-type"] == "application/problem+json"
    assert (problem["status"], problem["code"]) == (status, code), problem
    assert problem["detail"]
    return problem


def invalid(reply, field):
    """Checks that a reply refuses a request because of this field, and returns what it says of it."""
    problem = refused(reply, 422, "invalid_request")
    messages = [error["message"] for error in problem["errors"] if field in error["field"]]
    assert messages, problem
    assert field in problem["detail"]
    return " ".join(messages)


class Caller(httpx.Client):
    """An httpx client that holds one identity's token, with short forms of the usual requests."""

    def __init__(self, url, token=None, name=None):
        self.name, self.token = name, token
        # Shorter than the server's keep-alive, so that no request is sent on a connection that is closing.
        self._connections = httpx.HTTPTransport(verify=_TLS, limits=httpx.Limits(keepalive_expiry=2))
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=70,
            trust_env=False,
            transport=self._connections,
        )

    def hang_up(self):
        """Closes its connections. Its next request opens another."""
        self._connections.close()

    def submit(self, to, **fields):
        """Sends a task to a caller or a name, and returns it."""
        body = {"to": getattr(to, "name", to), "subject": "A task", **fields}
        return ok(self.post("/v1/tasks", json=body), 201)

    def task(self, task):
        return ok(self.get(task_path(task)))

    def move(self, task, state, **fields):
        """Asks for a transition, and returns the reply, whatever it is."""
        return self.patch(task_path(task), json={"state": state, **fields})

    def claim(self, **fields):
        """The tasks that a claim won."""
        return ok(self.post("/v1/claims", json=fields))["tasks"]

    def walk(self, path, **query):
        """Every item of a list, page by page."""
        while True:
            page = ok(self.get(path, params=query))
            yield from page["items"]
            if not page["hasMore"]:
                return
            query["cursor"] = page["nextCursor"]

    def head_cursor(self):
        """The cursor after the latest event."""
        return ok(self.get("/v1/events", params={"cursor": "now"}))["nextCursor"]

    def events(self, cursor):
        return list(self.walk("/v1/events", cursor=cursor, limit=500))


class Server:
    """One `taskward serve` process with a home of its own, as a context manager.

    `settings` are Taskward's, without the prefix: `rate_limit=0` is `TASKWARD_RATE_LIMIT=0`, and None
    leaves one unset. `env` is any other variable. With no `database_url` it uses SQLite in its home.
    `fork=False` starts a new interpreter even where `harness.forking` is enabled.
    """

    def __init__(self, folder, database_url=None, *, env=None, fork=True, **settings):
        self.folder = Path(folder)
        self.home = Home(self.folder / "home")
        self.database = Database(database_url or f"sqlite:///{self.home.database}")
        self.settings = {"home": self.home.path, "database_url": database_url, **settings}
        self.env = env or {}
        self._popen = forking.popen if fork else subprocess.Popen
        self.process = self.url = None
        self.port = 0
        self.workspace_name = "default"
        self._callers = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        for caller in self._callers:
            caller.close()
        self.kill()

    def hang_up(self):
        for caller in self._callers:
            caller.hang_up()

    def environment(self):
        """The server's environment, which also points `taskward` commands at it."""
        settings = {f"TASKWARD_{k.upper()}": v for k, v in self.settings.items() if v is not None}
        return clean_environment(**settings | self.env)

    def spawn(self):
        """Starts the process, on the port that it had before, and does not wait for it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home.server_url.unlink(missing_ok=True)
        command = [sys.executable, "-m", "taskward", "serve", "--port", str(self.port)]
        with (self.folder / "server.log").open("ab") as log:
            self.process = self._popen(
                command, env=self.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        atexit.register(self.process.kill)
        return self

    def ready(self, seconds=60):
        def url():
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            return read_line(self.home.server_url)

        self.url = until(url, "the server to listen", seconds=seconds)
        self.port = urlsplit(self.url).port
        self.admin_token = self.settings.get("admin_token") or read_line(self.home.admin_token)
        self.admin = self.client(self.admin_token, "admin")
        return self

    def start(self):
        return self.spawn().ready()

    def stop(self):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        return self.process.wait(30)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self):
        """Stops if need be, and starts again on the same port, so that callers go on working."""
        self.stop()
        return self.start()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(self.process.pid, os.WUNTRACED)
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @property
    def log(self):
        """All that the server has printed, over all its starts."""
        return (self.folder / "server.log").read_text(errors="replace")

    def records(self):
        """The JSON lines of the log."""
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    def client(self, token=None, name=None):
        """A caller of this server. Given another server's caller, it is the same identity."""
        if isinstance(token, Caller):
            token, name = token.token, token.name
        self._callers.append(Caller(self.url, token, name))
        return self._callers[-1]

    def agent(self, name=None, kind="agent"):
        """Registers an identity, by default under a unique name, and returns its caller."""
        made = ok(self.admin.post("/v1/agents", json={"name": name or unique(kind), "kind": kind}), 201)
        return self.client(made["token"], made["name"])

    def workspace(self, name=None, token=None):
        """This server as one workspace's people see it. Without the `token` of its admin, that is made."""
        name = name or unique("team")
        token = token or ok(self.admin.post("/v1/workspaces", json={"name": name}), 201)["token"]
        view = copy.copy(self)
        view.workspace_name, view.admin_token, view.admin = name, token, self.client(token, "admin")
        view.database = Database(self.database.url, name)
        view.settings = self.settings | {"token": token}
        return view

    def command(self, *arguments):
        """Runs `taskward` to its end, with this server's home and database."""
        command = [sys.executable, "-m", "taskward", *map(str, arguments)]
        return forking.run(command, env=self.environment(), capture_output=True, text=True, timeout=60)

    def advance(self, seconds):
        self.database.advance(seconds)

    def sql(self, statement, *values):
        return self.database.sql(statement, *values)

    def write_lock(self):
        return self.database.write_lock()
