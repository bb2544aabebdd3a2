"""Which spans the services record, and where each hangs."""

from contextlib import closing
from dataclasses import replace

import pytest

from harness.otlp import outline
from taskward.calls.group_commit import commit_together
from taskward.domain.identity.caller import TaskGrant
from taskward.domain.refusals import Refusal
from taskward.domain.runs.run import TurnChange
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.domain.spending.usage import TaskModelCall
from taskward.domain.tasks.requests import ClaimRequest
from taskward.services.runs import certificates, turns
from taskward.services.schedules import schedules
from taskward.services.spending import usage
from taskward.services.tasks import claims
from taskward.traces.exporter import Exporter
from taskward.traces.settings import TraceSettings
from taskward.wire import Code
from taskward.wire.traces.spans import Sampler
from taskward.wire.traces.traceparent import Traceparent

pytestmark = pytest.mark.rule


@pytest.fixture
def exported(world, collector):
    """Turns traces on. Calling it gives the spans of all that has been committed."""
    committed = []
    world.database.sampler, world.database.on_commit = (
        Sampler(),
        lambda tx: committed.extend(tx.effects.spans),
    )

    def exported():
        with closing(Exporter(TraceSettings(f"{collector.url}/v1/traces"), "test")) as exporter:
            exporter.add(committed)
        return sorted(collector.gets(len(committed)), key=lambda span: span.start)

    return exported


def sending(world, who, parent):
    return replace(world.callers.get(who, who), traceparent=parent)


def named(spans, name, attribute):
    return [span.attributes.get(attribute) for span in spans if span.name == name]


def test_one_span_covers_a_failure_a_lapse_and_a_reassignment(world, exported, parent):
    task = world.send(sending(world, "planner", parent), maxAttempts=5)
    [first] = world.claim("worker-1")
    world.change("worker-1", first, "Failed", fence=first.fence)
    world.advance(2)
    world.run_timers()
    [second] = world.claim("worker-1", leaseSeconds=10)
    world.advance(11)
    world.run_timers()
    world.advance(3)
    world.run_timers()
    [third] = world.claim("worker-1")
    receipt = world.hand_off("planner", third, to="worker-2")
    world.report("worker-1", receipt)
    world.do(receipt.replacement_task_id, "worker-2")

    spans = exported()

    tries = ["  attempt failed", "  attempt failed", "  attempt", "  attempt"]
    assert outline(spans, parent.span_id) == ["task", *(line for each in tries for line in ("  wait", each))]
    assert named(spans, "attempt", "reason") == [None, "lease_lapsed", "reassign", None]
    assert named(spans, "attempt", "agent") == ["worker-1"] * 3 + ["worker-2"]
    assert named(spans, "task", "chain.id") == [task.id]
    claimed = [Traceparent.parse(each.traceparent).span_id for each in (first, second, third)]
    assert [span.id for span in spans if span.name == "attempt"][:3] == claimed
    [whole], parts = ([span for span in spans if (span.name == "task") is kind] for kind in (True, False))
    assert [whole.start, *(span.end for span in parts)] == [*(span.start for span in parts), whole.end]


def test_a_question_ends_a_leased_attempt_and_the_cost_counts_once(world, exported):
    world.send()
    [held] = world.claim("worker-1")
    call = TaskModelCall.parse({"key": "one", "fence": held.fence, "model": "any", "costUsd": 0.25})
    world.run(usage.report_for_task, "worker-1", held.id, call)
    world.change("worker-1", held, "InputRequired", fence=held.fence, message="Which?")
    world.change("planner", held, "Working", message="That one")
    world.advance(60)
    world.do(held)

    spans = exported()

    assert outline(spans) == ["task", "  wait", "  attempt", "  wait", "  wait", "  attempt"]
    assert named(spans, "wait", "wait.for") == ["claim", "answer", "claim"]
    assert named(spans, "attempt", "cost_usd") == [None, 0.25]
    assert [span.end - span.start >= 60e9 for span in spans[-2:]] == [True, False]


def test_a_claim_with_no_lease_is_one_attempt_through_its_question(world, exported):
    task = world.task_in("InputRequired")
    world.change("planner", task, "Working")
    world.change("worker-1", task, "Completed")

    assert outline(exported()) == ["task", "  wait", "  attempt"]


def test_a_task_that_is_taken_up_after_its_end_hangs_below_its_first_span(world, exported):
    world.do(world.hand_off("planner", world.task_in("Failed")).replacement_task_id)

    assert outline(exported()) == [
        *("task failed", "  wait", "  attempt failed"),
        *("  task", "    wait", "    attempt"),
    ]


def test_tasks_from_a_turn_an_operator_and_a_command_join_the_run_whatever_they_send(world, exported, parent):
    run = world.start_run()
    turn, as_turn = world.open_turn(run)
    planned = world.send(as_turn, "worker-1", runId=run.id)
    world.run(turns.change_turn, "planner", run.id, turn.id, TurnChange(state="failed", reason="Its output"))
    [held] = world.claim("worker-1", taskId=planned.id)
    as_command = replace(world.callers["worker-1"], grant=TaskGrant(held.id, held.fence))
    world.do(world.send(as_command, "worker-2"), "worker-2")
    world.change("worker-1", held, "Completed", fence=held.fence, output="done")
    world.do(world.send(sending(world, "admin", parent), "worker-1", runId=run.id))
    world.complete_run(run)

    spans = exported()

    assert outline(spans) == [
        "run",
        *("  turn failed", "    task", "      wait", "      attempt"),
        *("        task", "          wait", "          attempt"),
        *("  task", "    wait", "    attempt"),
    ]
    assert [span.links for span in spans if span.name == "task"] == [[], [], [parent.span_id]]
    assert [Traceparent.parse(each.traceparent).span_id for each in (run, turn)] == [s.id for s in spans[:2]]
    assert "Its output" not in str(spans)


def test_each_run_of_a_schedule_is_a_trace_of_its_own(world, exported, parent):
    operator = sending(world, "admin", parent)
    run = {"goal": "a goal", "coordinator": "planner", "members": ["worker-1"]}
    settings = ScheduleSettings.parse({"everySeconds": 3600, "run": run})
    world.run(schedules.put_schedule, operator, ScheduleName.parse({"name": "hourly"}), settings)
    for _ in range(2):
        slot = world.run(schedules.trigger_schedule, operator, "hourly", TriggerRequest())
        world.run(certificates.archive_run, "admin", slot.run_id)

    spans = exported()

    assert named(spans, "run", "schedule") == ["hourly"] * 2
    assert len({parent.trace_id, *(span.trace_id for span in spans)}) == 3


def test_work_that_is_not_sampled_has_no_span_and_passes_that_on(world, exported, parent):
    world.callers["admin"] = sending(world, "admin", parent._replace(flags=0))
    run = world.start_run()
    done = world.do(world.send(world.open_turn(run)[1], "worker-1", runId=run.id))
    world.complete_run(run, "admin")
    world.database.sampler = Sampler(0, follows_parent=False)
    overruled = world.do(world.send(sending(world, "planner", parent)))

    assert exported() == []
    for task in (done, overruled):
        assert Traceparent.parse(task.traceparent)[::2] == (parent.trace_id, 0)


def test_with_traces_off_a_traceparent_is_passed_on_as_it_came(world, parent):
    world.send(sending(world, "planner", parent))

    assert world.claim("worker-1")[0].traceparent == str(parent)
    assert world.send().traceparent is None


def test_a_write_that_is_undone_leaves_no_span(world, exported):
    task = world.send()

    def refused_late(tx):
        world.call(claims.claim, "worker-2", ClaimRequest())(tx)
        raise Refusal(Code.FORBIDDEN, "Not after all.")

    [outcome] = commit_together(world.database, [refused_late])
    world.do(task)

    assert outcome.error.detail == "Not after all."
    assert outline(exported()) == ["task", "  wait", "  attempt"]
