"""Teams, the runs that are started for them, and landings over HTTP."""

import pytest

from harness.servers import invalid, ok, refused, task_path, unique
from harness.teams import Team, hand_off, task_token
from tests.support.inflight import Pending, settle, together
from tests.support.landings import BASE, REPOSITORY, commit, landing


class Named:
    """A team that is set up as `taskward up` does it."""

    def __init__(self, server, **settings):
        self.admin, self.name = server.admin, unique("shop")
        self.lead, self.builder = (server.agent(f"{self.name}.{each}") for each in ("lead", "builder"))
        self.path = f"/v1/teams/{self.name}"
        agents = {"coordinator": self.lead.name, "members": [self.builder.name]}
        self.settings = agents | {"repository": "/src/my shop/.git"} | settings
        ok(self.put())

    def put(self, **changed):
        return self.admin.put(self.path, json=self.settings | changed)

    def start(self, **fields):
        return self.admin.post("/v1/runs", json={"goal": "Add CSV export", "team": self.name} | fields)

    def run_path(self, **fields):
        return f"/v1/runs/{ok(self.start(**fields), 201)['id']}"


def test_a_team_is_stored_listed_replaced_and_removed(server):
    team, admin = Named(server, maxTurns=7), server.admin
    stored = ok(team.builder.get(f"/v1/teams/{team.name.upper()}"))
    assert stored.items() >= (team.settings | {"wake": "facts", "updatedBy": "admin"}).items()
    assert stored in admin.walk("/v1/teams")
    assert ok(admin.put(team.path, json=stored | {"maxTurns": None}))["maxTurns"] == 100

    for other in ("/src/other/.git", None):
        assert "/src/my shop/.git" in refused(team.put(repository=other), 409, "other_repository")["detail"]
    refused(team.put(members=["nobody-at-all"]), 422, "unknown_recipient")
    run = team.run_path()
    assert admin.delete(team.path).status_code == 204
    refused(admin.get(team.path), 404, "not_found")
    refused(admin.delete(team.path), 404, "not_found")
    refused(admin.get("/v1/teams/no%20name"), 404, "not_found")
    invalid(admin.put("/v1/teams/no%20name", json=team.settings), "name")
    refused(team.start(), 422, "unknown_recipient")
    assert ok(admin.get(run))["team"] == team.name
    ok(team.put(repository="/src/other/.git"))


@pytest.mark.rule
def test_only_operators_write_and_narrow_tokens_do_not_even_read(server):
    named, team = Named(server), Team(server)
    process, model = task_token(server, team.worker, team.working()), team.turn()[1]
    for caller in (named.lead, server.agent(kind="observer"), process, model):
        assert caller.put(named.path, json=named.settings).status_code == 403
        assert caller.delete(named.path).status_code == 403
        assert caller.put(f"{team.path}/repository", json=REPOSITORY).status_code == 403
        assert caller.patch(f"/v1/agents/{named.lead.name}", json={}).status_code == 403
        for path in (named.path, "/v1/teams"):
            assert caller.get(path).status_code == (403 if caller in (process, model) else 200)


def test_a_run_takes_from_its_team_what_its_request_leaves_out(server):
    rules = {"maxAttempts": 2, "acceptLateRelease": True, "maxTurns": 9, "wake": "decisions"}
    team, _ = Named(server, **rules), Named(server).run_path()
    plain = ok(team.start(), 201)
    own = {"maxAttempts": 1, "acceptLateRelease": False, "wake": "facts", "members": [server.agent().name]}
    changed = ok(team.start(**own), 201)

    assert plain.items() >= (rules | {"coordinator": team.lead.name, "members": [team.builder.name]}).items()
    assert changed.items() >= (rules | own).items()
    assert [each["id"] for each in server.admin.walk("/v1/runs", team=team.name)] == [
        changed["id"],
        plain["id"],
    ]
    invalid(team.start(coordinator=team.builder.name), "request")
    invalid(team.start(team=None, members=[team.builder.name]), "coordinator")


def test_a_run_has_no_turn_and_no_task_until_it_is_taken(server, replica):
    team, admin = Named(server), server.admin
    with Pending(admin, "GET", "/v1/events", cursor=(cursor := admin.head_cursor()), wait=20) as standing:
        settle(server)
        run = ok(team.start(), 201)
        # On a shared server, another test's timer may have answered the poll first.
        assert ok(standing.reply())["items"]
    assert ("RUN_CREATED", run["id"]) in [(e["type"], e["runId"]) for e in admin.events(cursor)]
    path = f"/v1/runs/{run['id']}"
    assert run["awaitingRepository"]
    assert team.lead.post(f"{path}/turns").status_code == 204
    for sender in (admin, team.lead):
        task = {"to": "*", "subject": "Early", "runId": run["id"]}
        refused(sender.post("/v1/tasks", json=task), 409, "not_taken")

    with Pending(replica.client(team.lead.token), "POST", f"{path}/turns", {"wait": 20}) as waiting:
        settle(replica)
        assert not ok(admin.put(f"{path}/repository", json=REPOSITORY))["awaitingRepository"]
        assert ok(waiting.reply(), 201)["observation"]["repository"] == REPOSITORY | {"head": BASE}


@pytest.mark.rule
def test_a_team_with_no_repository_needs_no_taking(server):
    team = Named(server, repository=None)
    ok(team.lead.post(f"{team.run_path()}/turns"), 201)
    refused(team.put(repository="/src/shop/.git"), 409, "other_repository")


def test_a_run_that_nothing_takes_needs_a_person_even_if_its_coordinator_is_about(clocked_server):
    team, admin = Named(clocked_server), clocked_server.admin
    path = team.run_path()

    def listed():
        assert team.lead.get(path).status_code == 200
        items = [each for each in admin.walk("/v1/attention") if path.endswith(str(each["runId"]))]
        return [(each["reason"], each["team"]) for each in items], ok(admin.get(path))["attentionReason"]

    assert listed() == ([], None)
    clocked_server.advance(300)
    assert listed() == ([("not_taken", team.name)], "not_taken")
    ok(admin.put(f"{path}/repository", json=REPOSITORY))
    assert listed() == ([], None)


@pytest.mark.rule
def test_an_up_that_stands_by_gets_an_hour_to_try_a_run_before_a_person_is_called(clocked_server):
    team, admin = Named(clocked_server), clocked_server.admin
    path = team.run_path()

    def after(seconds, *, standing_by):
        clocked_server.advance(seconds)
        ok(admin.get("/v1/runs", params={"team": team.name, "standingBy": standing_by}))
        return ok(admin.get(f"/v1/teams/{team.name}"))["standingBy"], ok(admin.get(path))["attentionReason"]

    assert after(600, standing_by=True) == (True, None)
    assert after(600, standing_by=False) == (False, "not_taken")
    assert after(2400, standing_by=True) == (True, "not_taken")


def test_of_two_runs_of_a_team_only_one_holds_a_branch(server, replica):
    team = Named(server)
    paths = [team.run_path(), team.run_path()]
    requests = [
        (each.admin, "PUT", f"{path}/repository", REPOSITORY)
        for each, path in zip((server, replica), paths, strict=True)
    ]

    won, lost = sorted(together([server, replica], requests), key=lambda reply: reply.status_code)

    assert ok(won)["id"] in refused(lost, 409, "branch_taken")["detail"]
    refused(team.start(repository=REPOSITORY), 409, "branch_taken")
    ok(Named(server).start(repository=REPOSITORY), 201)
    ok(server.admin.post(f"/v1/runs/{won.json()['id']}/archive"))
    ok(team.start(repository=REPOSITORY), 201)


@pytest.mark.rule
def test_a_coordinator_may_call_a_member_by_its_short_name(server):
    team = Named(server, repository=None)
    turn = ok(team.lead.post(f"{team.run_path()}/turns"), 201)
    model, full = server.client(turn["token"]), team.builder.name

    task = model.submit("builder", runId=turn["runId"])
    replacement = ok(hand_off(model, task, to="builder"), 201)["replacementTaskId"]
    message = ok(model.post("/v1/messages", json={"to": "builder", "body": "Hello"}), 201)

    assert [task["to"], server.admin.task(replacement)["to"], message["to"]] == [full] * 3
    stranger = model.post("/v1/tasks", json={"to": "tester", "subject": "Test", "runId": turn["runId"]})
    assert full in refused(stranger, 422, "unknown_recipient")["detail"]


def test_an_agents_description_changes_and_the_rest_stays(server, replica):
    name = unique("writer")
    ok(server.admin.post("/v1/agents", json={"name": name, "description": "Old", "skills": ["sql"]}), 201)
    path = f"/v1/agents/{name}"
    for change, expected in [
        ({"description": "New"}, ("New", ["sql"])),
        ({"skills": [{"name": "Go"}]}, ("New", [{"name": "Go"}])),
        ({"description": "", "skills": []}, (None, [])),
    ]:
        changed = ok(server.admin.patch(path, json=change))
        assert (changed["description"], changed["skills"]) == expected
        assert ok(replica.admin.get(path)) == changed


def completion(task, **fields):
    return {"state": "Completed", "fence": task["fence"], **fields}


def test_of_landings_on_one_base_through_two_servers_one_wins(server, replica):
    team = Team(server, repository=REPOSITORY)
    held, doors = [team.working() for _ in range(6)], [team.worker, replica.client(team.worker.token)]
    requests = [
        (doors[number % 2], "PATCH", task_path(task), completion(task, **landing(BASE, number)))
        for number, task in enumerate(held)
    ]

    won, *lost = sorted(together([server, replica], requests), key=lambda reply: reply.status_code)

    head = team.run["repository"]["head"]
    assert ok(won)["landing"]["commit"] == head
    assert [refused(each, 409, "head_moved")["head"] for each in lost] == [head] * 5
    assert sorted(team.admin.task(each)["state"] for each in held) == ["Completed"] + ["Working"] * 5


@pytest.mark.parametrize("cancel_first", [True, False])
def test_a_cancel_and_a_landing_never_both_succeed(server, replica, cancel_first):
    team = Team(server, repository=REPOSITORY)
    task = team.working()
    land = team.worker, "PATCH", task_path(task), completion(task, **landing(BASE, 1))
    cancel = replica.admin, "POST", f"{task_path(task)}/handoffs", {"action": "cancel"}
    order = 1 if cancel_first else -1

    canceled, landed = together([server, replica], [cancel, land][::order])[::order]

    outcome = team.admin.task(task)["state"], team.run["repository"]["head"]
    if landed.is_success:
        refused(canceled, 409, "invalid_transition")
        assert outcome == ("Completed", commit(1))
    else:
        refused(landed, 409, "fenced")
        assert (canceled.status_code, outcome) == (201, ("Canceled", BASE))


@pytest.mark.rule
def test_a_batch_lands_by_the_same_rules_and_a_task_token_not_at_all(server):
    team = Team(server, repository=REPOSITORY)
    held = [team.working() for _ in range(4)]
    process = task_token(server, team.worker, held[0])
    for fields in (landing(BASE, 1), {"unchanged": True, "output": "Fine"}):
        refused(process.patch(task_path(held[0]), json=completion(held[0], **fields)), 403, "forbidden")
    results = [landing(BASE, 1), landing(BASE, 2), {"output": "Done"}, landing(commit(1), 3)]
    updates = [completion(task, id=task["id"], **each) for task, each in zip(held, results, strict=True)]

    def send():
        return team.worker.patch(
            "/v1/tasks/batch", json={"updates": updates}, headers={"Idempotency-Key": team.id}
        )

    first = ok(send())["results"]

    codes = [(each.get("problem") or {}).get("code") for each in first]
    assert codes == [None, "head_moved", "landing_required", None]
    assert (ok(send())["results"], team.run["repository"]["head"]) == (first, commit(3))
