"""A workspace with every kind of record, and what another workspace might learn of their ids and names."""

import secrets
from types import SimpleNamespace

from harness.boards import Forum, artifact, hold, ownership_claim, tell, upload
from harness.dashboard_links import follow
from harness.servers import ok, task_path, unique
from harness.teams import HOUR, ask, finish, reassign, report, working
from tests.support.landings import REPOSITORY, commit, landing

V1 = {"A2A-Version": "1.0"}
ONCE = {"to": "worker", "subject": "Once"}


class People:
    """Every workspace has callers of the same names, who would have each other's rights if they crossed."""

    def __init__(self, server):
        self.server, self.admin = server, server.admin
        self.lead, self.worker = server.agent("lead"), server.agent("worker")
        self.operator = server.agent("operator", "operator")
        members = {"goal": "Own", "coordinator": "lead", "members": ["worker"]}
        self.first_run = ok(self.admin.post("/v1/runs", json=members), 201)["id"]
        turn = ok(self.lead.post(f"/v1/runs/{self.first_run}/turns", json={"leaseSeconds": HOUR}), 201)
        self.model = server.client(turn["token"])
        self.browser = server.client()
        page = follow(self.browser, ok(self.admin.post("/v1/dashboard-links"), 201)["url"])
        self.csrf = page.text.partition('name="csrf" value="')[2].partition('"')[0]

    def tables(self):
        """Every row, by its table."""
        database = self.server.database
        listing = (
            "SELECT name FROM sqlite_master WHERE type = 'table'"
            if database.kind == "sqlite"
            else "SELECT tablename FROM pg_tables WHERE schemaname = '{}'"
        )
        schema = "public" if database.workspace == "default" else database.schema
        prefix = "" if database.kind == "sqlite" else f"{schema}."
        with database.session() as session:
            return {
                name: sorted(map(repr, session.execute(f"SELECT * FROM {prefix}{name}")))
                for (name,) in session.execute(listing.format(schema)).fetchall()
            }


class Filled(People):
    """Each text holds `marker`, which no request of a stranger does. `ids` are what those requests name."""

    def __init__(self, server, push_url):
        super().__init__(server)
        self.marker = f"marker{secrets.token_hex(6)}"
        names = (
            "agent",
            "spare",
            "queue",
            "context",
            "team",
            "schedule",
            "lock_name",
            "task_key",
            "key",
            "push",
        )
        self.ids = SimpleNamespace(workspace=server.workspace_name, **{name: unique("n") for name in names})
        self.ids.first_run = self.first_run
        self._identities()
        self._tasks(push_url)
        self._runs()
        self._shared()

    def _identities(self):
        ids, admin, marker = self.ids, self.admin, self.marker
        for name in (ids.agent, ids.spare):
            made = ok(admin.post("/v1/agents", json={"name": name, "description": marker}), 201)
        ids.token = made["tokenId"]
        for name in ("admin", "lead", "worker"):
            ok(admin.patch(f"/v1/agents/{name}", json={"description": marker}))
        ok(admin.put(f"/v1/queues/{ids.queue}", json={"defaultMaxAttempts": 2}))
        ok(admin.put(f"/v1/teams/{ids.team}", json={"coordinator": "lead", "members": ["worker", ids.agent]}))
        nightly = {"cron": "0 2 29 2 *", "task": {"to": ids.agent, "subject": marker}}
        for name in (ids.schedule, ids.spare):
            ok(admin.put(f"/v1/schedules/{name}", json=nightly))
        assert admin.post(f"/v1/schedules/{ids.schedule}/trigger").is_success

    def _tasks(self, push_url):
        ids, admin, worker, marker = self.ids, self.admin, self.worker, self.marker
        texts = {"subject": marker, "body": marker}
        ids.file = upload(worker, marker.encode())
        ids.waiting = admin.submit("*", queue=ids.queue, contextId=ids.context, **texts)["id"]
        admin.submit(ids.agent, dependsOn=[ids.waiting], **texts)
        ids.asking = ask(worker, working(admin, worker, **texts), needsHuman=True)["id"]
        ids.pushed = admin.submit(ids.agent, **texts)["id"]
        push = {"id": ids.push, "url": f"{push_url}/{marker}"}
        ok(admin.post(f"/a2a/rest/tasks/{ids.pushed}/pushNotificationConfigs", json=push, headers=V1))
        ok(admin.post("/v1/tasks", json=ONCE, headers={"Idempotency-Key": ids.key}), 201)

    def _runs(self):
        ids, admin, lead, worker, marker = self.ids, self.admin, self.lead, self.worker, self.marker
        goal = {"goal": marker, "team": ids.team}
        ids.closed_run = ok(admin.post("/v1/runs", json=goal), 201)["id"]
        ok(admin.post(f"/v1/runs/{ids.closed_run}/archive"))
        ids.run = ok(admin.post("/v1/runs", json=goal | {"repository": REPOSITORY}), 201)["id"]
        done, held = (working(lead, worker, runId=ids.run, subject=marker, body=marker) for _ in range(2))
        diff = f"diff --git a/a b/a\nnew file mode 100644\n--- /dev/null\n+++ b/a\n@@ -0,0 +1 @@\n+{marker}\n"
        patch = {"name": "patch", "mediaType": "text/x-diff", "file": upload(worker, diff.encode())}
        landed = landing(REPOSITORY["base"], marker, artifacts=[patch, artifact(ids.file)])
        finish(worker, done, output=marker, **landed)
        ids.done, ids.task, ids.commit = done["id"], held["id"], commit(marker)
        ids.stopping = working(lead, worker, runId=ids.run, subject=marker)["id"]
        receipt = reassign(admin, ids.stopping, reason=marker)
        # A receipt that still waited for its holder would time out while the test compares tables.
        ids.receipt = ok(report(worker, receipt, "unknown"))["id"]
        turn = ok(lead.post(f"/v1/runs/{ids.run}/turns", json={"leaseSeconds": HOUR}), 201)
        ids.turn, self.model = turn["id"], self.server.client(turn["token"])
        for caller, path, fence in (
            (worker, task_path(held), {"fence": 1}),
            (lead, f"/v1/runs/{ids.run}/turns/{ids.turn}", {}),
        ):
            entries = {"batch": 1, "entries": [{"kind": "text", "text": marker}] * 2}
            assert caller.post(f"{path}/transcript", json=entries | fence).is_success
            usage = {"key": "first", "model": marker, "costUsd": 1}
            assert caller.post(f"{path}/usage", json=usage | fence).is_success

    def _shared(self):
        ids, admin, marker = self.ids, self.admin, self.marker
        ids.message = tell(admin, "admin", subject=marker, body=marker, taskId=ids.task, runId=ids.run)["id"]
        tell(admin, ids.agent, body=marker)
        ids.letter = tell(self.lead, "admin", subject=marker, body=marker)["id"]
        ok(self.worker.post(f"/v1/messages/{tell(admin, '*', body=marker)['id']}/read"))
        ids.lock = hold(admin, ids.lock_name)["id"]
        ids.spare_lock = hold(admin, marker)["id"]
        forum = Forum(admin, self.worker, SimpleNamespace(name=ids.agent))
        ok(forum.appoint(admin, self.lead, "reader", flair=marker))
        ids.board, ids.topic = forum.name, forum.open_topic(marker)["id"]
        post = {
            "body": f"needle {marker}",
            "files": [ids.file],
            "record": ownership_claim(admin, ids.task_key),
        }
        ids.post = ok(admin.post(f"/v1/topics/{ids.topic}/posts", json=post), 201)["id"]


def never_made(ids):
    """Ids and names of the same forms, which no workspace has."""
    ending = f"{secrets.randbelow(10**6):06}"
    return SimpleNamespace(**{name: value[:-6] + ending for name, value in vars(ids).items()})
