"""A runner's spans, below the attempt or the turn that the server records."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from taskward.runner.execution.endings import Ending
from taskward.traces.settings import TraceSettings, exporting
from taskward.wire.traces.spans import Attributes, Span
from taskward.wire.traces.traceparent import VARIABLE, Traceparent
from taskward.wire.workspaces.names import DEFAULT

if TYPE_CHECKING:
    from taskward.traces.exporter import Exporter


def exporting_spans() -> AbstractContextManager["Exporter | None"]:
    """For the life of a runner. Raises `BadVariable`."""
    return exporting(TraceSettings.load(), "taskward-runner")


@dataclass
class OpenSpan:
    attributes: Attributes
    # It stays so if an exception ends the span.
    failed: bool = True

    def ends_with(self, ending: Ending) -> None:
        self.attributes |= {"taskward.ending": ending.cause.value, "process.exit.code": ending.status}
        self.failed = not ending.succeeded


@dataclass
class Tracer:
    """For one attempt or turn, whose steps come one at a time."""

    exporter: "Exporter | None" = None
    current: Traceparent | None = None
    # What each of its spans says.
    attributes: Attributes = field(default_factory=dict)
    workspace: str = DEFAULT

    @contextmanager
    def span(self, name: str, attributes: Attributes | None = None) -> Iterator[OpenSpan]:
        opened, parent = OpenSpan(self.attributes | (attributes or {})), self.current
        if self.exporter is None or parent is None or not parent.sampled:
            yield opened
            return
        own = self.current = parent.with_span(secrets.token_hex(8))
        start = datetime.now(UTC)
        try:
            yield opened
        finally:
            self.current, end = parent, datetime.now(UTC)
            ended = Span(name, own, parent.span_id, start, end, opened.attributes, opened.failed)
            self.exporter.add([ended._replace(workspace=self.workspace)])

    def passed_on(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """A command's variables. A TRACESTATE among them would belong to the runner's own trace."""
        if self.current is None:
            return environment
        kept = {name: value for name, value in environment.items() if name != "TRACESTATE"}
        return kept | {VARIABLE: str(self.current)}
