"""What a server process counts for one workspace. No label ever holds a caller's text."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from taskward.domain.events import RoutedEvent
from taskward.domain.runs.closure import endings_out_of_order
from taskward.wire import Code, State

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 60)

# The names that `tx.effects.measure` takes: with an outcome in `COUNTED`, and with a number in the others.
COUNTED = {
    "observations": "Observations and readings that a turn asked for: `given` or `refused`.",
    "turns": "Turns that are over, by state, or `no_progress` where the server ended one for idling.",
    "handoffs": "Receipts that reached a state past `yielding`, and decisions on them.",
    "overlaps": "Replacements begun with no confirmed stop (`possible`); old holders heard later (`seen`).",
    "certificates": "Certificates by outcome, and `refused` requests for one.",
    "model_calls": "Model calls that were reported: `priced` or `unpriced`.",
    "notifications": "Tries to send a notification: `sent` or `failed`.",
}
SUMMED = {
    "cost_usd": "What the reported model calls cost.",
    "input_tokens": "Their input, cached or not.",
    "cached_tokens": "The part of their input that was read from a cache.",
    "output_tokens": "Their output.",
}
MEASURED = {
    "facts_per_wake": ("Facts that one turn began with.", (1, 2, 5, 10, 50, 200)),
    "executions_per_chain": ("Claimed attempts of each chain, when its run closes.", (0, 1, 2, 3, 5, 10)),
    "handoff_seconds": ("From asking a holder to stop until its release.", (0.1, 0.25, 0.5, 1, 2, 5, 10, 60)),
}


class Metrics:
    def __init__(self, *, of_process: bool = True) -> None:
        """The process's memory and processor time depend on every workspace, so only `default` has them."""
        registry = self._registry = CollectorRegistry()
        if of_process:
            ProcessCollector(registry=registry)
        self._requests = Histogram(
            "taskward_request_seconds",
            "HTTP requests and their duration.",
            ["method", "route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self._refusals = Counter("taskward_problems", "Problem replies.", ["code"], registry=registry)
        self._events = Counter(
            "taskward_events", "Events that this process committed.", ["type", "state"], registry=registry
        )
        self._commit_writes = Histogram(
            "taskward_commit_writes", "Writes in one commit.", buckets=(1, 4, 16, 64, 256), registry=registry
        )
        self._commit_seconds = Histogram(
            "taskward_commit_seconds", "Time to lock, write and commit.", buckets=_SECONDS, registry=registry
        )
        self._tasks = Gauge("taskward_tasks", "Tasks that have not ended.", ["state"], registry=registry)
        self.waiters = Gauge("taskward_waiters", "Open long polls and streams.", registry=registry)
        self._denials = Counter(
            "taskward_coordinator_denials", "What coordinators were refused.", registry=registry
        )
        self._out_of_order = Counter(
            "taskward_out_of_order_endings", "Runs that ended ahead of their certificate.", registry=registry
        )
        self._counters: dict[str, Counter] = {
            name: Counter(f"taskward_{name}", meaning, ["outcome"], registry=registry)
            for name, meaning in COUNTED.items()
        }
        for outcome in ("possible", "seen"):  # An alert needs a 0 to compare with.
            self._counters["overlaps"].labels(outcome)
        self._counters["notifications"].labels("failed")
        self._sums = {
            name: Counter(f"taskward_{name}", said, registry=registry) for name, said in SUMMED.items()
        }
        self._histograms: dict[str, Histogram] = {
            name: Histogram(f"taskward_{name}", meaning, buckets=buckets, registry=registry)
            for name, (meaning, buckets) in MEASURED.items()
        }
        self._damaged = Gauge(
            "taskward_damaged_workspaces",
            "Workspaces that this process can't open.",
            registry=registry if of_process else None,
        )
        self._request_series: dict[tuple[str, str, int], Histogram] = {}

    def count_damaged_workspaces(self, count: Callable[[], int]) -> None:
        self._damaged.set_function(count)

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        labels = (method, route, status)
        if labels not in self._request_series:
            self._request_series[labels] = self._requests.labels(*labels)
        self._request_series[labels].observe(seconds)

    def observe_problem(self, code: str) -> None:
        self._refusals.labels(code).inc()
        self._denials.inc(code == Code.COORDINATOR_FORBIDDEN)

    def observe_group(self, size: int, seconds: float) -> None:
        self._commit_writes.observe(size)
        self._commit_seconds.observe(seconds)

    def observe_commit(
        self, routed_events: Sequence[RoutedEvent], measures: Iterable[tuple[str, float | str]]
    ) -> None:
        for labels, count in Tally((n.event.type, n.event.state or "") for n in routed_events).items():
            self._events.labels(*labels).inc(count)
        for name, value in measures:
            if isinstance(value, str):
                self._counters[name].labels(value).inc()
            elif name in self._sums:
                self._sums[name].inc(value)
            else:
                self._histograms[name].observe(value)
        self._out_of_order.inc(endings_out_of_order(routed.event for routed in routed_events))

    def render(self, tasks: dict[State, int]) -> bytes:
        for state, count in tasks.items():
            self._tasks.labels(state).set(count)
        return generate_latest(self._registry)
