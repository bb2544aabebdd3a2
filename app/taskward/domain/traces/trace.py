"""Where a task or a run stands in a trace.

Every span's id follows from what is stored. So any replica can end a span that another began, also after a
restart, and a runner can name a parent that has not been exported yet.
"""

from datetime import datetime
from hashlib import blake2b

from taskward.wire.shapes import Shape
from taskward.wire.traces.spans import Sampler
from taskward.wire.traces.traceparent import SAMPLED, Traceparent


class Trace(Shape, frozen=True, omit_defaults=True):
    """It is stored as JSON: a new field needs a default."""

    # Its own span. If that is not recorded, it is only something to pass on.
    context: Traceparent
    # None if its spans are not recorded, because traces were off or it was not sampled.
    began: datetime | None = None
    parent_id: str | None = None
    # What its sender gave as the parent, where the run or the attempt that it was sent from took that place.
    link: Traceparent | None = None

    @property
    def recorded(self) -> bool:
        return self.began is not None

    def part(self, name: str) -> Traceparent:
        """The span directly below this one that the name stands for."""
        if not self.recorded:
            return self.context
        return self.context.with_span(_digits(f"{self.context.span_id} {name}", 16))

    def continued_by(self, task_id: str, now: datetime) -> "Trace":
        """For the replacement of a task whose span has ended already."""
        return Trace(self.part(task_id), now, self.context.span_id) if self.recorded else self


def begin(own_id: str, now: datetime, sent: Traceparent | None, sampler: Sampler | None) -> Trace | None:
    """For a task or a run that no recorded work encloses. There is no sampler while traces are off."""
    if sampler is None:
        return sent and Trace(sent)
    digits = _digits(own_id, 48)
    trace_id, span_id, flags = sent.trace_id if sent else digits[:32], digits[32:], sent.flags if sent else 0
    if not sampler.keeps(trace_id, sent):
        return Trace(Traceparent(trace_id, span_id, flags & ~SAMPLED))
    return Trace(Traceparent(trace_id, span_id, flags | SAMPLED), now, sent and sent.span_id)


def begin_inside(own_id: str, now: datetime, sent: Traceparent | None, parent: Traceparent) -> Trace:
    """For a task that comes from recorded work.

    The parent is the server's own span, since a command's is lost if its runner is killed.
    """
    return Trace(parent.with_span(_digits(own_id, 16)), now, parent.span_id, None if sent == parent else sent)


def _digits(name: str, count: int) -> str:
    return blake2b(name.encode(), digest_size=count // 2).hexdigest()
