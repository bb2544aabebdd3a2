"""Each page of the dashboard with 1,000,000 tasks stored, beside the same page with 1,000."""

import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from bench.load import Plan
from bench.report import Outcome, Target, targets_table
from taskward.repository import schema
from tests.support.boards import Forum, hold
from tests.support.dashboard_links import follow
from tests.support.postgres import Cluster
from tests.support.servers import Caller, Server, ok
from tests.support.teams import Team, finish, working

FEW, MANY = 1_000, 1_000_000
MOST_TIMES = 3
_SAMPLES_A_ROUND = 10
# Of every 20 tasks.
_STATES = ["Completed"] * 17 + ["Failed", "Canceled", "Submitted"]
# In microseconds, as stored.
_HOUR = 3600 * 1_000_000
_SPAN = 30 * 24 * _HOUR
_FIRST_SEQ = 1_000_000_000


@dataclass(frozen=True)
class _Site:
    browser: Caller
    pages: dict[str, tuple[str, str]]
    """By name: the path, and a text that the page must hold."""

    def render(self, name: str) -> float:
        path, text = self.pages[name]
        started = time.perf_counter()
        page = self.browser.get(path)
        seconds = time.perf_counter() - started
        if page.status_code != 200 or text not in page.text:
            raise RuntimeError(f"{path} answered {page.status_code}, and should show {text!r}.")
        return seconds


def run(plan: Plan, databases: Sequence[str]) -> Outcome:
    targets = []
    for database in databases:
        with ExitStack() as stack:
            cluster = stack.enter_context(Cluster(durable=True)) if database == "postgresql" else None
            sites = [_site_with(count, database, cluster, stack) for count in (FEW, MANY)]
            for name in sites[0].pages:
                # In turns, so that a slow moment of the machine falls on both.
                pairs = [[site.render(name) for site in sites] for _ in range(plan.rounds * _SAMPLES_A_ROUND)]
                few, many = map(statistics.median, zip(*pairs, strict=True))
                measured = f"{many / few:.2f} ({many * 1000:.1f} ms / {few * 1000:.1f} ms)"
                met = many <= MOST_TIMES * few
                targets.append(Target(f"{database}, {name}", measured, f"{MOST_TIMES} or less", met))
    return Outcome([targets_table(targets)])


def _site_with(count: int, database: str, cluster: Cluster | None, stack: ExitStack) -> _Site:
    print(f"Filling {database} with {count:,} tasks", file=sys.stderr)
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="taskward-bench-"))
    url = stack.enter_context(cluster.database()) if cluster else None
    server = stack.enter_context(Server(folder, url, rate_limit=0))
    planner, worker = server.agent("planner"), server.agent("worker-1")
    originals = {
        state: finish(worker, working(planner, worker, subject="Routine work"), state)["id"]
        for state in ("Completed", "Failed")
    }
    originals |= {
        state: planner.submit(worker, subject="Routine work")["id"] for state in ("Canceled", "Submitted")
    }
    ok(planner.move(originals["Canceled"], "Canceled"))
    team, forum = Team(server), Forum(worker)
    for _ in range(10):
        finish(team.worker, team.working(subject="A step"))
    task = team.working(subject="Quorum drift", queue="rare")
    forum.post(worker, "A finding")
    hold(worker, "deploy")
    server.stop()
    _copy(server, originals, count)
    server.spawn().ready(seconds=600)
    browser = server.client()
    follow(browser, ok(server.admin.post("/v1/dashboard-links"), 201)["url"])
    return _Site(
        browser,
        {
            "Needs me": ("/", "Completed"),
            "Tasks": ("/tasks", "Routine work"),
            "Tasks by state": ("/tasks?state=Failed", "Routine work"),
            "Tasks by assignee": ("/tasks?assignee=worker-1", "Routine work"),
            "Tasks by a rare queue": ("/tasks?queue=rare", "Quorum drift"),
            "Tasks by a rare word": ("/tasks?q=quorum", "Quorum drift"),
            "a task": (f"/tasks/{task['id']}", "Quorum drift"),
            "Runs": ("/runs", "Ship it"),
            "a run": (f"/runs/{team.id}", "A step"),
            "Agents": ("/agents", "worker-1"),
            "Boards and locks": ("/boards", "deploy"),
            "a board": (f"/boards/{forum.name}", "A topic"),
            "a topic": (f"/topics/{forum.topic['id']}", "A finding"),
        },
    )


def _copy(server: Server, originals: dict[str, str], total: int) -> None:
    """Copies the real task of each state, evenly over the past 30 days, until `total` are stored."""
    [(stored, start)] = server.sql("SELECT count(*), min(sent_at) FROM tasks")
    at = f"({start - _SPAN} + n * {_SPAN // total})"
    fresh = {
        "seq": f"{_FIRST_SEQ} + n",
        "id": "'copy-' || n",
        "envelope": "replace(envelope, id, 'copy-' || n)",
        "sent_at": at,
        "modified_at": at,
        "ended_at": f"CASE WHEN ended_at IS NOT NULL THEN {at} END",
    }
    columns = list(schema.tasks.c.keys())
    choices = " ".join(f"WHEN {place} THEN '{originals[state]}'" for place, state in enumerate(_STATES))
    server.sql(
        f"""WITH RECURSIVE numbers (n) AS (
            SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {total - stored}
        )
        INSERT INTO tasks ({", ".join(columns)})
        SELECT {", ".join(fresh.get(column, column) for column in columns)}
        FROM numbers CROSS JOIN tasks WHERE id = CASE n % {len(_STATES)} {choices} END"""
    )
    server.sql("DELETE FROM tallies")
    server.sql(
        f"INSERT INTO tallies SELECT ended_at / {_HOUR}, state, count(*) FROM tasks"
        " WHERE ended_at IS NOT NULL GROUP BY 1, 2"
    )
    if server.database.kind == "postgresql":
        server.sql("VACUUM ANALYZE")
    if server.sql("SELECT count(*) FROM tasks") != [(total,)]:
        raise RuntimeError(f"The database does not hold {total:,} tasks.")
