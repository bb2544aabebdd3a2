import asyncio
import threading

import pytest

from taskward.calls.service import Idempotency
from taskward.domain.events import EventPageRequest
from taskward.domain.limits import MIB
from taskward.domain.refusals import Unavailable
from taskward.domain.tasks.requests import ClaimRequest, NewTask, TaskChange, TaskWait
from taskward.engine.runtime import Runtime
from taskward.services.tasks import claims, conversations, tasks
from taskward.web.waiting import polls, streams
from taskward.web.waiting.claims import wait_for_claim
from taskward.web.waiting.conversations import wait_for_pause
from tests.support.services import World, refused


def running(test):
    """Runs an async test with a real runtime on the `world`, and notes which services it calls."""

    def run(world):
        async def main():
            runtime, calls = Runtime(world.database, admin_token="x" * 32), []
            run_call = runtime.run

            async def noting(call):
                reply = await run_call(call)
                calls.append(call.caller.name)
                await runtime.after_call()
                return reply

            runtime.run, runtime.after_call = noting, lambda: asyncio.sleep(0)
            async with runtime.running(), asyncio.timeout(20):
                await test(world, runtime, calls)

        asyncio.run(main())

    run.__name__ = test.__name__
    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def claiming(world, runtime, who, **fields):
    request = ClaimRequest.parse({"wait": 60, **fields})
    return asyncio.ensure_future(wait_for_claim(runtime, world.call(claims.claim, who, request), request))


@running
async def test_a_commit_between_a_waiters_check_and_its_wait_wakes_it(world, runtime, calls):
    task = world.send()

    async def commit_and_let_it_be_announced():
        runtime.after_call = lambda: asyncio.sleep(0)
        world.change("worker-1", task, "Working")
        await asyncio.sleep(0)

    runtime.after_call = commit_and_let_it_be_announced
    woken = await polls.task(runtime, world.callers["planner"], task.id, TaskWait(after_version=1, wait=60))

    assert woken.state == "Working"


@running
async def test_a_task_wakes_one_claimer_that_can_take_it_and_no_other(world, runtime, calls):
    elsewhere = [claiming(world, runtime, "worker-1", queues=["other"]), claiming(world, runtime, "planner")]
    able = [claiming(world, runtime, "worker-2") for _ in range(5)]
    await until(lambda: len(calls) == 7)

    task = world.send()

    assert [won.id for won in (await able[0]).tasks] == [task.id]
    runtime.waiters.close()
    assert [rest.tasks for rest in await asyncio.gather(*elsewhere, *able[1:])] == [[]] * 6
    assert calls[7:] == ["worker-2"]


@running
async def test_a_claimer_that_leaves_when_woken_passes_the_task_on(world, runtime, calls):
    first, second = claiming(world, runtime, "worker-1"), claiming(world, runtime, "worker-2")
    await until(lambda: len(calls) == 2)

    task = world.send()
    asyncio.get_running_loop().call_soon(first.cancel)

    assert [won.id for won in (await second).tasks] == [task.id]


@running
async def test_a_burst_of_tasks_reaches_every_waiting_claimer(world, runtime, calls):
    waiting = [claiming(world, runtime, "worker-1") for _ in range(20)]
    await until(lambda: len(calls) == 20)

    with World(world.url) as other_process:
        other_process.callers = world.callers
        sent = {other_process.send().id for _ in range(20)}

    assert {won.tasks[0].id for won in await asyncio.gather(*waiting)} == sent


@running
async def test_those_who_lost_a_broadcast_are_not_woken_by_it(world, runtime, calls):
    task = world.send()
    request = EventPageRequest(cursor="now", wait=60)
    loser, originator = (
        asyncio.ensure_future(polls.events(runtime, world.callers[who], request))
        for who in ("worker-2", "planner")
    )
    await until(lambda: len(calls) == 2)

    world.change("worker-1", task, "Working")

    assert [event.state for event in (await originator).items] == ["Working"]
    runtime.waiters.close()
    assert (await loser).items == []
    assert calls[2:] == ["planner"]


@pytest.mark.only("sqlite")
@running
async def test_a_stream_that_falls_behind_its_inbox_misses_nothing(world, runtime, calls):
    stream = streams.events(runtime, world.callers["worker-1"], None, ping_seconds=60)
    assert await anext(stream) == []
    for _ in range(3):
        world.send()
        await asyncio.sleep(0)
    seen = [event.id for event in await anext(stream)]
    assert (seen, len(calls)) == ([1, 2, 3], 1)

    request = NewTask.parse({"to": "*", "subject": "work"})
    await asyncio.gather(
        *(runtime.write(world.call(tasks.send_task, "planner", request)) for _ in range(1500))
    )
    while len(seen) < 1503:
        seen += [event.id for event in await anext(stream)]

    assert seen == list(range(1, 1504))
    assert len(calls) > 1
    await stream.aclose()


@running
async def test_a_waiting_claim_and_its_retry_both_get_the_one_task(world, runtime, calls):
    request = ClaimRequest.parse({"wait": 60})
    twins = [world.call(claims.claim, "worker-1", request) for _ in range(2)]
    for twin in twins:
        twin.idempotency = Idempotency("key", "same")
    waiting = asyncio.gather(*(wait_for_claim(runtime, twin, request) for twin in twins))
    await until(lambda: len(calls) == 2)

    task = world.send()

    assert [[won.id for won in reply.tasks] for reply in await waiting] == [[task.id], [task.id]]


@pytest.mark.only("sqlite")
@running
async def test_heavy_writes_share_no_commit_and_too_many_are_turned_away(world, runtime, calls):
    with world.database.write():
        writes = [asyncio.ensure_future(runtime.write(lambda tx: tx, size=20 * MIB)) for _ in range(4)]
        await asyncio.sleep(0)

    *transactions, turned_away = await asyncio.gather(*writes, return_exceptions=True)

    assert len(set(transactions)) == 3
    assert isinstance(turned_away, Unavailable)
    assert await runtime.write(lambda tx: "room again") == "room again"


@running
async def test_a_claim_that_waits_for_a_runs_tasks_learns_when_the_run_closes(world, runtime, calls):
    run = world.start_run()
    waiting = claiming(world, runtime, "worker-1", runId=run.id)
    await until(lambda: calls)

    world.complete_run(run, outcome="failed")

    with refused("run_closed"):
        await waiting


@running
async def test_a_blocking_send_hears_of_an_ending_that_came_before_it_began_to_wait(world, runtime, calls):
    for forgotten in (False, True):
        new = NewTask.parse({"to": "worker-1", "subject": "work"})
        told = (await runtime.run(world.call(conversations.start, "planner", new, None, True))).waits_from
        rejection = TaskChange.parse({"state": "Rejected"})
        await runtime.run(world.call(tasks.change_task, "worker-1", told.head_id, rejection))
        if forgotten:
            runtime.waiters.skip_to(runtime.waiters.head)
        paused = wait_for_pause(
            runtime, world.callers["planner"], told, lambda each: each.head.state.encode()
        )
        assert await paused == b"Rejected"


@running
async def test_a_send_and_the_claim_that_waits_for_it_share_one_commit(world, runtime, calls):
    waiting = [claiming(world, runtime, who) for who in ("worker-1", "worker-2")]
    await until(lambda: len(calls) == 2)
    send = world.call(tasks.send_task, "planner", NewTask.parse({"to": "*", "subject": "work"}))
    # The writer is kept busy, or it might start between the two.
    busy, go_on = threading.Event(), threading.Event()
    blocking = asyncio.ensure_future(runtime.write(lambda tx: busy.set() or go_on.wait(20)))
    await until(busy.is_set)
    sending = asyncio.ensure_future(runtime.run(send))
    await asyncio.sleep(0)
    go_on.set()

    sent, [held] = await sending, (await waiting[0]).tasks
    assert (held.id, held.last_modified_at) == (sent.id, sent.sent_at)
    assert await blocking
    assert (waiting[1].done(), calls.count("worker-2")) == (False, 1)
    waiting[1].cancel()


@running
async def test_a_claim_that_was_sent_behind_a_refused_send_waits_on(world, runtime, calls):
    waiting = claiming(world, runtime, "worker-1")
    await until(lambda: calls)
    with refused("forbidden"):
        await runtime.run(world.call(tasks.send_task, "watcher", NewTask.parse({"to": "*", "subject": "no"})))
    sent = await asyncio.to_thread(world.send)
    assert [task.id for task in (await waiting).tasks] == [sent.id]


@running
async def test_a_poll_of_events_that_heard_only_of_others_ends_at_the_head(world, runtime, calls):
    async def send_to_another():
        runtime.after_call = lambda: asyncio.sleep(0)
        new = NewTask.parse({"to": "worker-2", "subject": "work"})
        await runtime.run(world.call(tasks.send_task, "planner", new))

    runtime.after_call = send_to_another
    page = await polls.events(runtime, world.callers["worker-1"], EventPageRequest(wait=0.01))
    assert (page.items, page.next_cursor) == ([], str(world.events()[-1].id))
