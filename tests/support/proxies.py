"""Real nginx and PgBouncer, in front of servers and databases that a test started."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import yaml
from psycopg.conninfo import conninfo_to_dict

from harness.postgres import unprivileged
from harness.programs import find_program, free_port, is_listening
from harness.servers import Server
from harness.waiting import until

_COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"
_POOL_SIZE = 6
_FOLDERS = "".join(
    f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
)


class ProxiedServer(Server):
    """Its `url`, and so its callers, lead to an nginx of its own: a test still chooses the process."""

    def __enter__(self):
        super().__enter__()
        with ExitStack() as stack:
            stack.callback(super().__exit__)
            self.url = stack.enter_context(compose_nginx(self))
            self._running = stack.pop_all()
        self.admin = self.client(self.admin)
        return self

    def __exit__(self, *_):
        self._running.close()


def server_class(database_kind):
    return ProxiedServer if database_kind == "proxied" else Server


def nginx(*servers, settings=""):
    """The URL of an nginx that balances over these servers. It buffers replies, and compresses them."""
    port = free_port()
    config = f"""
        events {{}}
        http {{
            access_log off; gzip on; gzip_types *; {settings}
            upstream taskward {{ {"".join(f"server 127.0.0.1:{server.port};" for server in servers)} }}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://taskward; }} }}
        }}
    """
    return _nginx(config, port)


def compose_nginx(server, name_server_port=None):
    """The URL of an nginx with the settings of the compose file, before this server.

    Given a name server, nginx asks it where the replicas are.
    """
    port = free_port()
    config = yaml.safe_load(_COMPOSE.read_text())["configs"]["proxy"]["content"].replace("$$", "$")
    for theirs, ours in {
        "listen 8080": f"listen 127.0.0.1:{port}",
        "replicas:8750": f"{'replicas' if name_server_port else '127.0.0.1'}:{server.port}",
        "resolver 127.0.0.11 valid=2s": f"resolver 127.0.0.1:{name_server_port or server.port} valid=1s",
    }.items():
        assert theirs in config
        config = config.replace(theirs, ours)
    return _nginx(config, port)


@contextmanager
def pgbouncer(database_url):
    """The URL of the same database through PgBouncer, in transaction mode."""
    port = free_port()
    target = " ".join(
        f"{name}='{value}'"
        for name, value in conninfo_to_dict(database_url).items()
        if name in ("host", "port", "dbname", "user", "password")
    )
    lines = ["[databases]", f"pooled = {target}", "[pgbouncer]", "pool_mode = transaction", "auth_type = any"]
    lines += [
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        f"default_pool_size = {_POOL_SIZE}",
        # Each transaction gets another connection than the last, so nothing can rest on a session by luck.
        "min_pool_size = 3",
        "server_round_robin = 1",
    ]
    with _running([find_program("pgbouncer"), "config"], "\n".join(lines) + "\n", port):
        yield f"postgresql://taskward@127.0.0.1:{port}/pooled"


def leave_search_path(pooled_url, path):
    """Leaves it on every session of the pool, as a careless client of PgBouncer would."""
    with ExitStack() as stack:
        # Each transaction stays open until the last has begun, so each has another session.
        for _ in range(_POOL_SIZE):
            client = stack.enter_context(psycopg.connect(pooled_url))
            client.execute("SELECT set_config('search_path', %s, false)", [path])


@contextmanager
def _nginx(config, port):
    config = "daemon off; master_process off; pid nginx.pid;" + config.replace("http {", "http {" + _FOLDERS)
    with _running([find_program("nginx"), "-e", "stderr", "-p", "./", "-c", "config"], config, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def _running(command, config, port):
    with tempfile.TemporaryDirectory(prefix="taskward-proxy-") as name:
        folder = Path(name)
        (folder / "config").write_text(config)
        with subprocess.Popen(command, **unprivileged(folder)) as process:
            try:
                until(lambda: process.poll() is not None or is_listening(port), f"{command[0]} to listen")
                assert process.poll() is None, f"{command[0]} exited"
                yield
            finally:
                process.kill()
