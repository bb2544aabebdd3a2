"""The `traceparent` of W3C Trace Context: `00-TRACE-SPAN-FLAGS`, in hexadecimal."""

import re
from typing import Final, NamedTuple

VARIABLE: Final = "TRACEPARENT"
SAMPLED: Final = 1
# The second says that the trace's id is random. Flags that are not known must not be passed on.
_KNOWN_FLAGS: Final = SAMPLED | 2
_FORM = re.compile(r"(?!ff)([0-9a-f]{2})-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


class Traceparent(NamedTuple):
    trace_id: str
    span_id: str
    flags: int

    @classmethod
    def parse(cls, text: str | None) -> "Traceparent | None":
        """None for one that is invalid, which W3C says to ignore. A later version may have more parts."""
        found = _FORM.fullmatch(text or "")
        if found is None or (found[1] == "00" and found[5]):
            return None
        return cls(found[2], found[3], int(found[4], 16) & _KNOWN_FLAGS)

    @property
    def sampled(self) -> bool:
        return bool(self.flags & SAMPLED)

    def with_span(self, span_id: str) -> "Traceparent":
        return Traceparent(self.trace_id, span_id, self.flags)

    def __str__(self) -> str:
        return f"00-{self.trace_id}-{self.span_id}-{self.flags:02x}"
