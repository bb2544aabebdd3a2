from taskward.services import feed


def test_a_page_of_events_looks_only_so_far_and_the_next_goes_on_from_there(world, monkeypatch):
    monkeypatch.setattr(feed, "_SCAN", 2)
    sent = [world.send(to=to) for to in ("worker-2", "worker-2", "worker-2", "worker-1")]
    first = world.run(feed.read_events, "worker-1", None, 10)
    second = world.run(feed.read_events, "worker-1", first.next_cursor, 10)
    assert (first.items, first.has_more) == ([], True)
    assert ([event.task_id for event in second.items], second.has_more) == ([sent[-1].id], False)
