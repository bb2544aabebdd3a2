"""Gives new work its trace, and notes the spans that a write ends. They are exported after the commit."""

from taskward.domain.identity.caller import Caller, TaskGrant
from taskward.domain.runs.run import Run, Turn
from taskward.domain.tasks.task import Task
from taskward.domain.traces import spans
from taskward.domain.traces.trace import Trace, begin, begin_inside
from taskward.repository.tasks import tasks
from taskward.storage.transaction import Transaction
from taskward.wire.traces.spans import Span
from taskward.wire.traces.traceparent import Traceparent


def for_run(tx: Transaction, caller: Caller, run_id: str) -> Trace | None:
    return begin(run_id, tx.now, caller.traceparent, tx.sampler)


def for_task(tx: Transaction, caller: Caller, task_id: str, run: Run | None) -> Trace | None:
    """It joins the trace of the work that it comes from, so a model that sends no header loses nothing."""
    outer, parent = _origin(tx, caller, run)
    if outer and parent and outer.recorded:
        return begin_inside(task_id, tx.now, caller.traceparent, parent)
    return begin(task_id, tx.now, caller.traceparent or parent, tx.sampler)


def note_change(tx: Transaction, trace: Trace, old: Task, new: Task) -> Task:
    """Returns the task to store, which knows when its phase began."""
    if not trace.recorded or spans.phase_of(old) in (None, spans.phase_of(new)):
        return new
    if tx.sampler:
        _note(tx, *spans.of_change(trace, old, new, tx.now))
    return new.marked(phase_since=tx.now if new.state.live else None)


def note_ended_turn(tx: Transaction, run: Run, turn: Turn) -> None:
    if tx.sampler and (trace := run.charter.trace) and trace.recorded:
        _note(tx, spans.of_turn(trace, run, turn, tx.now))


def note_closed_run(tx: Transaction, run: Run) -> None:
    if tx.sampler and (trace := run.charter.trace) and trace.recorded and run.progress.outcome:
        _note(tx, spans.of_run(trace, run, run.progress.outcome, tx.now))


def _note(tx: Transaction, *ended: Span) -> None:
    tx.effects.spans += [span._replace(workspace=tx.workspace) for span in ended]


def _origin(tx: Transaction, caller: Caller, run: Run | None) -> tuple[Trace | None, Traceparent | None]:
    """The trace of the run or the task that a new task comes from, and the span in it that is open."""
    if run and (trace := run.charter.trace):
        return trace, trace.part(caller.turn.turn_id) if caller.turn else trace.context
    # Checking the token has read this task already.
    if isinstance(caller.grant, TaskGrant) and (held := tasks.get(tx, caller.grant.task_id)):
        return held.envelope.trace, held.trace_context
    return None, None
