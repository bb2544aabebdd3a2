"""Schedules in each state, made without moving the clock."""

from harness.servers import ok, unique


def put(server, name, **fields):
    return ok(server.admin.put(f"/v1/schedules/{name}", json={"cron": "0 2 * * *"} | fields))


def trigger(server, name):
    return ok(server.admin.post(f"/v1/schedules/{name}/trigger"))


def new_team(server):
    name, lead, builder = unique("shop"), server.agent(), server.agent()
    settings = {"coordinator": lead.name, "members": [builder.name], "repository": f"/src/{name}/.git"}
    ok(server.admin.put(f"/v1/teams/{name}", json=settings))
    return name


def schedule_pages(server, text="Update the dependencies"):
    """Of one that has started a run and skipped a slot, and one that cannot fire."""
    nightly, broken, gone = unique("nightly"), unique("triage"), server.agent()
    put(server, nightly, timezone="Europe/Paris", run={"goal": text, "team": new_team(server)})
    put(server, broken, task={"to": gone.name, "subject": text, "body": text, "input": {"text": text}})
    assert [trigger(server, nightly)["outcome"] for _ in range(2)] == ["fired", "skipped"]
    ok(
        server.admin.post(
            f"/v1/tasks/{trigger(server, broken)['taskId']}/handoffs", json={"action": "cancel"}
        ),
        201,
    )
    assert server.admin.delete(f"/v1/agents/{gone.name}").is_success
    assert trigger(server, broken)["outcome"] == "failed"
    return [f"/schedules/{nightly}", f"/schedules/{broken}"]
