"""Which waiting writes share a commit."""

from itertools import count

from taskward.domain.identity.caller import Caller
from taskward.domain.limits import GROUP_BYTES
from taskward.engine.backlog import GROUP_ITEMS, Backlog, Entry
from taskward.services.tasks import claims, tasks
from taskward.wire import Kind

_times = count()


def entry(who="planner", service=tasks.send_task, items=1, size=0):
    return Entry(service.bind(Caller(who, Kind.AGENT)), None, size, items, next(_times))


def backlog_of(entries):
    backlog = Backlog()
    for each in entries:
        backlog.add(each)
    return backlog


def test_all_that_fit_go_together_in_the_order_in_which_they_came():
    entries = [entry(items=100), entry("worker-1", claims.heartbeat), entry()]
    assert backlog_of(entries).take() == entries


def test_a_group_is_bounded_by_items_and_by_bytes_but_is_never_empty():
    backlog = backlog_of([entry(items=GROUP_ITEMS + 1), *(entry(size=GROUP_BYTES // 3) for _ in range(4))])
    assert [len(backlog.take()) for _ in range(3)] == [1, 3, 1]


def test_a_heartbeat_passes_a_pile_of_batches_and_a_stream_of_heartbeats_starves_none_of_them():
    batches = [entry(items=GROUP_ITEMS) for _ in range(5)]
    backlog = backlog_of(batches)
    groups, beats = [], [entry("planner", claims.heartbeat) for _ in range(4)]
    for beat in beats:
        backlog.add(beat)
        groups.append(backlog.take())

    assert groups == [beats[:1], batches[:1], beats[1:3], batches[1:2]]


def test_after_a_group_that_ran_out_of_time_heartbeats_go_first_and_then_whoever_asks_least():
    slow = [entry() for _ in range(3)]
    backlog = backlog_of(slow)
    backlog.put_back(backlog.take()[1:])
    backlog.add(other := entry("worker-2"))
    backlog.add(beat := entry("planner", claims.heartbeat))

    assert backlog.take() == [beat, other, *slow[1:]]


def test_a_caller_whose_small_request_was_slow_waits_with_the_large_until_one_has_been_quick():
    backlog = Backlog()
    backlog.note([entry("worker-2"), entry("worker-1")], was_slow=True)
    note, beat, other = entry("worker-1"), entry("worker-1", claims.heartbeat), entry("worker-2")
    for each in (note, other, beat):
        backlog.add(each)
    assert [backlog.take(), backlog.take()] == [[beat, other], [note]]

    backlog.note([note], was_slow=False)
    for each in (note, other):
        backlog.add(each)
    assert backlog.take() == [note, other]


def test_latecomers_join_a_group_only_as_far_as_they_fit():
    backlog = backlog_of([entry(items=GROUP_ITEMS - 1)])
    group, late = backlog.take(), [entry(), entry()]
    for each in late:
        backlog.add(each)

    assert backlog.top_up(group) == late[:1]
    assert backlog.take() == late[1:]
