"""What 200 idle workspaces cost a process, and the lifecycles of `default` beside them.

Each has had a task sent and completed. The server is then restarted, and has opened them all. Memory is its
resident size against that of a server with none, both before any load.
"""

import time
from collections.abc import Sequence

import psutil

from bench.contenders import contenders_of, deployment
from bench.load import Plan
from bench.report import Outcome, Target, memory_under, paired_ratio, rounds_table, share, table
from bench.rounds import side_by_side
from bench.scenarios import lifecycle
from harness.servers import Server, ok
from harness.teams import finish, working

WORKSPACES = 200
MOST_MEGABYTES, SHARE_OF_THROUGHPUT = 50, 0.9
_REST_SECONDS = 8
_CONNECTIONS = "SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'"


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    count, tables, rows = plan.sized(WORKSPACES), [], []
    targets: list[Target] = []
    for database in databases:
        with deployment(database) as [plain], deployment(database) as [host]:
            _fill(host, count)
            memory = {}
            for name, server in (("none", plain), (f"{count} workspaces", host)):
                process = psutil.Process(server.process.pid)
                memory[name], cores = process.memory_info().rss, process.cpu_percent(2) / 100
                held = _connections(server, process)
                rows.append([f"{database}, {name}", f"{process.num_threads()}", f"{held}", f"{cores:.1%}"])
            contenders = {
                name: (contenders_of([server])[0], lifecycle.clients)
                for name, server in (("none", plain), ("idle workspaces", host))
            }
            rounds = side_by_side(plan, contenders)
        without, with_them = memory.values()
        subject = f"{count} idle workspaces, {database}"
        tables.append(rounds_table(f"Lifecycles a second, {database}", rounds))
        targets += [
            memory_under(f"{subject}, added memory", with_them - without, MOST_MEGABYTES),
            share(
                f"{subject}, throughput", paired_ratio(rounds, "idle workspaces", "none"), SHARE_OF_THROUGHPUT
            ),
        ]
    return Outcome([table(["At rest", "Threads", "Connections", "Of a core"], rows), *tables], targets)


def _fill(server: Server, count: int) -> None:
    tokens = []
    for number in range(count):
        team = server.workspace(f"team-{number}")
        worker = team.agent("worker-1")
        finish(worker, working(team.admin, worker))
        tokens.append(team.admin_token)
    server.hang_up()
    server.restart()
    for token in tokens:
        ok(server.admin.get("/v1/me", headers={"Authorization": f"Bearer {token}"}))
    time.sleep(_REST_SECONDS)


def _connections(server: Server, process: psutil.Process) -> int:
    if server.database.kind == "postgresql":
        return server.sql(_CONNECTIONS)[0][0]
    return sum(each.path.endswith(".db") for each in process.open_files())
