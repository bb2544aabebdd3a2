"""The promise about workspaces, as a function of a history."""

from collections.abc import Iterator
from itertools import combinations

from chaos.history import History


def apart(history: History) -> Iterator[str]:
    """Nothing of one workspace is in another's replies, store, feed or notifications."""
    things = {"the main workspace": _things(history)}
    things |= {f"the workspace {name}": _things(each) for name, each in history.neighbours.items()}
    for one, other in combinations(things, 2):
        yield from (f"{thing} is in {one} and in {other}" for thing in sorted(things[one] & things[other]))
    told = "\n".join(each.message for each in history.notifications)
    for name, each in history.neighbours.items():
        for task in each.final.tasks:
            if task.id in told:
                yield f"task {task.id} of the workspace {name} is in a notification of the main workspace"


def _things(history: History) -> set[str]:
    """No two workspaces of a trial use the same subject, or the same name for a lock."""
    final = history.final
    tasks = (*history.tasks, *final.tasks)
    feeds = (*final.feeds.values(), *(reading.events for reading in history.readings.values()))
    events = {event for feed in feeds for event in feed}
    named = {
        "task": {task.id for task in tasks} | {each.task_id for each in (*events, *final.attention)},
        "the subject": {task.subject for task in tasks},
        "run": {run.id for run in (*history.runs, *final.runs)},
        "receipt": {receipt.id for receipt in (*history.receipts, *final.receipts)},
        "lock": {event.lock_name for event in events},
    }
    return {f"{kind} {name}" for kind, names in named.items() for name in names if name}
