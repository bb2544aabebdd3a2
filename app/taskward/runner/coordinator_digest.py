"""Fits a run of any size into a coordinator's prompt, and says what was left out."""

from collections import Counter
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from taskward.wire import Observation, ObservedTask, State, Trigger
from taskward.wire.text import json_lines
from taskward.wire.text.readable import headline

_FULL_BYTES = 150_000
_LISTED_BYTES = 40_000
_RECEIPTS = 50
_SUBJECT = 60

_TO_ACT_ON = "waiting for you (a question, a plan, or an ending that was not replaced)"
_NEW = "with news"
_LIVE = "under way"
_SETTLED = "settled (completed, replaced or removed from scope)"
_BY_URGENCY = (_TO_ACT_ON, _NEW, _LIVE, _SETTLED)

_TASKS_LEFT_OUT = """The run has {total} tasks, and the observation below has room for {shown}. The others \
have been sent too, so send none of them again. They are:

{counts}

Read any task with `taskward_read_task`. The file {file} has every task of the run, one on each line: search \
it by id, subject or state. Deal with all that wait for you, also those that are only there. The most urgent \
and the newest of the others are:

{listed}"""
_RECEIPTS_LEFT_OUT = """The observation has only the last {shown} of {total} receipts. All are in the file \
$TASKWARD_OBSERVATION_FILE."""


def fitted(seen: Observation, triggers: Sequence[Trigger], tasks_file: str) -> tuple[Observation, str]:
    """The observation to show, and an account of the rest, which is empty if all is shown."""
    news = {trigger.task_id for trigger in triggers}
    newest_first = seen.tasks[::-1]
    ranked = sorted(newest_first, key=lambda task: _BY_URGENCY.index(_group(task, news)))
    shown = {task.id for task in ranked[: _fitting([json_lines.encode(t) for t in ranked], _FULL_BYTES)]}
    account = []
    if rest := ranked[len(shown) :]:
        counts = Counter((_group(task, news), task.state) for task in rest)
        lines = [f"- {task.id} {task.state}: {headline(task.subject or '', _SUBJECT)}" for task in rest]
        account.append(
            _TASKS_LEFT_OUT.format(
                total=len(ranked),
                shown=len(shown),
                counts="\n".join(f"- {count} {state}, {group}" for (group, state), count in counts.items()),
                file=tasks_file,
                listed="\n".join(lines[: _fitting([line.encode() for line in lines], _LISTED_BYTES)]),
            )
        )
    if len(seen.receipts) > _RECEIPTS:
        account.append(_RECEIPTS_LEFT_OUT.format(shown=_RECEIPTS, total=len(seen.receipts)))
    tasks = [task for task in seen.tasks if task.id in shown]
    return replace(seen, tasks=tasks, receipts=seen.receipts[-_RECEIPTS:]), "\n\n".join(account)


def task_lines(seen: Observation) -> bytes:
    """A model's tools read and search by the line, and the observation's file is a single one."""
    return b"".join(json_lines.encode(task) + b"\n" for task in seen.tasks)


def _group(task: ObservedTask, news: Collection[str | None]) -> str:
    settled = task.state is State.COMPLETED or task.replaced_by or task.removed_from_scope
    if (task.state is State.INPUT_REQUIRED and not task.needs_human) or not (task.state.live or settled):
        return _TO_ACT_ON
    if task.id in news:
        return _NEW
    return _LIVE if task.state.live else _SETTLED


def _fitting(texts: Sequence[bytes], room: int) -> int:
    """How many of the first texts fit."""
    for count, text in enumerate(texts):
        if (room := room - len(text) - 1) < 0:
            return count
    return len(texts)
