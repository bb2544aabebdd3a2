"""Replies that would grow with what is stored."""

import pytest

from taskward.calls.group_commit import commit_together
from taskward.calls.service import Idempotency
from taskward.domain.fields import PageRequest
from taskward.domain.runs.run import RunPageRequest, TurnChange, TurnRequest
from taskward.domain.tasks.handoffs import ReceiptPageRequest
from taskward.services.identity import agents
from taskward.services.runs import runs, turns
from taskward.services.tasks import handoffs
from taskward.storage import paging
from tests.support.crowds import change_all, send_all, working


def test_a_page_that_is_full_in_bytes_leads_to_the_next(world, monkeypatch):
    run, _ = world.start_run(), world.start_run()
    change_all(world, "planner", working(world, 2), "Canceled")
    for _ in range(2):
        turn, _ = world.open_turn(run)
        world.run(turns.change_turn, "planner", run.id, turn.id, TurnChange(state="failed"))
    lists = [
        (runs.list_runs, RunPageRequest),
        (turns.list_turns, run.id, PageRequest),
        (handoffs.list_receipts, ReceiptPageRequest),
        (agents.list_agents, PageRequest),
    ]
    whole = [world.run(service, "admin", *args, request()).items for service, *args, request in lists]
    monkeypatch.setattr(paging, "REPLY_BYTES", 1)

    for items, (service, *args, request) in zip(whole, lists, strict=True):
        pages = [world.run(service, "admin", *args, request())]
        while pages[-1].has_more:
            pages.append(world.run(service, "admin", *args, request(cursor=pages[-1].next_cursor)))
        assert len(items) > 1
        assert [page.items for page in pages] == [[item] for item in items]


@pytest.mark.rule
def test_a_turns_key_keeps_no_tasks_of_a_large_run_and_its_replay_has_them(world):
    run = world.start_run()
    send_all(world, [{"runId": run.id}] * 101)
    call = world.call(turns.open_turn, "planner", run.id, TurnRequest())
    call.idempotency = Idempotency("key", "the same")

    first, again = (commit_together(world.database, [call])[0].value for _ in range(2))

    assert (len(first.observation.tasks), again.observation) == (101, first.observation)
    assert sum(len(text) for (text,) in world.sql("SELECT reply FROM replies")) < 1500
