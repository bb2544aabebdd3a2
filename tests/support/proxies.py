"""Real nginx and PgBouncer, in front of servers and databases that a test started."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from tests.support.postgres import unprivileged
from tests.support.programs import find_program, free_port, is_listening
from tests.support.waiting import until


@contextmanager
def nginx(*servers):
    """The URL of an nginx that balances over these servers. It buffers replies, and compresses them."""
    port = free_port()
    config = f"""
        daemon off; master_process off; pid nginx.pid;
        events {{}}
        http {{
            access_log off; gzip on; gzip_types *;
            client_body_temp_path body; proxy_temp_path proxy;
            fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
            upstream taskward {{ {"".join(f"server 127.0.0.1:{server.port};" for server in servers)} }}
            server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass http://taskward; }} }}
        }}
    """
    with _running([find_program("nginx"), "-e", "stderr", "-p", "./", "-c", "config"], config, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def pgbouncer(database_url):
    """The URL of the same database through PgBouncer, in transaction mode and otherwise as installed."""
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
        "default_pool_size = 4",
    ]
    with _running([find_program("pgbouncer"), "config"], "\n".join(lines) + "\n", port):
        yield f"postgresql://taskward@127.0.0.1:{port}/pooled"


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
