"""Real PostgreSQL, for the suite and the benchmark."""

import atexit
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from harness.programs import Missing, free_port, scratch_folder
from harness.waiting import until

_QUICK = {"fsync": "off", "full_page_writes": "off", "jit": "off", "max_wal_size": "128MB"}


def find_binaries():
    """The folder that holds both `initdb` and `postgres`. PATH may have only wrappers, or only clients."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: -float(path.parent.name))
    on_path = [(Path(folder) / "initdb").resolve().parent for folder in os.get_exec_path()]
    for folder in debian + on_path:
        if all(os.access(folder / name, os.X_OK) for name in ("initdb", "postgres")):
            return folder
    raise Missing("PostgreSQL")


def unprivileged(folder):
    """Arguments for `subprocess` that run a program in `folder`, as `postgres` if we are root."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    import pwd

    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, account.pw_uid, account.pw_gid)
    return {"cwd": folder, "user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class Postgres:
    """A running PostgreSQL. Tests work in databases of their own, so what it already holds is safe."""

    def __init__(self, url):
        self.url = url

    @contextmanager
    def database(self, copy_of=None):
        """The URL of a new database, which is dropped afterwards. It is empty, or a copy of an idle one."""
        template = urlsplit(copy_of).path.lstrip("/") if copy_of else "template0"
        name = f"taskward_test_{secrets.token_hex(6)}"
        self._run(f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8'")
        parts = urlsplit(self.url)
        try:
            yield f"{parts.scheme}://{parts.netloc}/{name}" + (f"?{parts.query}" if parts.query else "")
        finally:
            self._run(f"DROP DATABASE {name} WITH (FORCE)")

    def _run(self, statement):
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []


class Cluster(Postgres):
    """A throw-away cluster, as a context manager. `durable` keeps fsync on, as a benchmark must."""

    def __init__(self, *, durable=False, standby_of=None, env=None):
        self._binaries = find_binaries()
        self._durable = durable
        self._primary = standby_of
        self._env = os.environ | (env or {})
        self._password = standby_of._password if standby_of else secrets.token_hex(12)
        self._process = None
        self.port = free_port()
        super().__init__(f"postgresql://postgres:{self._password}@127.0.0.1:{self.port}/postgres")

    def __enter__(self):
        # Not under pytest's own temporary folder, which the postgres user may not enter.
        make_folder = tempfile.mkdtemp if self._durable else scratch_folder
        self._folder = Path(make_folder(prefix="taskward-postgres-"))
        atexit.register(self.__exit__)
        (self._folder / "password").write_text(self._password)
        self._account = unprivileged(self._folder)
        if self._primary:
            self._copy(self._primary)
        else:
            # SCRAM is slow on purpose, and the tests make thousands of connections.
            login = "scram-sha-256" if self._durable else "md5"
            options = f"-D data -U postgres -E UTF8 --locale=C -A {login} --pwfile=password --no-sync"
            self._tool("initdb", *options.split())
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder, ignore_errors=True)
        atexit.unregister(self.__exit__)

    def start(self):
        settings = {
            "port": self.port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            "max_connections": 300,
            # A step of a faked clock would end the copy that makes a standby.
            "wal_sender_timeout": 0,
        } | ({} if self._durable else _QUICK)
        command = [self._binaries / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in settings.items())]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, env=self._env, **self._account)
        until(self._answers, "PostgreSQL to start", seconds=60)

    def stop(self):
        """Drops every connection and stops, without a checkpoint. `start` recovers what was committed."""
        if self._process and self._process.poll() is None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(60)

    @contextmanager
    def standby(self, *, synchronous=False):
        """A streaming standby of this cluster, on a port of its own.

        With `synchronous`, this cluster acknowledges no commit that the standby lacks.
        """
        with Cluster(durable=self._durable, standby_of=self) as standby:
            self._await_standby(synchronous)
            yield standby

    def promote(self):
        """Makes this standby a primary, with all that it has received."""
        assert self._run("SELECT pg_promote()") == [(True,)]

    def follow(self, primary, *, synchronous=False):
        """Stops, and comes back on the same port as a standby of `primary`, as an old primary does."""
        self.stop()
        shutil.rmtree(self._folder / "data")
        self._copy(primary)
        self.start()
        primary._await_standby(synchronous)

    def catch_up(self, primary):
        """Waits until this standby has replayed all that `primary` has committed."""
        ((position,),) = primary._run("SELECT pg_current_wal_flush_lsn()")
        until(lambda: self._run(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{position}'"), "the standby")

    def _await_standby(self, synchronous):
        if synchronous:
            self._run("ALTER SYSTEM SET synchronous_standby_names = '*'")
            self._run("SELECT pg_reload_conf()")
        streaming = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"
        streaming += " AND sync_state = 'sync'" if synchronous else ""
        until(lambda: self._run(streaming), "the standby to stream")

    def _copy(self, primary):
        options = "-D data --write-recovery-conf --checkpoint=fast --no-sync --no-manifest"
        self._tool("pg_basebackup", "--dbname", primary.url, *options.split())
        # Once promoted, the copy must not wait for a standby of its own.
        with (self._folder / "data" / "postgresql.auto.conf").open("a") as settings:
            settings.write("synchronous_standby_names = ''\n")

    def _tool(self, name, *arguments):
        command = [self._binaries / name, *arguments]
        ran = subprocess.run(command, capture_output=True, text=True, **self._account)
        assert ran.returncode == 0, f"{name} failed:\n{ran.stderr}"

    def _answers(self):
        assert self._process.poll() is None, f"PostgreSQL exited:\n{(self._folder / 'log').read_text()}"
        try:
            self._run("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True


def url_of_any(*clusters):
    """One URL that lists these clusters, which share their data, as libpq's hosts."""
    parts = urlsplit(clusters[0].url)
    hosts = ",".join(f"127.0.0.1:{cluster.port}" for cluster in clusters)
    return parts._replace(netloc=f"{parts.username}:{parts.password}@{hosts}").geturl()
