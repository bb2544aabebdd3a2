import os
import sys
from pathlib import Path

from tests.docs.examples import run_against, shell_blocks


def test_the_how_to_takes_a_team_to_a_verified_delivery(pytestconfig, start_server, tmp_path):
    server = start_server()
    script = "".join(shell_blocks((pytestconfig.rootpath / "docs/runs.md").read_text()))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    # If a step fails, the worker must not outlive the script.
    script = f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{script}"

    printed = run_against(server.url, script, server.environment() | {"PATH": path}, tmp_path)

    (run,) = server.admin.walk("/v1/runs")
    assert (run["outcome"], run["turnCount"]) == ("delivered", 2)
    assert "Verified" in printed
    assert (tmp_path / "greeting.txt").read_text() == "Hello\n"
