"""Who pauses for whom, among the workspaces of one process."""

import asyncio

import pytest

from taskward.engine.workspaces import right_of_way
from taskward.engine.workspaces.right_of_way import Crossing, Lane


async def turns_of_the_loop(count=20):
    for _ in range(count):
        await asyncio.sleep(0)


async def under_way(lane, weight=1):
    """A request, and the event that ends its work."""
    request = asyncio.ensure_future(lane.cross((done := asyncio.Event()).wait, weight))
    await turns_of_the_loop()
    return request, done


def test_a_busy_workspace_and_its_threads_wait_for_a_quiet_ones_request(monkeypatch):
    monkeypatch.setattr(right_of_way, "_LONGEST_PAUSE", 60)

    async def play():
        crossing = Crossing()
        busy, quiet = Lane(crossing), Lane(crossing)
        batch, batch_done = await under_way(busy, weight=100)
        _, heartbeat_done = await under_way(quiet)
        thread = asyncio.ensure_future(asyncio.to_thread(busy.give_way))
        batch_done.set()
        await asyncio.to_thread(quiet.give_way)

        assert (await asyncio.wait([batch, thread], timeout=0.05))[0] == set()
        heartbeat_done.set()
        await asyncio.wait_for(asyncio.gather(batch, thread), 30)

    asyncio.run(play())


def test_a_quiet_request_that_hangs_holds_up_nobody_for_long():
    async def play():
        crossing = Crossing()
        batch, batch_done = await under_way(Lane(crossing), weight=100)
        stuck, _ = await under_way(Lane(crossing))
        batch_done.set()

        assert await asyncio.wait_for(batch, 30)
        assert not stuck.done()

    asyncio.run(play())


@pytest.mark.parametrize(("has_neighbour", "at_once"), [(False, 50), (True, 0)])
def test_a_crowd_is_answered_all_at_once_only_if_no_other_workspace_is_in_use(has_neighbour, at_once):
    async def play():
        crossing, committed = Crossing(), asyncio.Event()
        if has_neighbour:
            await Lane(crossing).cross(turns_of_the_loop, 1)
        busy = Lane(crossing)
        crowd = [asyncio.ensure_future(busy.cross(committed.wait, 1)) for _ in range(50)]
        await turns_of_the_loop()
        committed.set()
        await turns_of_the_loop(1)

        assert sum(each.done() for each in crowd) == at_once
        await asyncio.gather(*crowd)

    asyncio.run(play())
