"""Requests a second for each identity, in this process."""

import time

from taskward.domain.refusals import Refusal
from taskward.wire import Code


class RateLimit:
    """A bucket for each name, which holds one second's worth of requests."""

    def __init__(self, per_second: float) -> None:
        self.per_second = per_second
        self._burst = max(per_second, 1)
        self._buckets: dict[str, tuple[float, float]] = {}

    def admit(self, name: str) -> None:
        if not self.per_second:
            return
        now = time.monotonic()
        left, filled_at = self._buckets.get(name, (self._burst, now))
        left = min(self._burst, left + (now - filled_at) * self.per_second)
        if left < 1:
            detail = f"More than {self.per_second:g} requests a second (TASKWARD_RATE_LIMIT)."
            raise Refusal(Code.RATE_LIMITED, f"{detail} Slow down, or use `wait`.")
        self._buckets[name] = left - 1, now
