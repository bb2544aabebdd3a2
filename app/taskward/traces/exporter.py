"""Hands spans to OpenTelemetry's SDK on a thread of its own, so that no caller waits for it or a collector.

The SDK's batch processor is not used. It would have each span made on the writer's thread, wait half a minute
for a dead collector at exit, and log every retry.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from taskward.traces.settings import TraceSettings
from taskward.variables import BadVariable
from taskward.wire.text.wording import count
from taskward.wire.traces.spans import Span
from taskward.wire.traces.traceparent import Traceparent

_MOST_WAITING = 20_000
_BATCH = 512
_GATHER_SECONDS = 1.0
_CLOSE_SECONDS = 1.0
_WARN_SECONDS = 300
_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_SDK_LOG = logging.getLogger(trace_exporter.__name__)

log = logging.getLogger("taskward.traces")


class Exporter:
    def __init__(self, settings: TraceSettings, service: str) -> None:
        self.sampler = settings.sampler
        try:
            self._maker = _SpanMaker(service)
            self._otlp = trace_exporter.OTLPSpanExporter(settings.endpoint)
        except (ValueError, RuntimeError) as error:
            raise BadVariable(f"OpenTelemetry refuses an OTEL_ variable: {error}") from None
        self._waiting: deque[Span] = deque()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._hurry = threading.Event()
        # Set while `close` has nothing to wait for: all was sent, or the collector is failing.
        self._settled = threading.Event()
        self._settled.set()
        self._closing = False
        self._complaint: str | None = None
        self._sending = self._lost = 0
        self._warned_at = -math.inf

    def add(self, spans: Collection[Span]) -> None:
        """Returns at once. Spans for which there is no room are lost."""
        with self._lock:
            room = _MOST_WAITING - len(self._waiting)
            self._waiting.extend(list(spans)[:room])
            self._lost += max(0, len(spans) - room)
            if len(self._waiting) >= _BATCH:
                self._hurry.set()
            if self._thread is None and self._waiting:
                self._settled.clear()
                (thread := threading.Thread(target=self._send_all, name="traces", daemon=True)).start()
                self._thread = thread

    def close(self) -> None:
        """Gives a collector that works a moment to take what is left."""
        self._closing = True
        self._hurry.set()
        self._settled.wait(_CLOSE_SECONDS)
        self._warn_of_losses(unsent=self._sending + len(self._waiting))

    def _send_all(self) -> None:
        """It ends when nothing waits, so an idle process has no thread for it."""
        while batch := self._next_batch():
            self._complaint = None
            _SDK_LOG.addFilter(self._note_complaint)
            try:
                sent = self._otlp.export([*map(self._maker.make, batch)]) is SpanExportResult.SUCCESS
            except Exception as error:
                sent, self._complaint = False, f"The SDK raised {type(error).__name__}."
            _SDK_LOG.removeFilter(self._note_complaint)
            with self._lock:
                self._sending = 0
                self._lost += 0 if sent else len(batch)
            if sent:
                self._settled.clear()
            self._warn_of_losses()

    def _next_batch(self) -> list[Span]:
        if 0 < len(self._waiting) < _BATCH and not self._closing:
            self._hurry.wait(_GATHER_SECONDS)
        with self._lock:
            self._hurry.clear()
            if not self._waiting:
                self._thread = None
                self._settled.set()
            self._sending = min(_BATCH, len(self._waiting))
            return [self._waiting.popleft() for _ in range(self._sending)]

    def _note_complaint(self, record: logging.LogRecord) -> bool:
        """Keeps the SDK's first complaint about each batch, in place of a line in the log for every try."""
        if threading.current_thread() is not self._thread:
            return True
        # An exception's text may quote the endpoint, whose query may hold a key.
        parts = (type(each).__name__ if isinstance(each, Exception) else each for each in record.args or ())
        self._complaint = self._complaint or str(record.msg) % tuple(parts)
        self._settled.set()
        return False

    def _warn_of_losses(self, unsent: int = 0) -> None:
        with self._lock:
            if not (lost := self._lost + unsent) or time.monotonic() - self._warned_at < _WARN_SECONDS:
                return
            self._lost, self._warned_at = 0, time.monotonic()
        cause = self._complaint or "It is too slow."
        log.warning("The collector of traces did not get %s. %s", count(lost, "span"), cause)


class _SpanMaker(IdGenerator, SpanProcessor):
    """Has the SDK make a span whose ids and times are already settled.

    Its provider is never the global one, on which the A2A SDK, MCP and FastAPI would record content.
    """

    _span: Span
    _made: ReadableSpan

    def __init__(self, service: str) -> None:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: service}))
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("taskward")

    def make(self, span: Span) -> ReadableSpan:
        self._span, context = span, Context()
        if span.parent_id is not None:
            parent = trace.NonRecordingSpan(_for_sdk(span.context.with_span(span.parent_id)))
            context = trace.set_span_in_context(parent, context)
        made = self._tracer.start_span(
            span.name,
            context,
            attributes={name: value for name, value in span.attributes.items() if value is not None},
            links=[trace.Link(_for_sdk(span.link))] if span.link else (),
            start_time=_nanoseconds(span.start),
        )
        if span.failed:
            made.set_status(trace.StatusCode.ERROR)
        # The clock may have stepped back meanwhile.
        made.end(_nanoseconds(max(span.start, span.end)))
        return self._made

    def generate_trace_id(self) -> int:
        return int(self._span.context.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self._span.context.span_id, 16)

    def on_end(self, span: ReadableSpan) -> None:
        self._made = span


def _for_sdk(context: Traceparent) -> trace.SpanContext:
    ids = int(context.trace_id, 16), int(context.span_id, 16)
    return trace.SpanContext(*ids, is_remote=False, trace_flags=trace.TraceFlags(context.flags))


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000
