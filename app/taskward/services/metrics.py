"""What a server process counts. No label ever holds a caller's text."""

from collections import Counter as Tally
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from taskward.domain.authority import Action
from taskward.domain.events import Notice
from taskward.domain.identity import Caller
from taskward.domain.task_requests import TaskFilter
from taskward.repository import task_lists
from taskward.repository.transaction import Transaction
from taskward.services.service import reads
from taskward.wire import State

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 60)
_LIVE = TaskFilter(state=[state for state in State if not state.terminal])


class Metrics:
    def __init__(self) -> None:
        registry = self._registry = CollectorRegistry()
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
        self._batch_size = Histogram(
            "taskward_batch_size", "Writes in one commit.", buckets=(1, 4, 16, 64, 256), registry=registry
        )
        self._batch_seconds = Histogram(
            "taskward_batch_seconds", "Time to lock, write and commit.", buckets=_SECONDS, registry=registry
        )
        self._tasks = Gauge("taskward_tasks", "Tasks that have not ended.", ["state"], registry=registry)
        self.waiters = Gauge("taskward_waiters", "Open long polls and streams.", registry=registry)
        self._request_series: dict[tuple[str, str, int], Histogram] = {}

    def observe_request(self, method: str, route: str, status: int, seconds: float) -> None:
        labels = (method, route, status)
        if labels not in self._request_series:
            self._request_series[labels] = self._requests.labels(*labels)
        self._request_series[labels].observe(seconds)

    def observe_problem(self, code: str) -> None:
        self._refusals.labels(code).inc()

    def observe_batch(self, size: int, seconds: float) -> None:
        self._batch_size.observe(size)
        self._batch_seconds.observe(seconds)

    def observe_events(self, notices: Iterable[Notice]) -> None:
        for labels, count in Tally((n.event.type, n.event.state or "") for n in notices).items():
            self._events.labels(*labels).inc(count)

    def render(self, tasks: dict[State, int]) -> bytes:
        for state in _LIVE.state:
            self._tasks.labels(state).set(tasks[state])
        return generate_latest(self._registry)


@reads(Action.READ_METRICS)
def scrape(tx: Transaction, caller: Caller, metrics: Metrics) -> bytes:
    return metrics.render(task_lists.count(tx, caller, _LIVE))
