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
from functools import cache

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http import trace_exporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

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
_FAILED, _UNSET = trace.Status(trace.StatusCode.ERROR), trace.Status()
_SCOPE = InstrumentationScope("taskward")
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


class _SpanMaker:
    """Makes finished spans with no tracer, since their ids and times are already settled.

    No provider is set up either. On a global one the A2A SDK, MCP and FastAPI would record content.
    """

    def __init__(self, service: str) -> None:
        process = Resource.create()
        if str(process.attributes[SERVICE_NAME]).startswith("unknown_service"):
            process = process.merge(Resource({SERVICE_NAME: service}))
        # The workspace is part of the resource, because collectors route by that.
        self._resource_of = cache(lambda name: process.merge(Resource({"taskward.workspace": name})))

    def make(self, span: Span) -> ReadableSpan:
        return ReadableSpan(
            span.name,
            _for_sdk(span.context),
            parent=None if span.parent_id is None else _for_sdk(span.context.with_span(span.parent_id)),
            resource=self._resource_of(span.workspace),
            attributes={name: value for name, value in span.attributes.items() if value is not None},
            links=[trace.Link(_for_sdk(span.link))] if span.link else (),
            status=_FAILED if span.failed else _UNSET,
            start_time=_nanoseconds(span.start),
            # The clock may have stepped back meanwhile.
            end_time=_nanoseconds(max(span.start, span.end)),
            instrumentation_scope=_SCOPE,
        )


def _for_sdk(context: Traceparent) -> trace.SpanContext:
    ids = int(context.trace_id, 16), int(context.span_id, 16)
    return trace.SpanContext(*ids, is_remote=False, trace_flags=trace.TraceFlags(context.flags))


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _MICROSECOND * 1000
