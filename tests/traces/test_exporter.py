"""A collector that is down, hangs or refuses costs spans, and nothing else."""

import threading
from datetime import UTC, datetime, timedelta

import pytest
from opentelemetry import trace

from harness.otlp import Collector
from harness.waiting import until
from taskward.traces import exporter as module
from taskward.traces.settings import TraceSettings
from taskward.variables import BadVariable
from taskward.wire.traces.spans import Span


@pytest.fixture
def span(parent, monkeypatch):
    monkeypatch.setattr(module, "_GATHER_SECONDS", 0)
    now = datetime.now(UTC)
    return Span("taskward.task", parent, None, now, now - timedelta(seconds=1), {})


def exporter_to(collector, query=""):
    return module.Exporter(TraceSettings(f"{collector.url}/v1/traces{query}"), "test")


def idle():
    until(lambda: "traces" not in [thread.name for thread in threading.enumerate()], "its thread to end")


def test_refusals_are_logged_once_with_their_cause_and_spans_flow_again(collector, span, caplog):
    exporter, collector.status = exporter_to(collector), 401
    for _ in range(5):
        exporter.add([span])
        idle()
    collector.status = 200
    exporter.add([span])

    [received] = collector.gets(1)
    assert received.end == received.start
    assert len(collector.requests) == 6
    [warning] = caplog.messages
    assert "401" in warning
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


def test_closing_does_not_wait_for_a_collector_that_is_down(span, caplog, monkeypatch):
    # Longer than the test may take.
    monkeypatch.setattr(module, "_CLOSE_SECONDS", 3600)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600")
    with Collector() as down:
        exporter = exporter_to(down, "?key=hidden")
        exporter.add([span, span])

        exporter.close()

        [warning] = caplog.messages
        assert "did not get 2 spans" in warning
        assert "ConnectionError" in warning
        assert "hidden" not in warning
        assert not down.requests
        down.open()
        idle()


def test_a_collector_that_hangs_blocks_nobody_and_fills_no_memory(collector, span, caplog, monkeypatch):
    monkeypatch.setattr(module, "_MOST_WAITING", 10)
    monkeypatch.setattr(module, "_CLOSE_SECONDS", 0.01)
    exporter = exporter_to(collector)
    collector.answering.clear()
    exporter.add([span])
    collector.gets(1)

    exporter.add([span] * 25)
    exporter.close()

    assert caplog.messages == ["The collector of traces did not get 26 spans. It is too slow."]
    collector.answering.set()
    idle()
    assert len(collector.spans()) == 11


def test_a_value_that_the_sdk_refuses_is_explained(collector, monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER", "vault")

    with pytest.raises(BadVariable, match="'vault' not found"):
        exporter_to(collector)
