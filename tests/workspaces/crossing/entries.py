"""A request for each way into the server, made from its own tables of routes, tools, methods and pages.

A new entry is tried with no edit here. If that request does not reach a record for the records' owner, the
test fails until the entry has a sample.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from a2a.server.routes.jsonrpc_dispatcher import JSONRPC03Adapter, JsonRpcDispatcher
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from taskward.a2a import dispatch
from taskward.a2a import routes as a2a_routes
from taskward.a2a.options import Options
from taskward.dashboard import site
from taskward.dashboard.actions.route import _CONTROLS
from taskward.mcp.tools import TOOLS
from taskward.routers import ROUTES
from taskward.services.dashboard import texts
from tests.support import mcp
from tests.support.landings import REPOSITORY
from tests.workspaces.crossing.records import ONCE, V1

# These come before a session, or end it. The dashboard's own tests of signing in cover them.
_WITHOUT_A_SESSION = ("/sign-in", "/sign-out")
# The parameters of lists that name no record.
_PLAIN = {"cursor", "limit", "wait", "state", "modifiedAfter", "afterVersion", "tail", "by", "since", "open"}
_PLAIN |= {"standingBy", "unread", "status", "q", "workerId"}


@dataclass
class Entry:
    name: str
    caller: str
    method: str
    path: str
    options: dict[str, Any] = field(default_factory=dict)
    reads: bool = False


def entries(ids, cursors, push_url):
    """Reads come first, and what removes or closes a record last, so that the owner finds each there."""
    every = [*_rest(ids, cursors), *_tools(ids), *_a2a(ids, push_url), *_pages(ids), *_actions(ids)]
    ends = ("(?i)delete|revoke|release|retract|remove_m", "disable|archive|stop_run|do stop", "_workspace")
    return sorted(
        every, key=lambda each: (not each.reads, [bool(re.search(x, each.name)) for x in ends[::-1]])
    )


def _references(ids):
    """What a field of each name refers to, wherever it stands."""
    return {
        **dict.fromkeys(["to", "assignee"], ids.agent),
        "agent": "worker",
        "from": "lead",
        "holder": "worker",
        "runId": ids.run,
        "taskId": ids.task,
        "contextId": ids.context,
        "queue": ids.queue,
        "queues": [ids.queue],
        "dependsOn": [ids.waiting],
        "follows": ids.closed_run,
        "team": ids.team,
        "board": ids.board,
        "topicId": ids.topic,
        "taskKey": ids.task_key,
        "messageId": ids.letter,
        "files": [ids.file],
    }


def _path(pattern, ids, **chosen):
    """Each parameter is the record that the segment before it calls for."""
    subjects = {
        **dict.fromkeys(["agents", "members"], ids.agent),
        "tasks": ids.task,
        "runs": ids.run,
        "turns": ids.turn,
        "handoffs": ids.receipt,
        "failures": ids.agent,
        "messages": ids.letter,
        "locks": ids.lock,
        "boards": ids.board,
        "topics": ids.topic,
        "files": ids.file,
        "tokens": ids.token,
        "teams": ids.team,
        "schedules": ids.schedule,
        "queues": ids.queue,
        "workspaces": ids.workspace,
        "pushNotificationConfigs": ids.push,
    } | chosen
    return re.sub(r"(\w+)/\{[\w:]+\}", lambda found: f"{found[1]}/{subjects[found[1]]}", pattern)


def _variants(name, sample, fields, ids):
    """The sample, and then the sample with each other field that refers to a record."""
    yield name, sample
    for key, value in _references(ids).items():
        # A sample is sent to an agent that every workspace has, so that each variant has one fault only.
        if key in fields and (key not in sample or key == "to"):
            yield f"{name} {key}", sample | {key: value}


def _fields(model):
    return {each.alias or name for name, each in model.model_fields.items()} if model else set()


def _rest(ids, cursors):
    held, note = {"fence": 1}, {"batch": 2, "entries": [{"kind": "text", "text": "More"}]}
    usage, later = {"key": "second", "costUsd": 1}, {"reason": "Quota", "seconds": 1}
    task = {"to": "worker", "subject": "Work"}
    cited = held | {"artifacts": [{"name": "log", "mediaType": "text/plain", "file": ids.file}]}
    team = {"coordinator": "lead", "members": [ids.agent]}
    # The caller, and the body or the query. The others are sent by `admin`, with nothing.
    samples = {
        "send_tasks": ("admin", {"tasks": [task | {"dependsOn": [ids.waiting], "idempotencyKey": ids.key}]}),
        "change_tasks": ("worker", {"updates": [cited | {"id": ids.task}]}),
        "claim_tasks": ("worker", {"queues": [ids.queue], "leaseSeconds": 3600}),
        "send_heartbeat": ("worker", held),
        "issue_task_token": ("worker", held),
        "send_task": ("admin", task),
        "change_task": ("worker", cited),
        "add_to_transcript": ("worker", note | held),
        "add_to_turn_transcript": ("lead", note),
        "report_usage": ("worker", usage | held),
        "report_turn_usage": ("lead", usage),
        "set_budget": ("admin", {"budgetUsd": 100}),
        "defer_task": ("worker", later | held),
        "defer_turn": ("lead", later),
        "hand_off_task": ("admin", {"action": "reassign"}),
        "report_stop": ("worker", held | {"state": "released"}),
        "resolve_receipt": ("admin", {"decision": "keep_stopped"}),
        "start_run": ("admin", {"goal": "More", "team": ids.team}),
        "set_repository": ("admin", REPOSITORY),
        "message_run": ("admin", {"body": "Go on"}),
        "observe_run": ("model", {}),
        "list_receipts": ("admin", {"taskId": ids.stopping}),
        "open_turn": ("lead", {}),
        "change_turn": ("lead", {"state": "ended"}),
        "request_completion": ("admin", {"workRevision": 1, "summary": "Done"}),
        "send_message": ("admin", {"to": "lead", "body": "News"}),
        "acquire_lock": ("worker", {"name": ids.lock_name, "leaseSeconds": 3600}),
        "create_board": ("admin", {"name": ids.board}),
        "put_member": ("admin", {"role": "reader"}),
        "create_topic": ("admin", {"title": "Another"}),
        "change_topic": ("admin", {"version": 1, "tags": ["new"]}),
        "add_post": ("admin", {"body": "Agreed", "replyTo": ids.post}),
        "search_boards": ("admin", {"q": "needle"}),
        "get_ownership": ("admin", {"taskKey": ids.task_key}),
        "register_agent": ("admin", {"name": ids.spare}),
        "update_agent": ("admin", {"account": "shared"}),
        "put_team": ("admin", team),
        "put_schedule": ("admin", {"cron": "0 3 29 2 *", "task": task | {"to": ids.agent}}),
        "put_queue": ("admin", {"defaultMaxAttempts": 3}),
        "create_workspace": ("admin", {"name": ids.workspace}),
    }
    elsewhere = {
        "get_certificate": {"runs": ids.closed_run},
        "retract_message": {"messages": ids.message},
        **{name: {"agents": ids.spare} for name in ("list_tokens", "revoke_token", "disable_agent")},
    }
    short = {
        "Tasks": ids.task,
        "Runs": ids.run,
        "Handoffs": ids.receipt,
        "Messages": ids.letter,
        "Boards": ids.topic,
    }
    for route in ROUTES:
        name = route.endpoint.__name__
        caller, sample = samples.get(name, ("admin", {}))
        path, reads = _path(route.path, ids, **elsewhere.get(name, {})), route.method == "GET"
        fields = _fields(route.query if reads else route.body)
        tries = dict(_variants(name, sample, fields, ids))
        if reads:
            unknown = fields - _PLAIN - _references(ids).keys() - {"shortId"}
            assert not unknown, f"say what {unknown} of {name} refer to"
            if "shortId" in fields:
                tries[f"{name} shortId"] = sample | {"shortId": short[route.tag][-8:]}
            if cursor := cursors.get(name):
                tries[f"{name} cursor"] = sample | {"cursor": cursor}
        for label, values in tries.items():
            options = {"content": b"A file"} if route.takes_bytes else {"params" if reads else "json": values}
            yield Entry(label, caller, route.method, path, options, reads)
    reply = {"to": "lead", "body": "Thanks", "replyTo": ids.letter}
    yield Entry("send_message replyTo", "admin", "POST", "/v1/messages", {"json": reply})
    again = {"json": ONCE, "headers": {"Idempotency-Key": ids.key}}
    yield Entry("send_task again", "admin", "POST", "/v1/tasks", again)


def _tools(ids):
    held = {"taskId": ids.task, "fence": 1}
    samples = {
        "send_task": ("admin", {"to": "worker", "subject": "Work"}),
        "read_task": ("admin", {"taskId": ids.task}),
        "wait": ("admin", {"taskId": ids.task, "afterVersion": 0, "wait": 0}),
        "answer": ("admin", {"taskId": ids.asking, "message": "That one"}),
        "hand_off": ("admin", {"taskId": ids.task, "action": "reassign"}),
        "resolve_handoff": ("admin", {"handoffId": ids.receipt, "decision": "keep_stopped"}),
        "claim_task": ("worker", {"queues": [ids.queue], "wait": 0}),
        "report_progress": ("worker", held | {"message": "Halfway"}),
        "ask": ("worker", held | {"message": "Which?"}),
        "finish_task": ("worker", held | {"state": "Failed", "message": "No"}),
        "confirm_stop": ("worker", {"taskId": ids.stopping, "fence": 1, "state": "released"}),
        "observe_run": ("model", {"runId": ids.run}),
        "complete_run": ("admin", {"runId": ids.run, "workRevision": 1, "summary": "Done"}),
        "send_message": ("admin", {"to": "lead", "body": "News"}),
        "read_messages": ("admin", {"wait": 0}),
        "read_file": ("admin", {"file": ids.file}),
        "lock": ("admin", {"action": "renew", "lockId": ids.lock}),
        "search_board": ("admin", {"board": ids.board}),
        "post_on_board": ("admin", {"topicId": ids.topic, "body": "Agreed"}),
        "claim_on_board": ("worker", {"board": ids.board, "taskKey": ids.task_key, "scope": ["write:patch"]}),
    }
    # With the sample's fields, these would be refused as invalid.
    excluded = {"search_board": {"topicId"}, "post_on_board": {"board"}, "claim_on_board": {"to"}}
    for tool in TOOLS.values():
        name = tool.name.removeprefix("taskward_")
        caller, sample = samples.get(name, ("admin", {}))
        fields = tool.schema["properties"].keys() - excluded.get(name, set())
        reads = name.startswith(("list", "read", "wait", "observe", "search"))
        for label, arguments in _variants(f"mcp {name}", sample, fields, ids):
            yield Entry(label, caller, "POST", "/mcp", {"json": mcp.request(name, **arguments)}, reads)


def _a2a(ids, push_url):
    task, push = ids.pushed, {"id": ids.push, "url": push_url}
    message = {"messageId": ids.key, "taskId": ids.asking, "role": "ROLE_USER"}
    text = [{"text": "That one"}]
    send = {"message": message | {"parts": text}, "configuration": {"returnImmediately": True}}
    old_send = {
        "message": message | {"role": "user", "parts": [{"kind": "text", "text": "That one"}]},
        "configuration": {"blocking": False},
    }
    config, old_config = {"taskId": task, "id": ids.push}, {"id": task, "pushNotificationConfigId": ids.push}
    params = {
        **dict.fromkeys(["SendMessage", "SendStreamingMessage"], send),
        **dict.fromkeys(["message/send", "message/stream"], old_send),
        **dict.fromkeys(["GetTaskPushNotificationConfig", "DeleteTaskPushNotificationConfig"], config),
        **dict.fromkeys(
            ["tasks/pushNotificationConfig/get", "tasks/pushNotificationConfig/delete"], old_config
        ),
        **dict.fromkeys(["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"], None),
        **{key: {"id": ids.waiting} for key in ["CancelTask", "tasks/cancel"]},
        "ListTasks": {"contextId": ids.context},
        "CreateTaskPushNotificationConfig": push | {"taskId": task},
        "ListTaskPushNotificationConfigs": {"taskId": task},
        "tasks/pushNotificationConfig/set": {"taskId": task, "pushNotificationConfig": push},
    }
    for method in (*JsonRpcDispatcher.METHOD_TO_MODEL, *JSONRPC03Adapter.METHOD_TO_MODEL):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params.get(method, {"id": task}) or {}}
        options = {"json": body, "headers": {} if "/" in method else V1}
        yield Entry(
            f"a2a {method}", "admin", "POST", "/a2a", options, bool(re.search("(?i)get|list|subs", method))
        )
    old_send = {"message": message | {"content": text}, "configuration": {"blocking": False}}
    bodies = {
        **dict.fromkeys(["/message:send", "/message:stream"], send),
        **dict.fromkeys(["/v1/message:send", "/v1/message:stream"], old_send),
        "/tasks/{id}/pushNotificationConfigs": push,
        "/v1/tasks/{id}/pushNotificationConfigs": {
            "parent": f"tasks/{task}",
            "configId": ids.push,
            "config": {"pushNotificationConfig": push},
        },
    }
    for route in dispatch._REST:
        path = _path(route.path, ids, tasks=ids.waiting if "cancel" in route.path else task)
        for method in sorted(route.methods - {"HEAD"}):
            options = {"headers": {} if path.startswith("/v1/") else V1}
            options |= {"json": bodies.get(route.path, {})} if method == "POST" else {}
            name, reads = f"a2a {method} {route.path}", method == "GET" or "subscribe" in path
            yield Entry(name, "admin", method, f"/a2a/rest{path}", options, reads)
    new = send | {"message": {"messageId": ids.key, "role": "ROLE_USER", "parts": text}}
    a2a_routes.register(app := FastAPI(), Options())
    for route in iter_route_contexts(app.routes):
        if route.path.startswith("/agents/") and "GET" in route.methods and "operation" not in route.path:
            yield Entry(f"a2a {route.path}", "admin", "GET", _path(route.path, ids), {}, True)
    call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": new}
    for path, body in (("a2a", call), ("a2a/rest/message:send", new)):
        options = {"json": body, "headers": V1}
        yield Entry(f"a2a /agents/{path}", "admin", "POST", f"/agents/{ids.agent}/{path}", options)


def _pages(ids):
    queries = {
        "/": [{"runId": ids.run}],
        "/tasks": [{"q": ids.task[-8:]}, {"queue": ids.queue}, {"runId": ids.run}, {"assignee": ids.agent}],
        "/runs": [{"team": ids.team}, {"q": ids.run[-8:]}],
        "/agents": [{"q": ids.agent}],
        "/boards": [{"q": "needle"}, {"taskKey": ids.task_key}],
        "/topics/{id}": [{"post": ids.post}],
        "/cost": [{"runId": ids.run}],
    }
    needed = {
        "/live/tokens": {"id": ids.token},
        "/runs/{id}/changes": {"commit": ids.commit},
        "/files/{id}/piece": {"end": 100},
        "/tasks/{id}/transcript/entry": {"number": 1},
        "/runs/{id}/turns/{turn}/transcript/entry": {"number": 1},
    }
    records = {
        "task": (ids.task, "body"),
        "history": (ids.task, "0"),
        "run": (ids.run, "goal"),
        "certificate": (ids.closed_run,),
        "turn": (ids.run, "1"),
        "topic": (ids.topic, "title"),
        "post": (ids.post, "body"),
        "agent": (ids.agent, "description"),
        "message": (ids.letter, "body"),
        "receipt": (ids.receipt,),
        "schedule": (ids.schedule,),
    }
    site.register(app := FastAPI(openapi_url=None))
    for route in iter_route_contexts(app.routes):
        pattern = re.sub(r":\w+", "", route.path or "")
        if pattern in ("", "/static", "/do/{action}", *_WITHOUT_A_SESSION):
            continue
        (method,) = route.methods
        if pattern.startswith("/texts/"):
            for kind in (*texts._RECORDS, *texts._NUMBERED) if pattern.endswith("raw") else ["task"]:
                record, *at = records[kind]
                query = {"params": {"at": at, "end": 100}}
                yield Entry(
                    f"page {pattern} {kind}",
                    "browser",
                    method,
                    pattern.format(kind=kind, id=record),
                    query,
                    True,
                )
            continue
        path = _path(pattern, ids, turns=1, tasks=ids.done if pattern.endswith("output") else ids.task)
        for query in (needed.get(pattern, {}), *queries.get(pattern, ())):
            name = " ".join(["page", pattern, *query])
            yield Entry(name, "browser", method, path, {"params": query}, method == "GET")


def _actions(ids):
    run, schedule, agent = {"id": ids.run}, {"id": ids.schedule}, {"id": ids.agent}
    forms = {
        **{key: {"id": ids.task} for key in ["cancel", "reassign", "remove-from-scope"]},
        **dict.fromkeys(["pause", "stop", "resume"], run),
        **{f"{verb}-schedule": schedule for verb in ("pause", "resume", "trigger")},
        **dict.fromkeys(["rotate-token", "resume-agent", "dismiss-failures"], agent),
        "answer": {"id": ids.asking, "message": "That one"},
        "resolve": {"id": ids.receipt, "decision": "keep_stopped"},
        "mark-read": {"id": ids.letter},
        "send-task": {"to": ids.agent, "subject": "Work"},
        "budget": run | {"budget": "50"},
        "deliver": run | {"seen": "1", "summary": "Done"},
        "archive": run | {"sure": "on"},
        "message-run": run | {"body": "Go on"},
        "start-run": {"goal": "More", "team": ids.team},
        "add-schedule": {"name": ids.key, "cron": "0 2 29 2 *", "to": ids.agent, "subject": "Work"},
        "add-agent": {"name": ids.agent},
        "disable-agent": {"id": ids.spare},
        "post": {"id": ids.topic, "body": "Agreed"},
        "reply": {"topicId": ids.topic, "id": ids.post, "body": "Agreed"},
        "revoke-lock": {"id": ids.spare_lock},
        "delete-schedule": {"id": ids.spare},
    }
    for name in _CONTROLS:
        yield Entry(f"do {name}", "browser", "POST", f"/do/{name}", {"data": forms[name]})
