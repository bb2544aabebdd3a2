"""What a worker's command is told: as text for a model, and as JSON for a script."""

import asyncio
import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from taskward.client import AsyncClient
from taskward.client.errors import Forbidden, NotFound
from taskward.wire import DEFERRED, State, Task
from taskward.wire.shapes import Shape
from taskward.wire.text import json_lines
from taskward.wire.text.readable import readable_json

_EARLIER_ATTEMPTS = 5
_LONGEST_PART = 100_000
_READS_AT_ONCE = 8
_ALL_RESULTS = 200_000
_LONGEST_TITLE = 200

_PRINT_THE_RESULT = "Do the task, print its result on standard output, and exit with status 0."
_SAY_THE_RESULT = """You work unattended: nobody reads your messages until you have finished, and any \
process that you leave running is then stopped. Do the whole task, and end your turn. That completes it, \
whatever you write, unless you ran one of the commands below; no tool is needed to claim or finish it. Your \
last message becomes the task's result, and its readers see nothing else of this conversation. So say there \
what you did in the whole task, how you tested it, and anything that they must know."""
_OTHER_ENDINGS = """If you need an answer first, run the shell command `taskward ask "QUESTION"` (with \
`--human` if a person must answer) and {leave}: you will be started again with the answer.
If it cannot be done, run `taskward fail "REASON"` and {leave}."""
_PLAN_FIRST = """This task needs an approved plan first. Change nothing yet: run the shell command `taskward \
plan "YOUR PLAN"` and {leave}. You will be started again with the verdict."""
_GOAL = "Your task is one part of this goal. Others do the rest, so keep to your task."
_LANDED = """The team started from the commit {base}. `git log {base}..HEAD` lists all that has landed \
since, and `git diff {base} HEAD` shows it."""
_SETBACK = """Work on this task has been done, and is in your working folder, but it was not accepted. Keep \
what is good, and put this right:"""
_GO_ON = """This is the same task as before, and its id is now {id}. Only what is new follows. All else that \
you were told still holds, and the whole task is in the file $TASKWARD_TASK_FILE. If you were interrupted, a \
command may have stopped halfway, so look at the files before you go on."""
_TIDIED = """Colour codes and redrawn progress bars are left out above. The exact text is in the file \
$TASKWARD_TASK_FILE."""
_UNREADABLE = (
    "This task depends on that one, which was deleted or may no longer be read. Do not guess its result."
)


class QuestionAndAnswer(Shape, frozen=True):
    question: str | None
    answer: str | None
    data: Any


class Briefing(Shape, frozen=True):
    conversation: list[QuestionAndAnswer]
    earlier_attempts: list[Task]
    dependencies: list[Task]
    # Dependencies that were deleted, or that this agent may not read.
    unreadable_dependencies: list[str]
    # That of the task's run.
    goal: str | None = None
    # The commit that its run started from.
    base: str | None = None


@dataclass(frozen=True)
class Situation:
    """What the runner has to say, beside what the server knows."""

    instructions: str | None = None
    guidance: Mapping[str, str] = field(default_factory=dict)
    setback: str | None = None
    round: int = 0
    # A driver takes the model's last message for the result. Of a plain command, it is all that it prints.
    driven: bool = False
    # Where `taskward` is, for a login shell that sets a PATH of its own.
    program: str | None = None


_PLAIN = Situation()


async def gather(client: AsyncClient, task: Task) -> Briefing:
    earlier: list[Task] = []
    with suppress(NotFound):
        while len(earlier) < _EARLIER_ATTEMPTS and (before := (earlier or [task])[0].replaces_task_id):
            earlier.insert(0, await client.get_task(before))
    found: list[Task | None] = []
    for start in range(0, len(task.depends_on), _READS_AT_ONCE):
        some = task.depends_on[start : start + _READS_AT_ONCE]
        found += await asyncio.gather(*(_last_attempt(client, task_id) for task_id in some))
    dependencies = [each for each in found if each]
    unreadable = [task_id for task_id, each in zip(task.depends_on, found, strict=True) if each is None]
    conversation = [exchange for each in [*earlier, task] for exchange in await _conversation(client, each)]
    run = None
    with suppress(NotFound, Forbidden):
        run = await client.get_run(task.run_id) if task.run_id else None
    base = run.repository.base if run and run.repository else None
    return Briefing(conversation, earlier, dependencies, unreadable, run.goal if run else None, base)


async def _last_attempt(client: AsyncClient, task_id: str) -> Task | None:
    try:
        task = await client.get_task(task_id)
        while task.replaced_by:
            task = await client.get_task(task.replaced_by)
    except NotFound:
        return None
    return task


async def _conversation(client: AsyncClient, task: Task) -> list[QuestionAndAnswer]:
    exchanges, question = [], None
    with suppress(NotFound, Forbidden):
        async for entry in client.history(task.id):
            if entry.state is State.INPUT_REQUIRED:
                question = entry.message
            elif (entry.previous_state, entry.state) == (State.INPUT_REQUIRED, State.WORKING):
                exchanges.append(QuestionAndAnswer(question, entry.message, entry.data))
    return exchanges


def as_json(task: Task, briefing: Briefing, situation: Situation = _PLAIN) -> bytes:
    told = {name: getattr(situation, name) for name in ("instructions", "guidance", "setback", "round")}
    return json_lines.encode(msgspec.to_builtins(task) | msgspec.to_builtins(briefing) | told)


def as_text(task: Task, briefing: Briefing, situation: Situation = _PLAIN) -> str:
    """The whole prompt, for a reader who knows nothing yet."""
    parts = [f"# Task: {_text(task.subject or task.id)}", f"From {task.originator}. Its id is {task.id}."]
    parts += [_text(task.body or ""), *_facts(task, briefing, situation)]
    parts += _section("Your earlier output", _result(task) or None)
    parts += _exchanges(task, briefing)
    return _paragraphs([*parts, *_closing(task, briefing, situation)])


def as_news(task: Task, briefing: Briefing, situation: Situation, told: Collection[str]) -> str:
    """The prompt for a conversation that is resumed. `told` is the `digests` of its latest prompt."""
    parts = [f"# Go on with the task: {_text(task.subject or task.id)}", _GO_ON.format(id=task.id)]
    parts += [part for digest, part in _lasting(task, briefing, situation).items() if digest not in told]
    return _paragraphs([*parts, *_closing(task, briefing, situation)])


def digests(task: Task, briefing: Briefing, situation: Situation) -> list[str]:
    """Stands for all that a conversation knows once it has had either prompt."""
    return list(_lasting(task, briefing, situation))


def _lasting(task: Task, briefing: Briefing, situation: Situation) -> dict[str, str]:
    """The parts that a conversation needs only once, by their digests."""
    parts = _section("The task has changed, and now reads", task.body)
    lasting: dict[str, str] = {}
    for part in [*parts, *_facts(task, briefing, situation), *_exchanges(task, briefing)]:
        digest = hashlib.sha256(part.encode()).hexdigest()[:16]
        # A question may be asked twice, and get the same answer.
        while digest in lasting:
            digest += "+"
        lasting[digest] = part
    return lasting


def _facts(task: Task, briefing: Briefing, situation: Situation) -> list[str]:
    parts = _section("Why this task was reassigned", task.handoff_reason)
    parts += _section("Input", task.input)
    parts += _section("The team's goal", briefing.goal and f"{_GOAL}\n\n{briefing.goal}")
    parts += _section("The team's work so far", briefing.base and _LANDED.format(base=briefing.base))
    parts += _section("Your standing instructions", situation.instructions)
    for heading, text in situation.guidance.items():
        parts += _section(heading, text)
    parts += _results(briefing.dependencies)
    for task_id in briefing.unreadable_dependencies:
        parts += _section(f"Missing: the result of task {task_id}", _UNREADABLE)
    for old in briefing.earlier_attempts:
        parts += _section(
            f"Attempt {old.attempt}, by {old.assignee or 'nobody'}", _attempt(old, task, briefing)
        )
    return parts


def _results(dependencies: list[Task]) -> list[str]:
    """They share one budget. Short ones stay whole, and leave their room to the long ones."""
    results = [
        "It was removed from scope." if done.removed_from_scope else _outcome(done) for done in dependencies
    ]
    left, room = _ALL_RESULTS, _LONGEST_PART
    for fitted, size in enumerate(sorted(map(len, results))):
        if size > (share := left // (len(results) - fitted)):
            room = min(room, share)
            break
        left -= size
    parts = []
    for done, result in zip(dependencies, results, strict=True):
        title = f"Result of a task that this one depends on: {(done.subject or done.id)[:_LONGEST_TITLE]}"
        parts += _section(title, result, room)
    return parts


def _exchanges(task: Task, briefing: Briefing) -> list[str]:
    parts = _section(f"Your plan, which was {'approved' if task.approved else 'not approved'}", task.plan)
    for exchange in briefing.conversation:
        answer = "\n\n".join(_text(part) for part in (exchange.answer, exchange.data) if part is not None)
        parts.append(
            _paragraphs(_section("Question", exchange.question) + _section("Answer", answer or None))
        )
    return parts


def _closing(task: Task, briefing: Briefing, situation: Situation) -> list[str]:
    parts = _section("What to do now", situation.setback and f"{_SETBACK}\n\n{situation.setback}")
    exact = msgspec.to_builtins([task, briefing])
    parts += _section("Exact text", _TIDIED if readable_json(exact) != exact else None)
    if task.requires_plan and not task.approved:
        finish = _PLAN_FIRST
    else:
        finish = f"{_SAY_THE_RESULT if situation.driven else _PRINT_THE_RESULT}\n{_OTHER_ENDINGS}"
    finish = finish.format(leave="end your turn" if situation.driven else "exit")
    if situation.program:
        finish += f"\nIf your shell does not find `taskward`, it is {situation.program}"
    return [*parts, *_section("How to finish", finish)]


def _outcome(done: Task) -> str:
    if done.landing:
        commit = done.landing.commit
        fate = (
            f"It landed as the commit {commit}, which your checkout includes. `git show {commit}` shows it."
        )
    else:
        fate = "It changed no file." if done.unchanged else ""
    return _paragraphs([fate, _result(done)])


def _attempt(old: Task, current: Task, briefing: Briefing) -> str:
    code = f" ({old.reason})" if old.reason else ""
    parts = [f"It ended as {old.state}{code}, and may have left work half done."]
    if old.handoff_reason not in (None, current.handoff_reason):
        parts.append(f"Why it had been given this work: {old.handoff_reason}")
    # A provider's refusal is over by now, and a model that read it might give up.
    if old.reason == DEFERRED:
        parts.append(f"It was put off, and that wait is over. The cause was: {old.message}")
    elif old.message and old.message not in (exchange.answer for exchange in briefing.conversation):
        parts.append(f"Its last note: {old.message}")
    return _paragraphs([*parts, _result(old)])


def _paragraphs(parts: Iterable[str | None]) -> str:
    """No white space is stripped, since a patch may end with a CRLF or with a blank line of context."""
    return "\n".join(part if part.endswith("\n") else f"{part}\n" for part in parts if part)


def _result(task: Task) -> str:
    # The patch of a landing may be huge, and the reader has the commit itself.
    artifacts = [each for each in task.artifacts if not (task.landing and each.name == "patch")]
    # Files come first, so that truncation never removes the command that fetches them.
    parts = [
        f"Artifact {each.name} is a file. Fetch it with `taskward file get {each.file} PATH`."
        for each in artifacts
        if each.file
    ]
    parts += [] if task.output is None else [_text(task.output)]
    for artifact in artifacts:
        if not artifact.file:
            content = next((c for c in (artifact.text, artifact.data) if c is not None), "")
            parts.append(f"Artifact {artifact.name}:\n{_text(content)}")
    return _paragraphs(parts)


def _section(title: str, content: object, room: int = _LONGEST_PART) -> list[str]:
    if content is None:
        return []
    text = _text(content)
    if len(text) > room:
        text = f"{text[:room]}\n[... cut: the whole is in the file $TASKWARD_TASK_FILE ...]"
    return [_paragraphs([f"## {_text(title)}", text])]


def _text(content: object) -> str:
    plain = readable_json(content)
    text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False, indent=2)
    return text.replace("\x1b", "\\x1b")
