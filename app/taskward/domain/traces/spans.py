"""The spans that the server records. Each is made whole at its end, from what is stored."""

from collections.abc import Iterator
from datetime import datetime
from enum import Enum

from taskward.domain.runs.run import Run, Turn
from taskward.domain.spending.money import NANO, Tally
from taskward.domain.tasks.task import Task
from taskward.domain.traces.trace import Trace
from taskward.wire import Outcome, State, TurnState
from taskward.wire.traces.spans import Attributes, Span

_FAILURES = frozenset({State.FAILED, State.REJECTED, State.EXPIRED})


class Phase(Enum):
    """A live task is always in exactly one, and each is a span."""

    ATTEMPT = "attempt"
    AWAITING_CLAIM = "claim"
    AWAITING_ANSWER = "answer"


def phase_of(task: Task) -> Phase | None:
    if task.may_be_executing:
        return Phase.ATTEMPT
    if task.state is State.INPUT_REQUIRED:
        return Phase.AWAITING_ANSWER
    return Phase.AWAITING_CLAIM if task.state.live else None


def of_change(trace: Trace, old: Task, new: Task, now: datetime) -> Iterator[Span]:
    """The spans that end as a task leaves its phase."""
    envelope, status, phase = new.envelope, new.status, phase_of(old)
    assert phase is not None
    since, failed = old.status.phase_since or envelope.sent_at, status.state in _FAILURES
    which: Attributes = {"taskward.task.id": envelope.id, "taskward.attempt": envelope.attempt}
    ending: Attributes = {"taskward.state": status.state.value, "taskward.reason": status.reason}
    # The tally covers every claim of the task, so only its last span has it, and sums come out right.
    usage = {} if status.state.live else _usage(status.spent)
    if phase is Phase.ATTEMPT:
        name, context = "taskward.attempt", old.trace_context
        about = which | ending | {"taskward.agent": status.assignee, "taskward.fence": old.status.fence}
        about["taskward.commit"] = new.work.landing.commit if new.work.landing else None
    else:
        name, context = "taskward.wait", trace.part(f"wait {envelope.id} {old.version}")
        about = which | {"taskward.wait.for": phase.value}
    assert context is not None
    yield Span(name, context, trace.context.span_id, since, now, about | usage, failed)
    # A retry, or the replacement of a live task, goes on under the same span.
    if not (status.state.live or status.continued):
        whole: Attributes = {
            "taskward.chain.id": envelope.chain_id,
            "taskward.run.id": envelope.run_id,
            "taskward.queue": envelope.queue,
            "taskward.originator": envelope.originator,
            "taskward.schedule": envelope.slot.name if envelope.slot else None,
        }
        yield _own_span("taskward.task", trace, now, which | ending | whole, failed=failed)


def of_turn(trace: Trace, run: Run, turn: Turn, now: datetime) -> Span:
    """It leaves out the turn's reason, which may be a command's output."""
    shown = turn.shown
    about: Attributes = {
        "taskward.run.id": run.id,
        "taskward.turn.number": shown.number,
        "taskward.agent": run.team.coordinator,
        "taskward.state": shown.state.value,
    }
    failed = shown.state in (TurnState.FAILED, TurnState.LAPSED)
    place = trace.part(turn.id), trace.context.span_id
    return Span("taskward.turn", *place, shown.started_at, now, about | _usage(turn.spent), failed)


def of_run(trace: Trace, run: Run, outcome: Outcome, now: datetime) -> Span:
    about: Attributes = {
        "taskward.run.id": run.id,
        "taskward.team": run.charter.team_name,
        "taskward.originator": run.charter.created_by,
        "taskward.schedule": run.charter.slot.name if run.charter.slot else None,
        "taskward.outcome": outcome.value,
    }
    return _own_span("taskward.run", trace, now, about, failed=outcome is Outcome.FAILED)


def _own_span(name: str, trace: Trace, now: datetime, about: Attributes, *, failed: bool) -> Span:
    assert trace.began is not None
    return Span(name, trace.context, trace.parent_id, trace.began, now, about, failed, trace.link)


def _usage(spent: Tally | None) -> Attributes:
    if spent is None:
        return {}
    return {
        "gen_ai.usage.input_tokens": spent.input_tokens,
        "gen_ai.usage.output_tokens": spent.output_tokens,
        "taskward.cost_usd": spent.cost / NANO,
    }
