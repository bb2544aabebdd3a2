"""The work that a release does before it is pinned: every kind of record, and much left in flight."""

import json
import subprocess
import sys
from urllib.parse import quote
from uuid import uuid4

from harness.boards import Forum, artifact, hold, ownership_claim, ownership_handoff, tell, upload
from harness.dashboard_links import follow
from harness.servers import ok, task_path
from harness.teams import (
    HOUR,
    Team,
    ask,
    decide,
    finish,
    hand_off,
    reassign,
    receipt_of,
    report,
    take,
    working,
)
from harness.waiting import until
from tests.support import landings

ROWS = "subject,priority\nFix the parser,high\nUpdate the changelog,\n"
SEND_ROWS = ["send", "--to", "by-hand", "--queue", "rows", "--key", "rows", "--json", "--from"]
WORKER = ["worker", "--as", "runner", "--queue", "own"]
PASSED = {"command": "make test", "exitCode": 0}
AWKWARD = {"text": "naïve 'quoted' \\ \0 \n 🙂", "large": 2**70, "nested": [None, 1.5, {}]}
DEADLINE_SECONDS = 600

# A worker's id holds the name of its machine, which must not get into the repository.
_ANONYMOUS = "import socket; socket.gethostname = lambda: 'host'; from taskward.cli.main import main; main()"
_LISTS = [
    "tasks",
    "events",
    "handoffs",
    "runs",
    "messages",
    "agents",
    "attention",
    "boards",
    "locks",
    "queues",
    "schedules",
    "teams",
]


def command(server, *arguments):
    """Runs a command that must succeed, and returns its output."""
    done = server.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def send_rows(server):
    (file := server.folder / "rows.csv").write_text(ROWS)
    return [json.loads(line) for line in command(server, *SEND_ROWS, file).splitlines()]


def answer(server, tokens, request):
    """Sends a recorded request, and returns the parts of the reply that a later release must keep."""
    headers = {"Authorization": f"Bearer {tokens[request['as']]}", **request.get("headers", {})}
    reply = server.admin.request(
        request["method"], request["url"], content=request.get("body"), headers=headers
    )
    is_json = "json" in reply.headers.get("content-type", "")
    return {
        "status": reply.status_code,
        "replayed": "idempotent-replayed" in reply.headers,
        "body": reply.json() if is_json else reply.text,
    }


class Scenario:
    def __init__(self, server, push_url, provider):
        self.provider = provider
        self.server, self.admin, self.push_url = server, server.admin, push_url
        self.tokens, self.writes, self.kept = {}, [], {}

    def play(self):
        """Returns what the tests need in order to check the data and to carry the work on."""
        self._old_rows()
        self._watch(self.admin)
        self.planner, self.worker, self.other = (
            self._watch(self.server.agent(name)) for name in ("planner", "worker-1", "worker-2")
        )
        self._identities_and_queues()
        self._tasks()
        self._handoffs()
        self._closed_runs()
        self._team_and_landings()
        self._spending()
        self._schedules()
        self._messages_and_board()
        self._open_receipt()
        self._open_run()
        self._held_things()
        self._home()
        self._pending_push()
        self._workspaces()
        replays = [each for each in self._answered(self.writes) if each["answer"]["replayed"]]
        reads = self._answered(self._reads())
        assert [each["url"] for each in reads if each["answer"]["status"] != 200] == []
        return self.kept | {
            "tokens": self.tokens,
            "push_url": self.push_url,
            "reads": reads,
            "replays": replays,
        }

    def _watch(self, caller):
        """Gives each of the caller's writes an idempotency key, and notes it to be repeated."""

        def add_key(request):
            if request.method != "GET":
                request.headers.setdefault("Idempotency-Key", uuid4().hex)

        def note(reply):
            sent = reply.request
            # To repeat a request that issued a token would revoke that token.
            if sent.method != "GET" and b'"token":' not in reply.read():
                names = ("idempotency-key", "content-type", "a2a-version")
                headers = {name: sent.headers[name] for name in names if name in sent.headers}
                request = {"as": caller.name, "method": sent.method, "url": sent.url.raw_path.decode()}
                self.writes.append(request | {"headers": headers, "body": sent.content.decode()})

        caller.event_hooks = {"request": [add_key], "response": [note]}
        self.tokens[caller.name] = caller.token
        return caller

    def _team(self, **options):
        team = Team(self.server, **options)
        for caller in (team.coordinator, team.worker, team.other):
            self._watch(caller)
        return team

    def _old_rows(self):
        """Sent so long ago that only the home's journal remembers them."""
        command(self.server, "agent", "add", "by-hand")
        self.kept["rows"] = [row["id"] for row in send_rows(self.server)]
        self.server.advance(48 * HOUR)
        until(lambda: not self.server.sql("SELECT 1 FROM replies"), "the keys to be forgotten")

    def _identities_and_queues(self):
        self._watch(self.server.agent("watcher", "observer"))
        skills = ["sql", {"name": "Python", "id": "py", "tags": ["code"], "examples": ["Fix a bug"]}]
        ok(
            self.admin.post("/v1/agents", json={"name": "retired", "description": "Old", "skills": skills}),
            201,
        )
        self.admin.delete("/v1/agents/retired").raise_for_status()
        issued = ok(self.admin.post("/v1/agents/planner/tokens"), 201)
        self.admin.delete(f"/v1/agents/planner/tokens/{issued['id']}").raise_for_status()
        self.kept["revoked_token"] = issued["token"]
        for name in ("builds", "reviews"):
            ok(
                self.admin.put(
                    f"/v1/queues/{name}", json={"defaultTtlSeconds": 24 * HOUR, "defaultMaxAttempts": 2}
                )
            )

    def _tasks(self):
        planner, worker = self.planner, self.worker
        self.file = upload(worker, b"14 passed\n")
        content = {"body": AWKWARD["text"], "input": AWKWARD, "metadata": AWKWARD, "contextId": "release"}
        done = working(planner, worker, priority="high", queue="builds", **content)
        finish(worker, done, output=AWKWARD, artifacts=[artifact(self.file)], check=PASSED)
        log = {"name": "log", "mediaType": "text/plain", "text": "A long log. " * 100_000}
        finish(worker, working(planner, worker), output="Built", artifacts=[log])
        failed = finish(worker, working(planner, worker), "Failed", message="The disk is full")
        ok(hand_off(planner, failed), 201)
        ok(worker.move(planner.submit(worker), "Rejected", message="Not mine"))
        self.kept["question"] = ask(worker, working(planner, worker), needsHuman=True, data=AWKWARD)
        ask(worker, working(planner, worker, requiresPlan=True), plan={"steps": ["Read", "Write"]})
        assert not worker.claim(queues=["idle"], wait=0.01)
        self.kept["broadcast"] = planner.submit("*", queue="offers")
        batch = {"tasks": [{"to": self.other.name, "subject": "In a batch", "idempotencyKey": "item"}]}
        (result,) = ok(planner.post("/v1/tasks/batch", json=batch))["results"]
        changes = {"updates": [{"id": result["task"]["id"], "state": "Canceled"}]}
        assert ok(planner.patch("/v1/tasks/batch", json=changes))["results"][0]["status"] == 200
        planner.submit(worker, subject="Expires", ttlSeconds=1)
        legacy = {"from": "planner", "to": "*", "subject": "Imported"}
        lines = [legacy | {"id": "old/17", "state": "Unknown"}, legacy | {"id": "old 23", "state": "Working"}]
        (file := self.server.folder / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
        command(self.server, "import", file)

    def _handoffs(self):
        receipt = reassign(self.planner, working(self.planner, self.worker), self.other, reason="Too slow")
        ok(report(self.worker, receipt, proof={"exit": "SIGTERM"}))
        receipt = reassign(self.planner, working(self.planner, self.worker))
        ok(report(self.worker, receipt, "unknown"))
        ok(decide(self.admin, receipt, attestStopped=True))

    def _closed_runs(self):
        team = self._team(requireCheck=True)
        team.catch_up(notes="Planned")
        finish(team.worker, team.working(), check=PASSED, artifacts=[artifact(upload(team.worker))])
        ok(hand_off(self.admin, team.send(), "remove_from_scope", reason="Not needed"), 201)
        ok(team.complete(team.turn()[1]), 201)
        self.kept["delivered_run"] = team.id
        abandoned = self._team()
        for verb in ("pause", "resume", "stop", "archive"):
            abandoned.steer(verb)

    def _team_and_landings(self):
        """A run that has landed a commit and been stopped, and one that nothing has taken."""
        agents = {"coordinator": self.planner.name, "members": [self.worker.name]}
        for name in ("shop", "site"):
            ok(self.admin.put(f"/v1/teams/{name}", json=agents | {"repository": f"/src/{name}/.git"}))
        ok(self.admin.post("/v1/runs", json={"goal": "Add a sitemap", "team": "site"}), 201)
        team = self._team(team="shop", wake="decisions")
        ok(self.admin.put(f"{team.path}/repository", json=landings.REPOSITORY))
        finish(team.worker, team.working(), **landings.landing(landings.BASE, 1))
        finish(team.worker, team.working(), unchanged=True)
        stopped = team.working()
        team.steer("stop")
        ok(report(team.worker, receipt_of(self.admin, stopped)))
        self.kept["landing_run"] = team.id

    def _spending(self):
        """A run that its budget has stopped, with a transcript, and an account that waits for a person."""
        team = self._team(budgetUsd=1)
        ok(self.admin.patch(f"/v1/agents/{team.worker.name}", json={"account": "claude", "taskBudgetUsd": 5}))
        task = team.working()
        path, fence = task_path(task), {"fence": task["fence"]}
        said = {"batch": 1, "entries": [{"kind": "text", "text": AWKWARD["text"]}]}
        team.worker.post(f"{path}/transcript", json=said | fence).raise_for_status()
        ok(team.worker.post(f"{path}/defer", json={"reason": "Log in", "needsHuman": True} | fence))
        ok(team.worker.post(f"{path}/usage", json={"key": "1", "model": "large", "costUsd": 1.25} | fence))

    def _schedules(self):
        """One that has fired and skipped, and one that is paused. No test lets either come due."""
        task = {"to": self.other.name, "queue": "scheduled", "input": AWKWARD}
        ok(self.admin.put("/v1/schedules/tidy", json={"everySeconds": 100_000 * HOUR, "task": task}))
        assert [ok(self.admin.post("/v1/schedules/tidy/trigger"))["outcome"] for _ in "12"] == [
            "fired",
            "skipped",
        ]
        nightly = {"cron": "0 2 * * *", "timezone": "America/New_York", "paused": True}
        ok(
            self.admin.put(
                "/v1/schedules/nightly", json=nightly | {"run": {"goal": "Update", "team": "site"}}
            )
        )

    def _messages_and_board(self):
        planner, worker = self.planner, self.worker
        read = tell(planner, worker, taskId=self.kept["question"]["id"], body=AWKWARD["text"])
        ok(worker.post(f"/v1/messages/{read['id']}/read"))
        planner.delete(f"/v1/messages/{tell(planner, '*')['id']}").raise_for_status()
        tell(worker, "admin", replyTo=read["id"])
        forum = self.forum = Forum(planner, worker, self.other)
        forum.open_topic("Rounding errors", description="Totals are a cent off", tags=["bug"])
        ok(planner.patch(forum.topic_path, json={"version": forum.topic["version"], "tags": ["urgent"]}))
        forum.post(worker, "The rounding is in totals.py", intent="evidence", files=[f"file:{self.file}"])
        forum.post(worker, record=ownership_claim(worker, "issue-42"))
        forum.post(self.other, record=ownership_claim(self.other, "issue-42"))
        forum.post(worker, record=ownership_handoff(worker, planner, "issue-42"))
        self.kept["topic"] = forum.topic["id"]

    def _open_receipt(self):
        """It has timed out, as any open receipt would during an upgrade."""
        receipt = reassign(self.planner, working(self.planner, self.worker), self.other)
        ok(report(self.worker, receipt, "yielding"))
        self.server.advance(60)
        path = f"/v1/handoffs/{receipt['id']}"
        until(lambda: ok(self.admin.get(path))["state"] == "timeout", "the receipt to time out")
        until(lambda: ok(self.admin.get("/v1/tasks/counts"))["Expired"], "a deadline to pass")
        self.kept["receipt"] = receipt

    def _open_run(self):
        team = self._team()
        held = team.working()
        follower = team.send(team.other, dependsOn=[held["id"]])
        team.tell()
        turn, _ = team.turn()
        self.kept["run"] = {"id": team.id, "held": held, "follower": follower, "turn": turn}

    def _held_things(self):
        self.kept["leased"] = working(self.planner, self.worker)
        self.kept["due"] = self.planner.submit(self.worker, ttlSeconds=DEADLINE_SECONDS)
        for name in ("task_token", "reissued_token"):
            held = working(self.planner, self.worker)
            path, body = f"{task_path(held)}/tokens", {"fence": held["fence"]}
            self.kept[name] = ok(self.worker.post(path, json=body, headers={"Idempotency-Key": name}), 201)
        self.worker.delete(f"/v1/locks/{hold(self.worker, 'deploy')['id']}").raise_for_status()
        self.kept["lock"] = hold(self.worker, "deploy")
        hold(self.other, "branch:main")
        browser = self.server.client()
        follow(browser, ok(self.admin.post("/v1/dashboard-links"), 201)["url"])
        (self.kept["session"],) = browser.cookies.values()
        self.provider.sign_on(self.server.client(), self.provider.account("operator"))

    def _home(self):
        """A claim made by hand, and a worker that was killed while its command ran."""
        self.kept["by_hand"] = self.planner.submit("by-hand")["id"]
        command(self.server, "claim", self.kept["by_hand"], "--as", "by-hand")
        command(self.server, "agent", "add", "runner")
        self.kept["orphan"] = self.planner.submit("runner", queue="own")["id"]
        work = [*WORKER, "--lease", "1h", "--", "sh", "-c", "touch began; sleep 600"]
        where = {"env": self.server.environment(), "cwd": self.server.folder}
        with subprocess.Popen([sys.executable, "-c", _ANONYMOUS, *work], **where) as worker:
            try:
                until((self.server.folder / "began").exists, "the worker's command to start")
            finally:
                worker.kill()
        (record,) = self.server.home.path.glob("workers/*/*/*.json")
        until(lambda: "orphaned" in record.read_text(), "the keeper to stop the command")

    def _pending_push(self):
        message = {"messageId": "first", "role": "ROLE_USER", "parts": [{"text": "Work"}, {"data": {"n": 1}}]}
        push = {"url": self.push_url, "token": "for-the-receiver"}
        body = {
            "message": message,
            "configuration": {"returnImmediately": True, "taskPushNotificationConfig": push},
        }
        path = "/agents/worker-2/a2a/rest/message:send"
        task = ok(self.planner.post(path, json=body, headers={"A2A-Version": "1.0"}))["task"]
        finish(self.other, take(self.other, task["id"]))
        self.kept["pushed"] = task["id"]

    def _workspaces(self):
        """Their tasks have no lease or deadline, since only the clock of `default` is set back later."""
        self.kept["workspaces"] = {}
        for name in ("second-team", "shelved"):
            there = self.server.workspace(name)
            worker = there.agent("worker-1")
            task = there.admin.submit(worker, subject=f"For {name}")
            self.kept["workspaces"][name] = {"token": worker.token, "task": task["id"]}
        ok(self.admin.post("/v1/workspaces/shelved/archive"))

    def _reads(self):
        board, topic = self.forum.path, self.forum.topic_path
        shared = [f"/v1/{name}?limit=500" for name in _LISTS if name not in ("attention", "schedules")]
        shared += ["/v1/me", "/v1/pulse", "/v1/tasks/counts", "/v1/tasks?state=Working&q=task"]
        shared += [board, f"{board}/members", f"{board}/topics", topic, f"{topic}/posts"]
        shared += ["/v1/search?q=rounding", "/v1/ownership?taskKey=issue-42"]
        own = [
            "/v1/usage?by=model",
            "/v1/workspaces",
            "/v1/attention",
            "/v1/schedules",
            "/v1/queues/builds",
            "/v1/agents/retired",
            "/v1/agents/planner/tokens",
        ]
        own.append(f"/v1/files/{self.file}")
        details = {
            "tasks": ["", "/history", "/transcript"],
            "handoffs": [""],
            "messages": [""],
            "runs": ["", "/turns"],
        }
        for name, endings in details.items():
            for item in self.admin.walk(f"/v1/{name}"):
                path = f"/v1/{name}/{quote(item['id'], safe='')}"
                own += [path + ending for ending in endings]
                own += [f"{path}/certificate"] if item.get("certificateId") else []
        for path in [*(f"/v1/{name}" for name in _LISTS if name != "boards"), f"{topic}/posts"]:
            cursor = ok(self.admin.get(path, params={"limit": 1}))["nextCursor"]
            own.append(f"{path}?limit=500&cursor={quote(cursor)}")
        self.kept["last_cursor"] = self.admin.head_cursor()
        reads = [{"as": name, "url": url} for name in ("admin", "planner", "worker-1") for url in shared]
        reads += [{"as": "admin", "url": url} for url in own]
        a2a = f"/agents/worker-2/a2a/rest/tasks/{self.kept['pushed']}"
        reads.append({"as": "planner", "url": a2a, "headers": {"A2A-Version": "1.0"}})
        return [read | {"method": "GET"} for read in reads]

    def _answered(self, requests):
        self.admin.event_hooks = {}
        return [request | {"answer": answer(self.server, self.tokens, request)} for request in requests]
