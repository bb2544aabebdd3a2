"""An idle workspace holds nothing, and still keeps its promises."""

from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from harness import metrics
from harness.waiting import until


def open_files(server):
    return [
        each.path for each in psutil.Process(server.process.pid).open_files() if ".workspaces" in each.path
    ]


@pytest.mark.only("sqlite")
def test_idle_workspaces_keep_no_file_open_and_no_thread_even_with_a_worker_waiting(private_server):
    process = psutil.Process(private_server.process.pid)
    before = process.num_threads()
    teams = [private_server.workspace() for _ in range(8)]
    workers = [each.agent() for each in teams]
    assert open_files(private_server)

    with ThreadPoolExecutor(8) as pool:
        claims = [pool.submit(each.claim, wait=60) for each in workers]
        for team in teams:
            until(lambda team=team: metrics.samples(team)["taskward_waiters"], "the claim to wait")
        until(lambda: not open_files(private_server), "their files to be closed")
        # The rest are readers, which all workspaces share.
        assert process.num_threads() - before < 2 * len(teams)

        sent = [team.admin.submit(worker)["id"] for team, worker in zip(teams, workers, strict=True)]
        assert [claim.result()[0]["id"] for claim in claims] == sent
