"""Under overload, and when the database hangs, a write is refused quickly and takes no memory."""

import asyncio
import threading

import pytest

from taskward.domain.refusals import Unavailable
from taskward.engine import writer as writer_module
from taskward.engine.metrics import Metrics
from taskward.engine.writer import Writer

pytestmark = pytest.mark.only("sqlite")


def with_writer(world, test):
    async def main():
        writer = Writer(world.database, Metrics(), patience=60)
        try:
            await test(writer)
        finally:
            await writer.stop(20)

    asyncio.run(main())


def test_a_hang_fails_all_who_wait_and_then_only_a_few_may_wait_until_a_commit_succeeds(world):
    began, go_on, ran = threading.Event(), threading.Event(), []

    async def test(writer):
        hanging = writer.submit(lambda tx: began.set() or go_on.wait(60), 0)
        await asyncio.to_thread(began.wait, 60)
        behind = [writer.submit(ran.append, 0) for _ in range(300)]
        writer._stall_seconds = 0
        outcomes = await asyncio.gather(hanging, *behind, return_exceptions=True)
        writer._stall_seconds = 60
        assert {type(outcome) for outcome in outcomes} == {Unavailable}
        with pytest.raises(Unavailable):
            writer.submit(ran.append, 0)

        go_on.set()
        while writer._waiting:
            await asyncio.sleep(0.005)
        assert await asyncio.gather(*(writer.submit(lambda tx: 1, 0) for _ in range(300))) == [1] * 300
        assert ran == []

    try:
        with_writer(world, test)
    finally:
        go_on.set()


def test_a_reply_does_not_wait_for_a_next_group_that_hangs(world):
    began, queued, go_on = threading.Event(), threading.Event(), threading.Event()

    async def test(writer):
        first = writer.submit(lambda tx: began.set() or queued.wait(60), 0)
        await asyncio.to_thread(began.wait, 60)
        second = writer.submit(lambda tx: go_on.wait(60), 0)
        queued.set()
        assert await first
        assert not second.done()
        go_on.set()
        assert await second

    with_writer(world, test)


def test_requests_that_come_while_a_group_waits_for_the_lock_share_its_commit(world):
    asked = threading.Event()
    write = world.database.write

    async def test(writer):
        with write():
            world.database.write = lambda **options: asked.set() or write(**options)
            first = writer.submit(lambda tx: tx, 0)
            await asyncio.to_thread(asked.wait, 60)
            late = writer.submit(lambda tx: tx, 0)
        assert await first is await late

    with_writer(world, test)


def test_a_group_that_runs_out_of_time_commits_what_it_has_and_loses_none_of_the_rest(world, monkeypatch):
    monkeypatch.setattr(writer_module, "_GROUP_SECONDS", -1)

    async def test(writer):
        with world.database.write():
            waiting = [writer.submit(lambda tx, number=number: (number, tx), 0) for number in range(5)]
        numbers, transactions = zip(*await asyncio.gather(*waiting), strict=True)
        assert (numbers, len(set(transactions))) == ((0, 1, 2, 3, 4), 5)
        assert (writer._waiting, writer._items) == ({}, 0)

    with_writer(world, test)
