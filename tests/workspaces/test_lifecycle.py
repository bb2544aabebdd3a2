"""Making, listing and archiving workspaces."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.databases import Database
from harness.servers import invalid, ok, refused, unique
from harness.waiting import until

PATH = "/v1/workspaces"


def test_a_token_decides_the_workspace_on_every_replica(server, replica):
    made = ok(server.admin.post(PATH, json={"name": (name := unique("team")).upper()}), 201)
    assert (made["name"], made["operator"]) == (name, "admin")
    there = replica.workspace(name, made["token"])

    worker = there.agent("worker-1")
    task = there.admin.submit(worker)

    assert [each["id"] for each in server.client(worker).claim()] == [task["id"]]
    assert there.sql("SELECT id FROM tasks") == [(task["id"],)]
    refused(server.admin.get(f"/v1/tasks/{task['id']}"), 404, "not_found")
    secret = worker.token.removesuffix(f".{name}")
    for forged in (secret, f"{secret}.default", f"{secret}.nowhere", f"{server.admin_token}.{name}"):
        refused(server.client(forged).get("/v1/me"), 401, "unauthorized")


@pytest.mark.rule
def test_only_the_built_in_admin_manages_them(server):
    there = server.workspace()
    in_admins_name = server.client(ok(server.admin.post("/v1/agents/admin/tokens"), 201)["token"])
    for caller in (there.admin, in_admins_name, server.agent(kind="operator"), server.agent()):
        refused(caller.post(PATH, json={"name": "mine"}), 403, "forbidden")
        for path in (PATH, f"{PATH}/{there.workspace_name}"):
            refused(caller.get(path), 403, "forbidden")
        for verb in ("tokens", "archive", "restore"):
            refused(caller.post(f"{PATH}/{there.workspace_name}/{verb}"), 403, "forbidden")


@pytest.mark.rule
@pytest.mark.parametrize(
    "name", ["", "a b", "a_b", "a.b", "-a", "é", "../a", "a\n", "a'; --", "x" * 41, "\u212a", 7]
)
def test_a_bad_name_is_refused(server, name):
    assert "1 to 40" in invalid(server.admin.post(PATH, json={"name": name}), "name")


def test_of_many_who_ask_for_a_name_one_gets_it_and_a_retry_gets_a_new_token(server, replica):
    body, callers = {"name": unique("team")}, [each.client(each.admin) for each in (server, replica) * 2]

    def ask(number):
        return callers[number].post(PATH, json=body, headers={"Idempotency-Key": f"{body['name']} {number}"})

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(ask, range(4)))

    assert sorted(each.status_code for each in replies) == [201, 409, 409, 409]
    [winner] = [number for number, each in enumerate(replies) if each.status_code == 201]
    ok(server.client(ok(ask(winner), 201)["token"]).get("/v1/me"))
    refused(server.client(replies[winner].json()["token"]).get("/v1/me"), 401, "unauthorized")
    refused(server.admin.post(PATH, json={"name": "Default"}), 409, "name_taken")


def test_a_store_that_is_not_listed_is_never_adopted_and_an_interrupted_making_goes_on(server):
    stray, begun = unique("stray"), unique("begun")
    server.workspace()
    store = Database(server.database.url, stray)
    store.file.touch() if store.kind == "sqlite" else server.sql(f"CREATE SCHEMA {store.schema}")
    server.sql("INSERT INTO workspaces VALUES (?, 1, false, NULL)", begun)

    assert (
        "is no workspace"
        in refused(server.admin.post(PATH, json={"name": stray}), 409, "name_taken")["detail"]
    )
    assert not {stray, begun} & {each["name"] for each in server.admin.walk(PATH, limit=2)}
    ok(server.workspace(begun).admin.get("/v1/me"))


def test_archiving_shuts_everyone_out_and_deletes_nothing(server, replica):
    there = server.workspace()
    path, worker = f"{PATH}/{there.workspace_name}", there.agent()
    task, elsewhere = there.admin.submit(worker), replica.client(worker)
    ok(elsewhere.get("/v1/me"))

    assert ok(server.admin.post(f"{path}/archive"))["archivedAt"]

    assert "is archived" in refused(worker.get("/v1/me"), 401, "unauthorized")["detail"]
    until(lambda: elsewhere.get("/v1/me").status_code == 401, "the replica to hear of it")
    taken = refused(server.admin.post(PATH, json={"name": there.workspace_name}), 409, "name_taken")
    assert "is archived" in taken["detail"]
    invalid(server.admin.post(f"{path}/tokens"), "name")
    invalid(server.admin.post(f"{PATH}/default/archive"), "name")

    assert ok(server.admin.post(f"{path}/restore"))["archivedAt"] is None
    assert elsewhere.task(task) == task
    assert server.client(ok(server.admin.post(f"{path}/tokens"), 201)["token"]).task(task) == task
