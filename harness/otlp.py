"""An OTLP/HTTP receiver on loopback."""

from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.loopback import LoopbackServer
from harness.waiting import until


@dataclass(frozen=True)
class Received:
    """A span. Its name and its attributes' are without `taskward.`."""

    name: str
    trace_id: str
    id: str
    parent_id: str
    start: int
    end: int
    failed: bool
    attributes: dict
    links: list[str]
    service: str
    workspace: str


class Collector(LoopbackServer):
    """It answers with `status`, but only while `answering` is set. It decodes nothing until it is asked."""

    def __init__(self):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url, "no_proxy": "127.0.0.1"}
        self.status, self.requests, self.bodies = 200, [], []
        self._decoded = []

    def spans(self, trace_id=None):
        self._decoded += [list(_decode(body)) for body in self.bodies[len(self._decoded) :]]
        return [span for batch in self._decoded for span in batch if trace_id in (None, span.trace_id)]

    def gets(self, count, trace_id=None):
        until(lambda: len(self.spans(trace_id)) >= count, f"{count} spans")
        return self.spans(trace_id)


def outline(spans, parent_id=""):
    """The tree as indented lines, in the order of time. It fails unless that has every span."""

    def below(parent, depth):
        for span in sorted((each for each in spans if each.parent_id == parent), key=lambda each: each.start):
            yield "  " * depth + span.name + (" failed" if span.failed else "")
            yield from below(span.id, depth + 1)

    lines = list(below(parent_id, 0))
    assert len(lines) == len({span.id for span in spans}) == len(spans), "a span is an orphan or a double"
    assert len({span.trace_id for span in spans}) == 1
    return lines


def _decode(body):
    for of_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        resource = _values(of_resource.resource.attributes)
        for span in (span for of_scope in of_resource.scope_spans for span in of_scope.spans):
            yield Received(
                span.name.removeprefix("taskward."),
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                span.status.code == span.status.STATUS_CODE_ERROR,
                _values(span.attributes),
                [link.span_id.hex() for link in span.links],
                resource["service.name"],
                resource["workspace"],
            )


def _values(attributes):
    return {
        each.key.removeprefix("taskward."): getattr(each.value, each.value.WhichOneof("value"))
        for each in attributes
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status if self.path == "/v1/traces" else 404
        self.server.requests.append(self.headers)
        if status == 200:
            self.server.bodies.append(body)
        self.server.answering.wait()
        # The sender may have ended meanwhile.
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

    def log_message(self, *_):
        pass
