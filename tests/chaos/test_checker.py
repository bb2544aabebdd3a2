"""Each rule of the checker, against a small sound history that is then broken in one place."""

import hashlib
from collections import Counter
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from chaos.checker import RULES, check, lacking
from chaos.history import (
    Answer,
    Attention,
    Block,
    Certificate,
    Charge,
    Content,
    Event,
    Evidence,
    History,
    Hold,
    Line,
    Loss,
    Notification,
    Reading,
    Receipt,
    Run,
    Start,
    State,
    Task,
    Timetable,
    Usage,
    Win,
)

DIGEST = hashlib.sha256(b'{"artifacts":[],"output":"result"}').hexdigest()
NOTE = {"name": "note"}


def large(**fields):
    content = {"body": "body", "input": ["input"], "output": "output", "artifacts": [NOTE | {"text": "text"}]}
    return Task("big", "Completed", 3, "big", 1, "d", assignee="client-2", **content | fields)


def sound():
    """A delivered run with one handoff, a plain task, a large one that waited, and two contested locks."""
    old = Task("old", "Canceled", 3, "old", 1, "a", assignee="worker-1", run_id="run", replaced_by="new")
    new = Task("new", "Completed", 3, "old", 2, "a", assignee="worker-2", run_id="run", output="result")
    new.check = {"exitCode": 0}
    old.usage = Usage(0.000000005)
    plain = Task(
        "plain", "Completed", 3, "plain", 1, "b", assignee="client-1", output="done", artifacts=[NOTE]
    )
    feed = [
        Event(1, "LOCK_ACQUIRED", lock_name="branch"),
        Event(2, "LOCK_RELEASED", "client-1", lock_name="branch"),
        Event(3, "LOCK_ACQUIRED", lock_name="branch"),
        Event(4, "LOCK_ACQUIRED", lock_name="deploy"),
        Event(5, "LOCK_RELEASED", "worker-1", lock_name="deploy"),
        Event(6, "LOCK_ACQUIRED", lock_name="deploy"),
        Event(7, "LOCK_RELEASED", "system:sweeper", lock_name="deploy"),
    ]
    for task in (old, new, (big := large()), plain):
        for version, state in enumerate(["Submitted", "Working", task.state], 1):
            kind = "TASK_CREATED" if version == 1 else "TASK_STATE_CHANGED"
            feed.append(Event(len(feed) + 1, kind, "", task.id, version, state, task.assignee))
    receipt = Receipt("receipt", "old", "released", False, "run", "new", "noon")
    run = Run("run", "goal", "closed", "delivered", old.usage)
    certificate = Certificate("certificate", "run", "delivered", [Evidence("new", "worker-2", DIGEST)])
    lines = [Line(1, "old", "worker-1"), Line(2, "new", "worker-2"), Line(2, "new", "worker-2", "result")]
    return History(
        tasks=[replace(plain, state="Working", version=2, output=None), replace(plain)],
        receipts=[replace(receipt)],
        runs=[replace(run)],
        certificates=[replace(certificate)],
        answers=[Answer("key", ["plain"]), Answer("key", ["plain"])],
        wins=[Win("plain", "client-1", 1, "key"), Win("plain", "client-1", 1, "key")],
        contents=[Content("big", 3, big.content, big.content, replayed=True)],
        dependencies={"big": ["old"]},
        charges=[Charge("old", "run", 5)],
        charges_sent=[Charge("old", "run", 5), Charge("old", "run", 2)],
        starts=[Start("new", spent=5, budget=6)],
        holds=[Hold("branch", 1, 0, 60, heard_at=1, let_go_at=2), Hold("branch", 3, 3, 63, heard_at=4)],
        losses=[Loss("/v1/locks/kept", lease_seconds=60, held_for=61)],
        readings={"reader": Reading("observer", list(feed))},
        said_delivered=["run"],
        notifications=[
            Notification("Taskward: a run was delivered", "Run run “goal” was delivered.\nhttp://h/runs/run")
        ],
        chain_files={"old": lines},
        lock_files={"deploy": [Line(4), Line(4), Line(6)]},
        final=State(
            [old, new, plain, big],
            [receipt],
            [run],
            [],
            [],
            [certificate],
            {"run": old.usage},
            {"observer": feed},
        ),
    )


def change(thing, **fields):
    for name, value in fields.items():
        setattr(thing, name, value)


def feed(history):
    return history.final.feeds["observer"]


def drop_event(history, index):
    del feed(history)[index], history.readings["reader"].events[index]


def add_task(history, **fields):
    history.final.tasks.append(replace(Task("more", "Submitted", 1, "more", 1, "c"), **fields))
    event = Event(99, "TASK_CREATED", "", "more", 1, "Submitted")
    feed(history).append(event)
    history.readings["reader"].events.append(event)


def store_large(history, **fields):
    history.final.tasks[3] = large(**fields)


def add_waiting(history, depends_on, blocked_by):
    add_task(history, blocked_by=[Block("task", each) for each in blocked_by])
    history.dependencies["more"] = depends_on


def claim_the_replacement_early(history):
    feed(history).remove(next(each for each in feed(history) if (each.task_id, each.version) == ("old", 2)))
    history.dependencies["old"] = ["plain"]


def write_late(history):
    history.chain_files["old"].append(Line(1, "old", "worker-1"))


def add_slots(history, *fired, passed, late=0):
    """A schedule with a slot each second, and the seconds at which it fired."""

    def at(seconds):
        return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    history.timetables.append(Timetable("often", 1, at(0), at(passed)))
    for number, time in enumerate(fired):
        slot = {"schedule": "often", "scheduled_at": at(time), "sent_at": at(time + late)}
        history.final.tasks.append(Task(f"slot-{number}", "Completed", 0, f"slot-{number}", **slot))


def add_neighbour(history, **fields):
    history.neighbours["other"] = History(**fields)


def notify_of_a_neighbours_task(history):
    add_neighbour(history, final=State([Task("theirs", "Failed", 0, "theirs")]))
    history.notifications.append(Notification("Taskward: 1 thing needs you", "Help.\nhttp://h/tasks/theirs"))


BREAKS = {
    "apart": {
        "a task is in two stores": lambda h: add_neighbour(h, final=State([h.final.tasks[2]])),
        "a reply showed another's task": lambda h: add_neighbour(h, tasks=[h.final.tasks[2]]),
        "a request made a task in both": lambda h: add_neighbour(
            h, tasks=[Task("x", "Failed", 1, "x", 1, "b")]
        ),
        "a reader got another's event": lambda h: add_neighbour(
            h, readings={"r": Reading("r", feed(h)[-1:])}
        ),
        "a run is in two stores": lambda h: add_neighbour(h, final=State(runs=h.final.runs)),
        "a receiver was told of another's task": notify_of_a_neighbours_task,
    },
    "stored": {
        "a task is gone": lambda h: h.final.tasks.pop(2),
        "a version is gone": lambda h: change(h.tasks[1], version=4),
        "an ending changed": lambda h: change(h.tasks[1], state="Canceled"),
        "a version was written over": lambda h: change(h.tasks[0], state="InputRequired"),
        "an output changed": lambda h: change(h.final.tasks[2], output="other"),
        "an input changed": lambda h: change(h.final.tasks[2], input=1),
        "an artifact is gone": lambda h: change(h.final.tasks[2], artifacts=[]),
        "a receipt is gone": lambda h: h.final.receipts.clear(),
        "a receipt opened again": lambda h: change(h.final.receipts[0], open=True),
        "a release is gone": lambda h: change(h.final.receipts[0], released_at=None),
        "a run is gone": lambda h: h.final.runs.clear(),
        "a certificate changed": lambda h: change(h.certificates[0], outcome="failed"),
        "a grant is gone": lambda h: drop_event(h, 2),
    },
    "once": {
        "a task was made twice": lambda h: add_task(h, subject="b"),
        "a run was made twice": lambda h: h.final.runs.append(Run("twin", "goal", "closed")),
        "an artifact was appended twice": lambda h: change(h.final.tasks[2], artifacts=[NOTE, NOTE]),
        "a retry was refused for its own success": lambda h: h.refused_outputs.append("done"),
        "a key claimed twice": lambda h: h.answers.append(Answer("key", ["other"])),
    },
    "whole": {
        "a replay has other content": lambda h: change(h.contents[0], shown=large(body="other").content),
        "a body changed": lambda h: store_large(h, body="other"),
        "a body is gone": lambda h: store_large(h, body=None),
        "an input changed": lambda h: store_large(h, input=["other"]),
        "an output is gone": lambda h: store_large(h, output=None),
        "an artifact is gone": lambda h: store_large(h, artifacts=[]),
        "an artifact's text changed": lambda h: store_large(h, artifacts=[NOTE | {"text": "other"}]),
    },
    "dependencies": {
        "a claim came before a completion": lambda h: h.dependencies["big"].append("plain"),
        "a cancel was taken for a completion": lambda h: change(h.final.tasks[1], chain_id="new"),
        "a replacement did not wait": claim_the_replacement_early,
        "a task stays blocked": lambda h: add_waiting(h, ["plain", "open"], ["plain", "open"]),
        "a block is gone too soon": lambda h: add_waiting(h, ["plain", "open"], []),
    },
    "no-stall": {"a frozen server held the other up": lambda h: h.stalls.append(30)},
    "one-owner": {
        "two agents won": lambda h: h.wins.append(Win("plain", "client-2", 2, "other")),
        "two claims of one agent won": lambda h: h.wins.append(Win("plain", "client-1", 1, "other")),
        "a reply named another": lambda h: change(h.tasks[0], assignee="client-2"),
        "an event named another": lambda h: feed(h).append(replace(feed(h).pop(), assignee="client-2")),
        "another's command ran": lambda h: change(h.chain_files["old"][0], agent="worker-2"),
    },
    "one-execution": {
        "the old command wrote on": write_late,
        "a replacement passed an open receipt": lambda h: change(h.final.receipts[0], open=True),
        "a chain forked": lambda h: add_task(h, chain_id="old", attempt=2),
    },
    "one-holder": {
        "a grant came during one that was kept": lambda h: change(h.holds[0], let_go_at=None),
        "a grant came before the release": lambda h: change(h.holds[0], let_go_at=5),
        "a command wrote after its release": lambda h: h.lock_files["deploy"].append(Line(4)),
        "the feed has two grants in a row": lambda h: drop_event(h, 1),
    },
    "whole-lease": {"a lease ended early": lambda h: change(h.losses[0], held_for=2)},
    "stopped-in-time": {
        "a command outlived its lease": lambda h: h.lock_files["deploy"].extend([Line(8), Line(6)]),
    },
    "events": {
        "one was missed": lambda h: h.readings["reader"].events.pop(3),
        "the last never came": lambda h: h.readings["reader"].events.pop(),
        "one came twice": lambda h: h.readings["reader"].events.append(feed(h)[-1]),
        "they came out of order": lambda h: h.readings["reader"].events.reverse(),
        "a cursor was refused": lambda h: change(h.readings["reader"], refusal="cursor_expired"),
        "a change has none": lambda h: drop_event(h, -1),
    },
    "evidence": {
        "there is no certificate": lambda h: h.final.certificates.clear(),
        "a runner said so of another run": lambda h: h.said_delivered.append("other"),
        "a chain is left out": lambda h: add_task(h, run_id="run", state="Failed"),
        "a task did not complete": lambda h: change(h.final.tasks[1], state="Canceled"),
        "a check failed": lambda h: change(h.final.tasks[1], check={"exitCode": 1}),
        "a hash is wrong": lambda h: change(h.final.certificates[0].evidence[0], output_sha256="0"),
        "no command wrote the output": lambda h: h.chain_files["old"].pop(),
        "a receipt is open": lambda h: change(h.final.receipts[0], open=True),
    },
    "cost-once": {
        "a task's call is lost": lambda h: change(h.final.tasks[0], usage=None),
        "a task's call is doubled": lambda h: change(h.final.tasks[0], usage=Usage(0.00000001)),
        "a turn's call is lost": lambda h: h.charges.append(Charge("turn", "run", 1)),
        "the calls add up to less than the run": lambda h: h.final.usage_by_run.clear(),
        "a command's cost is lost": lambda h: change(h.final.tasks[1], input={"spends": 0.07}),
    },
    "within-budget": {"a claim came at the budget": lambda h: change(h.starts[0], spent=6)},
    "each-slot-once": {
        "a slot fired twice": lambda h: add_slots(h, 0, 1, 1, passed=2),
        "a slot fired at no set time": lambda h: add_slots(h, 0, 0.5, 1, passed=2),
        "a slot was not caught up": lambda h: add_slots(h, 0, 2, passed=3, late=98),
        "the last slot is lost": lambda h: add_slots(h, 0, 1, passed=3),
    },
    "notified": {
        "a closed run was not sent": lambda h: h.notifications.clear(),
        "a run was sent only as one that needs a person": lambda h: change(
            h.notifications[0],
            title="Taskward: 1 thing needs you",
            message="Run run waits.\nhttp://h/runs/run",
        ),
        "an item was not sent": lambda h: h.still_needed.append(Attention("question", "plain")),
    },
    "nothing-hangs": {
        "a task works for ever": lambda h: add_task(h, state="Working"),
        "a task waits behind a hidden receipt": lambda h: add_task(
            h, blocked_by=[Block("handoff", "hidden")]
        ),
        "a run stays open": lambda h: h.final.runs.append(Run("open", "other", "active")),
        "a receipt never times out": lambda h: change(h.final.receipts[0], open=True, state="yielding"),
        "a lock never expires": lambda h: h.final.locks.append("deploy"),
        "a client is never answered": lambda h: h.unanswered.append("a sender"),
    },
    "no-surprises": {"a 500": lambda h: h.surprises.append("GET /v1/tasks answered 500")},
}


def test_the_times_of_two_grants_are_not_compared_across_a_step_of_the_clock():
    history = sound()
    change(history.holds[0], let_go_at=None)
    change(history.holds[1], steps_after=1)

    assert check(history, strict=True).broken == {}


def test_each_workspace_is_judged_by_its_own_store():
    add_neighbour(history := sound(), tasks=[Task("theirs", "Submitted", 1, "theirs")])

    assert check(history, strict=True).broken == {
        "stored": ["in the workspace other, task theirs was acknowledged, and is gone"]
    }


def test_a_sound_history_breaks_no_rule():
    assert check(sound(), strict=True).broken == {}


@pytest.mark.parametrize(("rule", "case"), [(rule, case) for rule in RULES for case in BREAKS[rule]])
def test_each_break_is_caught_by_its_rule(rule, case):
    BREAKS[rule][case](history := sound())

    verdict = check(history, strict=False)

    assert rule in verdict.broken
    assert verdict.passed == RULES[rule].strict_only


@pytest.mark.parametrize(
    ("terms", "allowed"),
    [
        ({}, True),
        ({"run_id": "run"}, False),
        ({"max_attempts": 1}, False),
        ({"reason": "reassign"}, False),
    ],
)
def test_only_a_lapsed_attempt_with_retries_outside_a_run_may_overlap(terms, allowed):
    write_late(history := sound())
    change(history.final.tasks[0], **{"run_id": None, "max_attempts": 2, "reason": "lease_lapsed"} | terms)

    assert ("one-execution" not in check(history, strict=True).broken) == allowed


def test_a_slot_may_be_missing_if_a_hundred_later_ones_were_due():
    add_slots(history := sound(), 0, 5, 6, passed=7, late=99)

    assert check(history, strict=True).broken == {}


def test_a_lock_may_be_granted_again_once_it_has_expired():
    history = sound()
    change(history.holds[0], let_go_at=None, expires_at=3)

    assert check(history, strict=True).broken == {}


def test_work_that_a_person_is_shown_does_not_hang():
    add_task(history := sound(), blocked_by=[Block("handoff", "doubted")])
    history.final.runs.append(Run("open", "other", "active"))
    history.final.attention.append(Attention("receipt", "earlier", "open", "doubted"))

    assert check(history, strict=True).broken == {}


def test_what_a_long_notification_only_counts_was_sent():
    history = sound()
    history.still_needed += [Attention("question", "plain"), Attention("question", "big")]
    burst = "A question.\nhttp://h/tasks/big\n\nAnd 1 more.\nhttp://h/"
    history.notifications.append(Notification("Taskward: 2 things need you", burst))
    assert check(history, strict=True).broken == {}

    history.still_needed.append(Attention("question", "new"))
    assert set(check(history, strict=True).broken) == {"notified"}


def test_a_task_may_wait_for_a_dependency_that_is_not_done():
    add_waiting(history := sound(), ["plain", "open"], ["open"])

    assert "dependencies" not in check(history, strict=True).broken


def test_a_large_task_is_kept_as_digests_that_can_be_read_back():
    text = "x" * 10**5
    task = large(body=text, input=[text], output=text, artifacts=[NOTE | {"text": text}])

    assert len(kept := msgspec.json.encode(task)) < 500
    assert msgspec.json.decode(kept, type=Task) == task


def test_a_trial_under_way_lacks_only_what_it_can_tell_and_its_database_can_do():
    frozen = "servers frozen in a large result of PostgreSQL"
    history = History(counts=Counter(lacking(History(), "sqlite")))

    assert not {"leases lapsed", "deliveries refused"} & set(history.counts)
    assert lacking(history, "sqlite") == []
    assert frozen in lacking(history, "postgresql")
    assert "no-stall" in check(history, strict=True).untested
    assert "no-stall" not in check(history, strict=True, database="sqlite").untested


def test_a_history_that_tests_nothing_says_so_and_fails_a_strict_trial():
    quick, strict = check(History(), strict=False), check(History(), strict=True)

    assert quick.untested == {name: list(rule.needs) for name, rule in RULES.items() if rule.needs}
    assert (quick.passed, strict.passed) == (True, False)


def test_what_commands_and_runs_did_is_counted_from_the_history_itself():
    counts = check(sound(), strict=True).counts

    assert counts >= Counter(["commands replaced while writing", "locks passed between commands"])
    assert counts >= Counter(["locks lost by a command", "runs delivered"])
    assert counts["leases lapsed"] == 0
