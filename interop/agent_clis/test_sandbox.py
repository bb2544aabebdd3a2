"""The real agent CLIs, each in the sandbox. Only the model is scripted."""

import shlex
import signal
from contextlib import ExitStack

import pytest

from harness.agent_clis import CLIS, TASKWARD, Person, settled
from harness.models import Call, Shell, in_turn
from harness.programs import find_program
from harness.servers import ok
from harness.waiting import until

GIT = "git -c user.name=worker-1 -c user.email=worker-1@example.com"


@pytest.fixture
def person(tmp_path, server, model):
    find_program("bwrap")
    person = Person(tmp_path, model, TASKWARD_HOME=server.home.path)
    person.paste(f"git init -q && echo 'A paint shop' > README && git add README && {GIT} commit -qm Start")
    return person


@pytest.fixture
def start(person, team):
    with ExitStack() as stack:

        def start(runner, driver):
            if runner == "worker":
                person.environment["TASKWARD_TOKEN"] = team.worker.token
            command = "-- gemini --acp --skip-trust" if driver == "acp" else ""
            shell = f"exec {TASKWARD} {runner} --run {team.id} --sandbox --cli {driver} {command}"
            stack.callback(stack.enter_context(person.start(shell)).send_signal, signal.SIGINT)

        yield start


@pytest.mark.parametrize("driver", [*CLIS, "acp"])
def test_a_member_asks_and_then_commits_in_the_same_conversation(team, server, person, model, start, driver):
    token = server.home.admin_token
    asking = in_turn(Shell(f"cat {shlex.quote(str(token))}; taskward ask 'Which colour?'"), "I have asked.")
    doing = in_turn(Shell(f"echo Blue > colour.txt && git add . && {GIT} commit -qm Paint"), "It is blue.")
    model.script = lambda seen: (doing if "Make it blue" in seen.latest else asking)(seen)
    task = team.send(body="Paint the shed")
    start("worker", driver)

    assert settled(team, task)["message"] == "Which colour?"
    assert "admin.token: No such file" in model.conversations[-1].results[0]
    ok(team.coordinator.move(task, "Working", message="Make it blue"))

    done, last = settled(team, task), model.conversations[-1]
    assert (done["state"], done["output"]) == ("Completed", "It is blue.")
    assert ("Paint the shed" in last.prompt, "Paint the shed" in last.latest) == (True, False)
    assert person.paste("git show HEAD:colour.txt; git status --porcelain --ignored") == "Blue\n"
    assert driver == "acp" or until(lambda: team.admin.task(task)["usage"])["outputTokens"] > 0


@pytest.mark.parametrize("cli", CLIS)
def test_a_coordinator_reads_its_checkout_and_sends_work(team, person, model, start, cli):
    """Codex reads through its shell, in a sandbox of its own inside this one."""
    readme = {"file_path": str(person.project / "README")}
    read = {"claude": Call("Read", readme), "codex": Shell("cat README"), "gemini": Call("read_file", readme)}
    send = Call("taskward_send_task", {"to": team.worker.name, "body": "Write the notes"})
    model.script = in_turn(read[cli], send, "I sent one task.")
    start("coordinate", cli)

    def ended():
        return [turn for turn in team.admin.walk(f"{team.path}/turns") if turn["state"] != "open"]

    (turn,) = until(ended, "the turn to end", seconds=100)
    assert (turn["state"], turn["notes"]) == ("ended", "I sent one task.")
    assert "A paint shop" in model.conversations[-1].results[0]
    assert [task["body"] for task in team.admin.walk("/v1/tasks", runId=team.id)] == ["Write the notes"]


@pytest.mark.parametrize("cli", CLIS)
def test_a_coordinator_reads_the_file_of_all_tasks(team, server, model, start, cli):
    team.send(subject="Sand the door")
    file = str(server.home.path / "logs/runs" / team.id / "1/tasks.jsonl")
    named = {"file_path": file}
    read = {"claude": Call("Read", named), "codex": Shell(f"cat {file}"), "gemini": Call("read_file", named)}
    model.script = in_turn(read[cli], "I have read it.")
    start("coordinate", cli)

    until(lambda: any(turn["notes"] for turn in team.admin.walk(f"{team.path}/turns")), seconds=100)

    assert "Sand the door" in model.conversations[-1].results[0]
