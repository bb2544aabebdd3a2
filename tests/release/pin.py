"""Pins a release. Run it from this repository's root, with the Python that has the release installed:

    ../release/.venv/bin/python -m tests.release.pin

It writes `pinned/COMMIT/`, which the tests in this folder then find.
"""

import gzip
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import taskward
from harness.postgres import Cluster
from harness.programs import free_port
from harness.servers import Server
from tests.release import archive, stored_forms, surface
from tests.release.scenario import Scenario
from tests.support.openid import OpenIdProvider
from tests.support.receivers import Receiver


def main():
    checkout = Path(taskward.__file__).parents[2]
    git = ["git", "-C", checkout]
    if subprocess.check_output([*git, "status", "--porcelain", "app", "alembic"]):
        sys.exit(f"{checkout} has uncommitted changes. Pin a clean checkout.")
    target = (
        archive.PINNED / subprocess.check_output([*git, "rev-parse", "--short=7", "HEAD"], text=True).strip()
    )
    target.mkdir(parents=True, exist_ok=True)
    _write(target / "surface.txt.gz", "\n".join(sorted(surface.describe())))
    _write(target / "stored_forms.json.gz", json.dumps(stored_forms.describe(), indent=1, sort_keys=True))
    _pin_data(None, target / "sqlite.tar.xz", checkout)
    with Cluster() as cluster, cluster.database() as url:
        _pin_data(url, target / "postgresql.tar.xz", checkout)
    print(f"Pinned {checkout} in {target}")


def _write(file, text):
    file.write_bytes(gzip.compress(f"{text}\n".encode(), mtime=0))


def scenario_server(folder, database_url, provider):
    port = free_port()
    sign_on = provider.register(f"http://127.0.0.1:{port}") | {"oidc_operators": "operator@example.com"}
    server = Server(folder, database_url, push_allow="127.0.0.1", **sign_on)
    server.port = port
    return server


def _pin_data(database_url, target, checkout):
    # The receiver is never opened, so the push to it stays pending.
    with (
        tempfile.TemporaryDirectory() as folder,
        Receiver() as receiver,
        OpenIdProvider() as provider,
        scenario_server(folder, database_url, provider) as server,
    ):
        recorded = Scenario(server, receiver.url, provider).play()
        assert server.stop() == 0
        # A timer empties that one within seconds.
        empty = set(archive.empty_tables(server.database)) - {"late_dependents"}
        assert not empty, f"Extend the scenario: it leaves {empty} empty."
        archive.save(server, recorded, target)
    with tarfile.open(target) as saved:
        for entry in filter(tarfile.TarInfo.isfile, saved):
            content = saved.extractfile(entry).read()
            for path in (folder, checkout, Path.cwd()):
                assert str(path).encode() not in content, f"{entry.name} holds the local path {path}."


if __name__ == "__main__":
    main()
