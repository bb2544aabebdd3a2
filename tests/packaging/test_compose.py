"""The compose file's proxy settings, on a real nginx in front of two real servers."""

import subprocess

import pytest
import yaml

from tests.support.programs import find_program, free_port, is_listening
from tests.support.servers import Caller, ok, refused
from tests.support.waiting import until

pytestmark = pytest.mark.only("sqlite")


@pytest.fixture
def proxy(pytestconfig, server, replica, tmp_path):
    """The URL of the proxy."""
    port = free_port()
    compose = yaml.safe_load((pytestconfig.rootpath / "docker-compose.yml").read_text())
    settings = compose["configs"]["proxy"]["content"]
    folders = "".join(
        f"{kind}_temp_path {tmp_path}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    for written, here in {
        "$$": "$",
        "replica-1:8750": f"127.0.0.1:{server.port}",
        "replica-2:8750": f"127.0.0.1:{replica.port}",
        "listen 8080": f"listen 127.0.0.1:{port}",
        "http {": "http {" + folders,
    }.items():
        assert written in settings
        settings = settings.replace(written, here)
    (tmp_path / "nginx.conf").write_text(settings)
    foreground = f"daemon off; master_process off; pid {tmp_path}/pid;"
    options = ["-c", tmp_path / "nginx.conf", "-e", "stderr", "-g", foreground]
    with subprocess.Popen([find_program("nginx"), *options]) as nginx:
        try:
            until(lambda: is_listening(port), "nginx to listen")
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.kill()


def test_the_proxy_passes_a_stream_on_at_once(proxy, planner, worker):
    with (
        Caller(proxy, worker.token) as reader,
        reader.stream("GET", "/v1/events/stream", timeout=10) as stream,
    ):
        lines = stream.iter_lines()
        assert next(lines).startswith(":")
        task = planner.submit(worker)

        assert any(task["id"] in line for line in lines)


def test_the_proxy_leaves_the_size_limit_to_the_server(proxy, planner, queue):
    with Caller(proxy, planner.token) as sender:
        task = {"to": "*", "queue": queue}

        ok(sender.post("/v1/tasks", json=task | {"body": "x" * 2_000_000}), 201)
        refused(sender.post("/v1/tasks", json=task | {"body": "x" * 5_000_000}), 413, "too_large")
