"""One trace, from `taskward up` to the landing."""

import pytest

from harness.otlp import Collector, outline
from taskward.wire.traces.traceparent import Traceparent

PARENT = Traceparent("a" * 32, "b" * 16, 1)


@pytest.fixture
def collector(monkeypatch):
    with Collector().open() as receiver:
        for name, value in receiver.variables.items():
            monkeypatch.setenv(name, value)
        yield receiver


def test_a_run_is_one_whole_trace_that_holds_no_content(
    repository, point_at, start_server, collector, monkeypatch
):
    server = start_server(env=collector.variables)
    point_at(server.url, server.admin_token)
    monkeypatch.setenv("TRACEPARENT", str(PARENT))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "key=private-key")
    notes = 'echo "$TRACEPARENT$OTEL_EXPORTER_OTLP_TRACES_HEADERS" >> $NOTES/given'
    repository.configure(check=f"{notes}; echo private output; test ! -e private-fault")
    # The first round breaks the check, and the second mends it.
    task = f"{notes}; rm private-fault || touch private-fault; echo private text | tee private.txt"

    branch = repository.up(task).ends(0).strip()
    assert server.stop() == 0

    spans = sorted(collector.spans(), key=lambda span: span.start)
    assert outline(spans, PARENT.span_id) == [
        *("run", "  turn", "    command", "    task", "      wait", "      attempt"),
        *("        command", "        landing failed", "          check failed"),
        *("        command", "        landing", "          check"),
        *("  turn", "    command"),
    ]
    assert {span.trace_id for span in spans} == {PARENT.trace_id}
    commands = [span for span in spans if "task.id" in span.attributes and span.name in ("command", "check")]
    _trial, *given = (repository.notes / "given").read_text().split()
    assert given == [str(PARENT.with_span(span.id)) for span in commands]
    assert [span.attributes["fix_round"] for span in commands] == [0, 0, 1, 1]
    [attempt] = [span for span in spans if span.name == "attempt"]
    assert attempt.attributes["commit"] == repository.git("rev-parse", branch)
    exported = b"".join(collector.bodies)
    for text in ("private", "Done", "All done", "agents.py", "tw_", str(repository.root)):
        assert text.encode() not in exported


def test_up_refuses_a_bad_setting_itself(repository, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "smtp")

    up = repository.up("true")

    up.ends(2)
    assert up.log.startswith("taskward: OTEL_EXPORTER_OTLP_PROTOCOL is 'smtp'")


def test_up_says_so_when_its_server_has_traces_off(project, collector):
    project.up("true").says("This run has no trace, since its server had traces off")
