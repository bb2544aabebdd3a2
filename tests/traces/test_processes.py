"""Real servers and runners, and a real receiver."""

import json
import subprocess
import sys

import pytest

from harness import forking
from harness.otlp import Collector, outline
from harness.runners import Runner
from harness.servers import Server, ok, unique
from taskward import Client
from taskward.wire.traces.traceparent import Traceparent
from tests.support import mcp

TASKWARD = [sys.executable, "-m", "taskward"]


def send(caller, to, *traceparents, key=None):
    headers = [
        *(("traceparent", str(each)) for each in traceparents),
        ("Idempotency-Key", key or unique("k")),
    ]
    return ok(caller.post("/v1/tasks", json={"to": to.name, "subject": "Work"}, headers=headers), 201)


def test_a_trace_is_whole_across_a_restart_a_replica_and_a_worker(
    migrated_url, start_server, collector, parent, tmp_path
):
    variables = collector.variables | {
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": '"Authorization=Bearer%20the-key"\r'
    }
    first = start_server(migrated_url, env=variables, wait=False)
    second = start_server(migrated_url, env=variables | {"OTEL_SERVICE_NAME": "'second'"}, wait=False)
    worker = first.ready().agent()
    task = send(first.admin, worker, parent)
    [held] = worker.claim()
    ok(worker.move(task, "InputRequired", fence=held["fence"], message="Which?"))
    assert first.stop() == 0
    assert len(collector.spans()) == 2
    ok(second.ready().admin.move(task, "Working"))

    script = 'echo "$TRACEPARENT $TRACESTATE$OTEL_EXPORTER_OTLP_TRACES_HEADERS"'
    arguments = ["worker", "--once", "--check", "true", "--", "sh", "-c", script]
    stale = {"TRACEPARENT": Traceparent("a" * 32, "b" * 16, 1), "TRACESTATE": "a=b"}
    assert Runner(tmp_path, worker, arguments, second.url, variables | stale).status() == 0
    printed = second.admin.task(task)["output"]
    assert second.stop() == 0

    spans = collector.spans()
    assert outline(spans, parent.span_id) == [
        *("task", "  wait", "  attempt", "  wait", "  wait"),
        *("  attempt", "    command", "    check"),
    ]
    [command] = [span for span in spans if span.name == "command"]
    assert printed.split() == [str(parent.with_span(command.id))]
    assert command.attributes["process.exit.code"] == 0
    assert {span.service for span in spans} == {"taskward", "second", "taskward-runner"}
    assert {headers["Authorization"] for headers in collector.requests} == {"Bearer the-key"}
    assert "the-key" not in first.log


@pytest.mark.only("sqlite")
def test_every_way_in_stores_the_traceparent(server, worker, parent, monkeypatch):
    admin, header, task = server.admin, {"traceparent": str(parent)}, {"to": worker.name, "subject": "Work"}
    message = {"messageId": unique("m"), "role": "ROLE_USER", "parts": [{"text": "Work"}]}
    by_a2a = {"message": message, "configuration": {"returnImmediately": True}}
    by_mcp, in_meta = mcp.request("send_task", **task), mcp.request("send_task", **task)
    in_meta["params"]["_meta"] = header

    send(admin, worker, parent)
    ok(admin.post("/v1/tasks/batch", json={"tasks": [task]}, headers=header))
    path = f"/agents/{worker.name}/a2a/rest/message:send"
    ok(admin.post(path, json=by_a2a, headers=header | {"A2A-Version": "1.0"}))
    ok(admin.post("/mcp", json=by_mcp, headers=header))
    ok(admin.post("/mcp", json=in_meta))
    given = server.environment() | {"TRACEPARENT": f' "{parent}"\r'}
    forking.run([*TASKWARD, "send", "--to", worker.name, "Work"], env=given, check=True)
    forking.run([*TASKWARD, "mcp"], input=json.dumps(by_mcp), text=True, env=given, check=True)
    monkeypatch.setenv("TRACEPARENT", str(parent))
    with Client(server.url, server.admin_token) as client:
        client.send_many([task])
        run = client.start_run("Ship", coordinator=server.agent().name, members=[worker.name])

    stored = [each["traceparent"] for each in admin.walk("/v1/tasks", to=worker.name)]
    assert [*stored, run.traceparent] == [str(parent)] * 9


@pytest.mark.rule
def test_a_traceparent_never_gets_a_send_refused(planner, worker, parent, monkeypatch):
    first = send(planner, worker, parent, key=(key := unique("key")))

    assert send(planner, worker, parent.with_span("f" * 16), key=key) == first
    assert send(planner, worker, key=key) == first
    assert send(planner, worker, "nonsense")["traceparent"] is None
    assert send(planner, worker, parent, parent)["traceparent"] is None
    monkeypatch.setenv("TRACEPARENT", "two\nlines, é")
    with Client(str(planner.base_url), planner.token) as client:
        assert client.send(worker.name, "Work").traceparent is None


@pytest.mark.only("sqlite")
def test_a_server_works_and_stops_while_its_collector_hangs_and_a_sweep_exports(
    migrated_url, start_server, collector
):
    with Collector().open() as hanging:
        hanging.answering.clear()
        patient = hanging.variables | {"OTEL_EXPORTER_OTLP_TIMEOUT": "3600"}
        server = start_server(migrated_url, env=patient, sweep_seconds=0)
        worker = server.agent()
        ok(worker.move(server.admin.submit(worker), "Working"))
        hanging.gets(1)
        server.admin.submit(worker, ttlSeconds=60)

        assert server.stop() == 0

    assert server.log.count("collector of traces") == 1
    server.advance(61)
    server.env = collector.variables
    assert server.command("sweep").returncode == 0
    assert outline(collector.spans()) == ["task failed", "  wait failed"]


def test_a_bad_setting_is_refused_before_a_database_is_made(tmp_path, collector):
    server = Server(tmp_path, env=collector.variables | {"OTEL_EXPORTER_OTLP_PROTOCOL": "smtp"})

    refusal = server.command("serve", "--port", "0")

    assert refusal.returncode == 2
    assert refusal.stderr.startswith("taskward: OTEL_EXPORTER_OTLP_PROTOCOL is 'smtp'")
    assert not server.home.database.exists()


def test_with_no_endpoint_the_sdk_is_never_imported():
    script = """
import sys
import taskward.cli.app, taskward.server.serve, taskward.team.up, taskward.team.processes.runner
import taskward.runner.coordinator, taskward.runner.landing.stages, taskward.runner.worker.claim_loop
with taskward.runner.traces.exporting_spans():
    print([name for name in sys.modules if name.startswith(("opentelemetry.sdk", "opentelemetry.exporter"))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
