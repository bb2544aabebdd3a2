import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.servers import clean_environment, ok
from taskward.routers import ROUTES
from tests.support.inflight import submit_many

# Bounded by counts, not by time, so that a slow machine makes the same requests. The coverage phase
# sends the malformed ones. The exceptions to the checks are in tests/support/contract_exceptions.py.
CONFIG = """
[phases.coverage]
unexpected-methods = ["options", "put"]
[phases.fuzzing.generation]
mode = "positive"
max-examples = 2
[phases.stateful]
max-steps = 6
[phases.stateful.generation]
mode = "positive"
max-examples = 20
"""


@pytest.mark.timeout(300)
def test_every_default_check_of_schemathesis_passes_but_for_the_listed_exceptions(
    migrated_url, start_server, tmp_path, cache
):
    server = start_server(migrated_url, rate_limit=0)
    planner, worker = server.agent("fuzz-planner"), server.agent("fuzz-worker")
    callers = [server.admin, planner, worker, server.agent(kind="observer")]
    submit_many(planner, worker, 15)
    leased = worker.claim(limit=15, leaseSeconds=3600)
    for name in ("fuzz-spare", "fuzz-doomed"):
        server.agent(name)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    options = "--seed 1 --generation-database none --suppress-health-check all --no-shrink --no-color"
    # The stream never ends, so no client that reads whole replies can check it.
    options += " --exclude-path /v1/events/stream --request-timeout 20"
    # The databases share the work. PostgreSQL, which is stricter about values, gets the random ones.
    phase = "fuzzing" if server.database.kind == "postgresql" else "stateful"
    options += f" --phases examples,coverage,{phase}"
    run = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options.split()],
        env=clean_environment(
            SCHEMATHESIS_HOOKS=Path(__file__).parents[1] / "support" / "fuzzing.py",
            PYTHONPATH=Path(__file__).parents[2],
            # Hypothesis takes seconds to build its tables of Unicode.
            HYPOTHESIS_STORAGE_DIRECTORY=cache.mkdir("hypothesis"),
            FUZZ_URL=server.url,
            FUZZ_TOKENS=json.dumps({caller.name: caller.token for caller in callers}),
            FUZZ_HALF=int(server.database.kind == "postgresql"),
            FUZZ_TASKS=json.dumps(leased),
        ),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert re.search(f"✅ +{phase.title()}", run.stdout)
    replies = (tmp_path / "replies.txt").read_text()
    assert len(list(server.admin.walk("/v1/workspaces"))) <= 4
    # The tokens of tasks and turns die as the run goes. Those of the identities must not.
    for caller in callers:
        ok(caller.get("/v1/me"))
    for success in (
        "POST /v1/tasks 201",
        "PATCH /v1/tasks/.* 200",
        "heartbeat 200",
        "POST /v1/claims 200",
        "POST /v1/agents 201",
        *(f"{route} 201" for route in ("/v1/runs", "handoffs", "tasks/.*/tokens", "turns", "completion")),
        *(f"{route} 200" for route in ("PATCH /v1/handoffs/.*", "resolution", "PATCH /v1/runs/.*", "stop")),
        *(
            f"{route} 200"
            for route in ("observation", "certificate", "attention", "repository", "PUT /v1/teams/.*")
        ),
        *(
            f"{route.method} {re.escape(route.path.replace(':text', ''))} 20"
            for route in ROUTES
            if re.match(
                "/v1/(messages|files|boards|topics|search|ownership|locks|schedules|workspaces)", route.path
            )
        ),
    ):
        assert re.search(success, replies), f"the run never got as far as {success}"
    assert [record for record in server.records() if record["level"] == "error"] == []
