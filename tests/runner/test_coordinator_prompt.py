import json
import re

import pytest
from msgspec.structs import fields

from taskward.domain.identity.authority import TURN_ALLOWED
from taskward.mcp.tools import TOOLS
from taskward.runner import coordinator_digest, coordinator_prompt
from taskward.wire import Observation, ObservedTask, OpenedTurn, Repository, State, Trigger


def made(shape, **given):
    return shape(**{each.name: None for each in fields(shape) if each.required} | given)


def prompt(repository=None, *, wakes_for_all=True):
    seen = made(Observation, goal="Ship {it}", operator="admin", repository=repository, tasks=[], receipts=[])
    turn = made(OpenedTurn, observation=seen, token="tw_secret", triggers=[])
    guidance = {"The earlier run": "It {failed}."}
    return coordinator_prompt.as_text(
        turn, guidance, driven=True, in_checkout=True, wakes_for_all=wakes_for_all, tasks_file="tasks.jsonl"
    )


@pytest.mark.parametrize("repository", [None, Repository("work", "a" * 40, "make test", "a" * 40)])
def test_each_tool_that_it_names_is_open_to_a_turn_and_takes_those_arguments(repository):
    named = re.findall(r"`(taskward_\w+)(?:\((.*?)\))?`", prompt(repository))

    assert len(named) > 7
    for name, arguments in named:
        assert set(TOOLS[name].actions) <= TURN_ALLOWED.keys()
        assert set(re.findall(r"\w+", arguments)) <= TOOLS[name].schema["properties"].keys()


def test_it_speaks_of_landing_and_of_sleep_only_where_they_apply():
    plain, landing = prompt(), prompt(Repository("work", "a", "make ${X}", "a"), wakes_for_all=False)

    for words in ("the check `make ${X}` passes", "`unchanged`", "does not start a turn", "Read the code"):
        assert (words in plain, words in landing) == (False, True)
    assert "Ship {it}" in plain
    assert "## The earlier run\n\nIt {failed}." in plain
    assert "tw_secret" not in plain


def large_run(states, **given):
    tasks = [
        made(ObservedTask, id=f"t{number}", state=state, subject=f"Part {number}", output="x" * 200)
        for number, state in enumerate(states)
    ]
    seen = made(Observation, goal="Ship", tasks=tasks, **{"receipts": []} | given)
    turn = made(OpenedTurn, observation=seen, triggers=[Trigger("task_ended", 1, "t3")])
    text = coordinator_prompt.as_text(
        turn, {}, driven=True, in_checkout=False, wakes_for_all=True, tasks_file="/logs/tasks.jsonl"
    )
    return seen, text, json.loads(text.partition("## Observation\n")[2])


def test_a_large_run_shows_what_is_live_or_new_and_accounts_for_the_rest():
    states = [State.INPUT_REQUIRED, State.FAILED, State.WORKING, *[State.COMPLETED] * 2000]
    seen, text, shown = large_run(states, messages=["From the operator"], receipts=list(range(900)))

    ids = [task["id"] for task in shown["tasks"]]
    assert len(text) < 210_000
    assert (ids[:4], ids[-1], shown["messages"]) == (["t0", "t1", "t2", "t3"], "t2002", seen.messages)
    for words in (
        f"- {len(states) - len(ids)} Completed, settled",
        "/logs/tasks.jsonl",
        "50 of 900 receipts",
    ):
        assert words in text
    assert len(coordinator_digest.task_lines(seen).splitlines()) == len(states)


def test_failures_that_do_not_fit_are_counted_and_listed_before_all_else():
    _, text, shown = large_run([State.FAILED] * 600 + [State.SUBMITTED] * 5000)

    listed = re.findall(r"^- (t\d+) Failed", text, re.MULTILINE)
    assert len(text) < 210_000
    assert {*listed, *(task["id"] for task in shown["tasks"])} == {f"t{number}" for number in range(600)}
    assert f"- {len(listed)} Failed, waiting for you" in text


def test_a_small_run_is_shown_whole():
    _, text, shown = large_run([State.COMPLETED] * 100)

    assert len(shown["tasks"]) == 100
    assert "leaves out" not in text
