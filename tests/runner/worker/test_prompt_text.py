"""What a member is told, at first and when its conversation is resumed."""

import json

import pytest
from msgspec.structs import fields, replace

from taskward.runner.worker import prompts
from taskward.runner.worker.prompts import Briefing, QuestionAndAnswer, Situation
from taskward.wire import Artifact, Landing, State, Task

BLANK = {each.name: None for each in fields(Task) if each.required}
TASK = Task(**BLANK | {"id": "t1", "body": "Paint the shed", "artifacts": [], "attempt": 1})
BRIEFING = Briefing([], [], [], [], "A fine garden")
SITUATION = Situation("Use few words.", {"Where you work": "In a clone."}, driven=True)
ASKED = QuestionAndAnswer("Now?", "Not yet", None)


def news(task=TASK, briefing=BRIEFING, situation=SITUATION, *, before=BRIEFING):
    return prompts.as_news(task, briefing, situation, prompts.digests(TASK, before, SITUATION))


@pytest.mark.parametrize("fact", ["Paint the shed", "A fine garden", "Use few words.", "In a clone."])
def test_a_whole_prompt_has_what_a_resumed_conversation_already_knows(fact):
    assert fact in prompts.as_text(TASK, BRIEFING, SITUATION)
    assert fact not in news()
    assert "taskward ask" in news()


def test_a_question_that_is_asked_again_gets_its_answer_again():
    once, twice = (replace(BRIEFING, conversation=[ASKED] * times) for times in (1, 2))

    assert news(briefing=once, before=once).count("Not yet") == 0
    assert news(briefing=twice, before=once).count("Not yet") == 1


def test_a_replacement_is_told_why_and_its_new_body_and_id():
    stopped = replace(TASK, state=State.CANCELED, reason="reassigned")
    task = replace(TASK, id="t2", body="Paint the fence", handoff_reason="The shed is gone")

    told = news(task, replace(BRIEFING, earlier_attempts=[stopped]))

    for fact in ("now t2", "now reads\n\nPaint the fence", "The shed is gone", "Canceled (reassigned)"):
        assert fact in told


def test_a_setback_reaches_every_prompt_and_a_script():
    situation = Situation(setback="The check failed.", round=2)

    assert "The check failed." in news(situation=situation)
    assert "The check failed." in prompts.as_text(TASK, BRIEFING, situation)
    file = json.loads(prompts.as_json(TASK, BRIEFING, situation))
    assert (file["setback"], file["round"], file["goal"]) == ("The check failed.", 2, "A fine garden")


def test_a_dependency_that_landed_is_named_by_its_commit_and_not_by_its_patch():
    patches = [
        Artifact("patch", "text/x-diff", text="+blue"),
        Artifact("patch", "text/x-diff", file="file:1"),
    ]
    landed = replace(TASK, landing=Landing("a" * 40, "b" * 40), output="Painted", artifacts=patches)
    others = [
        replace(TASK, unchanged=True),
        replace(TASK, artifacts=[Artifact("patch", "text/plain", text="+red")]),
    ]

    told = prompts.as_text(TASK, replace(BRIEFING, dependencies=[landed, *others]))

    assert all(fact in told for fact in (f"git show {'b' * 40}", "Painted", "It changed no file.", "+red"))
    assert not any(fact in told for fact in ("+blue", "file:1"))


def test_only_a_run_with_a_repository_tells_its_base():
    assert "`git log abc..HEAD`" in prompts.as_text(TASK, replace(BRIEFING, base="abc"))
    assert "git log" not in prompts.as_text(TASK, BRIEFING)


def test_the_results_of_500_dependencies_share_one_budget():
    done = [replace(TASK, id=f"d{number}", output="x" * 20_000) for number in range(499)]
    briefing = replace(BRIEFING, dependencies=[*done, replace(TASK, output="Short, and so whole")])

    told = prompts.as_text(TASK, briefing)

    assert len(told) < 300_000
    assert told.count("cut: the whole is in the file $TASKWARD_TASK_FILE") == 499
    assert "Short, and so whole" in told
    assert json.loads(prompts.as_json(TASK, briefing))["dependencies"][0]["output"] == done[0].output
