"""A span that has ended, and the rule for which traces are kept."""

from datetime import datetime
from typing import NamedTuple

from taskward.wire.traces.traceparent import Traceparent
from taskward.wire.workspaces.names import DEFAULT

# Ids, names of agents and queues, the server's own codes, and numbers. Never what a person or an agent wrote.
Attributes = dict[str, str | int | float | None]


class Span(NamedTuple):
    name: str
    context: Traceparent
    parent_id: str | None
    start: datetime
    end: datetime
    # Those that are None are left out.
    attributes: Attributes
    failed: bool = False
    link: Traceparent | None = None
    workspace: str = DEFAULT


class Sampler(NamedTuple):
    """Any of OpenTelemetry's six standard samplers. It decides once, as a task or a run is accepted."""

    ratio: float = 1
    follows_parent: bool = True

    def keeps(self, trace_id: str, parent: Traceparent | None) -> bool:
        if parent is not None and self.follows_parent:
            return parent.sampled
        # The SDK's own rule, so that a caller with the same ratio keeps the same traces.
        return int(trace_id[16:], 16) < round(self.ratio * 2**64)
