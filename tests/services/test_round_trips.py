"""The write lock is held for every round trip, so their number must not grow with the number of tasks."""

import hashlib
import json

import pytest

from taskward.calls.group_commit import commit_together
from taskward.calls.service import Idempotency, writes
from taskward.domain.files import Upload
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import token_hash
from taskward.domain.messages import NewMessage
from taskward.domain.refusals import invalid
from taskward.domain.runs.run import TurnChange
from taskward.domain.tasks.conversations import NewTarget
from taskward.domain.tasks.handoffs import StopReport
from taskward.domain.tasks.requests import NewTask, TaskChange, TokenRequest
from taskward.repository.identity import directory
from taskward.repository.tasks import chains
from taskward.repository.tasks import tasks as task_store
from taskward.services import files, messages
from taskward.services.identity import agents
from taskward.services.operations import transfer
from taskward.services.runs import certificates, runs, turns
from taskward.services.tasks import batches, blocks, claims, conversations, handoffs, tasks
from taskward.storage import documents
from taskward.storage.errors import SwapLost
from taskward.storage.values import json_text
from tests.support.crowds import busy_run, change_all, check_flat, one_after_each, send_all, succeed, together
from tests.support.crowds import working as in_work


def complete_a_task_with_dependents(world, count):
    awaited, others = world.task_in("Working"), send_all(world, [{}] * count)
    waiting = send_all(world, [{"dependsOn": [awaited.id, other.id]} for other in others])
    yield
    world.change("worker-1", awaited, "Completed")
    yield
    assert [block.id for block in world.get(waiting[-1]).blocked_by] == [others[-1].id]


def send_a_batch_with_dependencies(world, count):
    earlier = send_all(world, [{}] * count)
    yield
    later = one_after_each(world, earlier)
    yield
    world.do(earlier[-1])
    assert later[-1].blocked_by
    assert not world.get(later[-1]).blocked_by


def send_a_batch_in_a_run(world, count):
    run = world.start_run()
    yield
    send_all(world, [{"runId": run.id}] * count)
    yield
    assert len(world.open_turn(run)[0].observation.tasks) > 0


def send_a_batch_behind_an_open_stop(world, count):
    run = world.start_run()
    stopped = world.change("planner", world.task_in("Working", runId=run.id), "Canceled")
    yield
    sent = send_all(world, [{"runId": run.id}] * count)
    yield
    assert [block.id for block in sent[-1].blocked_by] == [stopped.handoff_id]


def complete_a_batch_in_a_run(world, count):
    _, working, waiting = busy_run(world, count)
    yield
    change_all(world, "worker-1", working, "Completed")
    yield
    assert not world.get(waiting[-1]).blocked_by


def cancel_a_batch_in_a_run(world, count):
    _, working, _ = busy_run(world, count)
    yield
    change_all(world, "planner", working, "Canceled")
    yield
    assert world.receipt_of(working[-1]).open


def stop_a_run(world, count):
    run, working, _ = busy_run(world, count)
    yield
    world.run(runs.stop_run, "admin", run.id)
    yield
    receipt = world.receipt_of(working[-1])
    assert [block.id for block in world.get(receipt.replacement_task_id).blocked_by] == [receipt.id]


def archive_a_run(world, count):
    run, working, waiting = busy_run(world, count)
    yield
    world.run(certificates.archive_run, "admin", run.id)
    yield
    assert world.receipt_of(working[-1]).open
    assert world.get(waiting[-1]).state == "Canceled"


def confirm_a_stop_that_many_wait_for(world, count):
    run = world.start_run()
    stopped = world.task_in("Working", runId=run.id)
    world.change("planner", stopped, "Canceled")
    waiting, receipt = send_all(world, [{"runId": run.id}] * count), world.receipt_of(stopped)
    yield
    world.report("worker-1", receipt)
    yield
    assert waiting[-1].blocked_by
    assert not world.get(waiting[-1]).blocked_by


def depend_on_what_others_have_claimed(world, count):
    claimed = change_all(world, "worker-1", send_all(world, [{}] * count), "Working")
    yield
    sent = send_all(world, [{"dependsOn": [task.id]} for task in claimed], "worker-2")
    yield
    assert sent[-1].blocked_by


def claim_replacements(world, count):
    queue = f"queue-{count}"
    first = send_all(world, [{"queue": queue, "maxAttempts": 2}] * count)
    change_all(world, "worker-1", change_all(world, "worker-1", first, "Working"), "Failed")
    world.advance(3600)
    world.run_timers()
    yield
    claimed = world.claim("worker-2", queues=[queue], limit=count)
    yield
    assert [task.attempt for task in claimed] == [2] * count


def fail_a_batch_that_is_retried(world, count):
    first = send_all(world, [{"maxAttempts": 2}] * count)
    change_all(world, "worker-1", first, "Working")
    yield
    failed = change_all(world, "worker-1", first, "Failed")
    yield
    assert all(task.replaced_by for task in failed)


def retry_a_batch_that_has_dependents(world, count):
    first = in_work(world, count, maxAttempts=2)
    own = send_all(world, [{"dependsOn": [task.id]} for task in first], "worker-1")
    one_after_each(world, first)
    yield
    change_all(world, "worker-1", first, "Failed")
    yield
    closed = {task_id for (task_id,) in world.sql("SELECT task_id FROM dependencies WHERE NOT readable")}
    assert closed >= {task.id for task in own}
    assert world.sql("SELECT count(*) FROM dependencies")[0][0] == 2 * len(closed)


def complete_a_batch_of_large_tasks(world, count):
    held = in_work(world, count, body="x" * 17_000)
    waiting = one_after_each(world, held, body="x" * 17_000)
    yield
    change_all(world, "worker-1", held, "Completed")
    yield
    assert not world.get(waiting[-1]).blocked_by


def depend_on_large_tasks(world, count):
    large = send_all(world, [{"body": "x" * 17_000}] * count)
    yield
    sent = world.send(dependsOn=[task.id for task in large])
    yield
    assert len(sent.blocked_by) == count


def complete_a_batch_that_is_pushed(world, count):
    held, target = (
        in_work(world, count),
        NewTarget(url="https://receiver.example", host="receiver.example", serverUrl=""),
    )
    together(world, [(conversations.put_target, "planner", task.id, target) for task in held])
    [(before,)] = world.sql("SELECT count(*) FROM outbox")
    yield
    change_all(world, "worker-1", held, "Completed")
    yield
    assert world.sql("SELECT count(*) FROM outbox") == [(before + count,)]


def complete_a_batch_that_cites_files(world, count):
    held, items = in_work(world, count), []
    for task in held:
        data = task.id.encode()
        upload = Upload(hashlib.sha256(data).hexdigest(), len(data), "text/plain", [data].__iter__)
        artifact = {"name": "log", "file": f"file:{world.run(files.upload_file, 'worker-1', upload).id}"}
        request = TaskChange.parse({"state": "Completed", "artifacts": [artifact]})
        items.append(world.call(tasks.change_task, "worker-1", task.id, request))
    yield
    succeed(world, batches.change_tasks, "worker-1", items)
    yield
    assert world.run(files.read_chunk, "planner", upload.sha256, 0) == data
    assert world.sql("SELECT id FROM files WHERE uncited_since IS NOT NULL") == []


def change_a_batch_of_hidden_and_unknown_tasks(world, count):
    ids = [task.id for task in send_all(world, [{"to": "worker-1"}] * count)]
    request = TaskChange.parse({"state": "Working"})
    items = [world.call(tasks.change_task, "worker-2", each, request) for id in ids for each in (id, id[1:])]
    yield
    results = world.run(batches.change_tasks, "worker-2", items).results
    yield
    assert {each.status for each in results} == {404}


def go_on_after_an_item_that_is_undone(world, count):
    held = in_work(world, count)

    def write_and_refuse(tx, caller, task_id):
        task = task_store.get(tx, task_id)
        task_store.swap(tx, task, task.updated())
        raise invalid("state", "is wrong")

    request = TaskChange.parse({"state": "Completed", "output": "done"})
    undone = world.call(writes(Action.CHANGE_TASK)(write_and_refuse), "worker-1", held[0].id)
    items = [undone, *(world.call(tasks.change_task, "worker-1", task.id, request) for task in held)]
    yield
    results = world.run(batches.change_tasks, "worker-1", items).results
    yield
    assert [each.status for each in results] == [422] + [200] * count


def disable_an_agent(world, count):
    world.register(name := f"leaver-{count}")
    held = change_all(world, name, send_all(world, [{}] * count), "Working")
    one_after_each(world, held)
    yield
    world.run(agents.disable, "admin", name)
    yield
    assert world.receipt_of(held[-1]).open


def end_a_turn_that_was_shown_many_messages(world, count):
    run = world.start_run()
    message = NewMessage.parse({"to": "planner", "body": "news", "runId": run.id})
    together(world, [(messages.send_message, "worker-1", message)] * count)
    turn, _ = world.open_turn(run)
    yield
    world.run(turns.change_turn, "planner", run.id, turn.id, TurnChange(state="ended"))
    yield
    assert world.sql("SELECT id FROM messages WHERE unread_by IS NOT NULL") == []


def import_tasks(world, count):
    one_after_each(world, send_all(world, [{}] * count))
    text = b"".join(list(transfer.export_lines(world.database))[-2 * count :])
    for line in text.splitlines():
        old = json.loads(line)["id"].encode()
        text = text.replace(old, b"copy" + old[4:])
    yield
    report = transfer.import_lines(world.database, enumerate(text.splitlines()), lambda count: None)
    yield
    assert report.added == 2 * count


def claim_large_tasks(world, count):
    send_all(world, [{"body": "x" * 20_000}] * count)
    yield
    held = world.claim("worker-1", limit=count)
    yield
    assert len(held) == count


def send_a_batch_again(world, count):
    items = [world.call(tasks.send_task, "planner", NewTask(to="*", subject="work")) for _ in range(count)]
    for number, item in enumerate(items):
        item.idempotency = Idempotency(f"{count}-{number}", "the same")
    first = succeed(world, batches.send_tasks, "planner", items)
    yield
    again = succeed(world, batches.send_tasks, "planner", items)
    yield
    assert again == first


def send_with_each_tasks_own_token(world, count):
    send_all(world, [{}] * count)
    held, calls = world.claim("worker-1", limit=count), []
    for task in held:
        token = world.run(claims.issue_task_token, "worker-1", task.id, TokenRequest(fence=task.fence)).token
        with world.database.read() as tx:
            caller = directory.find_caller(tx, token_hash(token.encode()))
        calls.append((tasks.send_task, caller, NewTask(to="*", subject="more", priority="low")))
    world.register(f"new-{count}")
    yield
    together(world, calls)
    yield


@pytest.mark.parametrize(
    "case",
    [
        claim_large_tasks,
        send_a_batch_again,
        send_with_each_tasks_own_token,
        complete_a_task_with_dependents,
        send_a_batch_with_dependencies,
        send_a_batch_in_a_run,
        send_a_batch_behind_an_open_stop,
        complete_a_batch_in_a_run,
        cancel_a_batch_in_a_run,
        depend_on_what_others_have_claimed,
        claim_replacements,
        fail_a_batch_that_is_retried,
        retry_a_batch_that_has_dependents,
        complete_a_batch_of_large_tasks,
        depend_on_large_tasks,
        complete_a_batch_that_is_pushed,
        complete_a_batch_that_cites_files,
        change_a_batch_of_hidden_and_unknown_tasks,
        go_on_after_an_item_that_is_undone,
        disable_an_agent,
        end_a_turn_that_was_shown_many_messages,
        import_tasks,
        stop_a_run,
        archive_a_run,
        confirm_a_stop_that_many_wait_for,
    ],
)
def test_round_trips_do_not_grow_with_the_number_of_tasks(world, monkeypatch, case):
    check_flat(world, monkeypatch, case)


@pytest.mark.rule
@pytest.mark.parametrize("service", [certificates.archive_run, runs.stop_run], ids=["archive", "stop"])
def test_ending_many_dependencies_judges_their_dependent_at_most_once(world, monkeypatch, service):
    run = world.start_run()
    awaited = change_all(world, "worker-1", send_all(world, [{"runId": run.id}] * 50), "Working")
    send_all(world, [{"runId": run.id, "dependsOn": [task.id for task in awaited]}] * 2)
    judged, follow = [], blocks._follow
    monkeypatch.setattr(
        blocks, "_follow", lambda tx, task, lasts: (judged.append(task.id), follow(tx, task, lasts))
    )

    world.run(service, "admin", run.id)

    assert world.get(awaited[-1]).state == "Canceled"
    assert len(judged) <= 2


@pytest.mark.rule
def test_a_batch_of_completions_changes_their_dependent_once(world):
    awaited = in_work(world, 20)
    waiting = world.send(dependsOn=[task.id for task in awaited])

    change_all(world, "worker-1", awaited[:-1], "Completed")

    after = world.get(waiting)
    assert (after.version, [block.id for block in after.blocked_by]) == (2, [awaited[-1].id])


@pytest.mark.rule
def test_a_run_is_encoded_once_for_a_whole_batch_of_its_tasks(world, monkeypatch):
    run, encoded = world.start_run(), []
    monkeypatch.setattr(documents, "json_text", lambda value: encoded.append(value) or json_text(value))

    send_all(world, [{"runId": run.id}] * 20)

    assert [each.progress.task_count for each in encoded] == [20]


def completions(held):
    done = TaskChange.parse({"state": "Completed", "output": "done"})
    return [(tasks.change_task, "worker-1", task.id, done) for task in held]


def test_completions_that_share_a_commit_change_their_dependent_once(world):
    awaited = in_work(world, 20)
    waiting = world.send(dependsOn=[task.id for task in awaited])

    together(world, completions(awaited[:-3]))
    after = world.get(waiting)
    assert (after.version, [block.id for block in after.blocked_by]) == (2, [t.id for t in awaited[-3:]])

    claim = tasks.change_task, "worker-1", waiting.id, TaskChange.parse({"state": "Working"})
    assert together(world, [*completions(awaited[-3:]), claim])[-1].state == "Working"


def test_a_completion_that_is_undone_frees_nothing_when_the_others_of_its_commit_complete(world):
    awaited = in_work(world, 3)
    waiting = world.send(dependsOn=[task.id for task in awaited])
    first, *others = (world.call(*each) for each in completions(awaited))

    def refused(tx):
        first(tx)
        raise invalid("It went wrong afterwards.")

    outcomes = commit_together(world.database, [refused, *others])

    assert [error is None for _, error in outcomes] == [False, True, True]
    assert [block.id for block in world.get(waiting).blocked_by] == [awaited[0].id]


def test_stops_that_are_confirmed_in_one_commit_change_what_waits_for_them_once(world):
    run = world.start_run()
    stopped = change_all(world, "planner", in_work(world, 6, runId=run.id), "Canceled")
    waiting = world.send(runId=run.id)
    released = StopReport.parse({"state": "released", "fence": 1})
    reports = [(handoffs.report_stop, "worker-1", task.handoff_id, released) for task in stopped]

    together(world, reports[:-2])
    after = world.get(waiting)
    assert (after.version, [block.id for block in after.blocked_by]) == (
        2,
        [each[2] for each in reports[-2:]],
    )

    together(world, reports[-2:])
    assert not world.get(waiting).blocked_by


@pytest.mark.rule
def test_a_batch_leaves_the_items_past_its_limit_of_dependencies_for_the_next(world, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_DEPENDENCIES", 6)
    request = NewTask.parse(
        {"to": "*", "subject": "work", "dependsOn": [task.id for task in in_work(world, 3)]}
    )

    sent = world.run(batches.send_tasks, "planner", [world.call(tasks.send_task, "planner", request)] * 4)

    assert [each.status for each in sent.results] == [201, 201, 413, 413]
    assert world.sql("SELECT count(*) FROM tasks") == [(5,)]


@pytest.mark.rule
def test_a_batch_can_claim_what_an_earlier_item_freed(world):
    awaited = world.task_in("Working")
    moves = {awaited.id: "Completed", world.send(dependsOn=[awaited.id]).id: "Working"}
    items = [
        world.call(tasks.change_task, "worker-1", task_id, TaskChange.parse({"state": state}))
        for task_id, state in moves.items()
    ]

    assert [task.state for task in succeed(world, batches.change_tasks, "worker-1", items)] == [
        *moves.values()
    ]


@pytest.mark.only("sqlite")
def test_large_tasks_are_read_ahead_a_few_at_a_time(world, monkeypatch):
    monkeypatch.setattr(task_store, "GROUP_BYTES", 100_000)
    ids = [task.id for task in send_all(world, [{"body": "x" * 19_000}] * 20)]
    with world.database.write() as tx, world.statements() as statements:
        task_store.preload_light(tx, ids)
        assert [task.id for task in task_store.already_read(tx, ids)] == ids[:5]
        assert [task_store.get(tx, each).id for each in ids] == ids
        assert len(statements) == 6


def test_grants_that_were_read_ahead_agree_with_single_ones_and_follow_a_claim(world):
    first = world.task_in("Working")
    receipt = world.hand_off("planner", first, to="*")
    world.report("worker-1", receipt)
    result, unrelated = world.task_in("Completed"), world.task_in("Completed")
    world.change("worker-2", world.send(dependsOn=[result.id]), "Working")
    ids = [first.id, receipt.replacement_task_id, result.id, unrelated.id]

    def grants(tx):
        return [chains.grants_reading(tx, "worker-2", task) for task in task_store.get_many(tx, ids)]

    with world.database.write() as tx:
        chains.preload_grants(tx, "worker-2", ids)
        assert grants(tx) == [False, False, True, False]
        tasks.change_task(tx, world.callers["worker-2"], ids[1], TaskChange.parse({"state": "Working"}))
        assert grants(tx) == [True, False, True, False]
        chains.preload_grants(tx, "worker-2", ids)
        assert grants(tx) == [True, False, True, False]


def test_an_update_from_an_outdated_copy_is_not_merged_into_the_one_before(world):
    sent = world.send()

    def swap_twice(tx):
        task = task_store.get(tx, sent.id)
        for _ in range(2):
            task_store.swap(tx, task, task.updated())

    [(_, error)] = commit_together(world.database, [swap_twice])

    assert isinstance(error, SwapLost)
    assert world.get(sent).version == sent.version
