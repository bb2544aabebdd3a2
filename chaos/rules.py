"""The promises, as functions of a history. Each yields a sentence for every break that it finds."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import TypeVar

from chaos.history import LIVE, Event, History, Line, State, Task

T = TypeVar("T")

OBSERVER = "observer"
# The seconds by which the server's count of a lease may differ from a client's.
_CLOCK_ERROR = 0.1
_CHANGES = ("TASK_CREATED", "TASK_STATE_CHANGED", "TASK_UPDATED", "TASK_UNBLOCKED")


def stored(history: History) -> Iterator[str]:
    """No acknowledged write is lost."""
    final = history.final
    tasks = {task.id: task for task in final.tasks}
    versions = {(event.task_id, event.version): event for event in _log(history) if event.type in _CHANGES}
    for seen in history.tasks:
        if (task := tasks.get(seen.id)) is None:
            yield f"task {seen.id} was acknowledged, and is gone"
        elif not _follows(seen, task):
            yield f"a client saw {seen}, and it ended as {task}"
        elif (event := versions.get((seen.id, seen.version))) and event.state != seen.state:
            yield f"a client saw version {seen.version} of task {seen.id} as {seen.state}; stored is {event}"
    receipts = {receipt.id: receipt for receipt in final.receipts}
    for shown in history.receipts:
        kept = receipts.get(shown.id)
        if (
            kept is None
            or kept.open > shown.open
            or shown.released_at not in (None, kept.released_at)
            or shown.replacement_task_id not in (None, kept.replacement_task_id)
        ):
            yield f"a client saw {shown}, and it ended as {kept}"
    runs = {run.id for run in final.runs}
    yield from (f"run {run.id} was acknowledged, and is gone" for run in history.runs if run.id not in runs)
    for certificate in history.certificates:
        if certificate not in final.certificates:
            yield f"certificate {certificate.id} was acknowledged, and is gone or changed"
    grants = {(event.lock_name, event.id) for event in _log(history) if event.type == "LOCK_ACQUIRED"}
    for hold in history.holds:
        if (hold.name, hold.fence) not in grants:
            yield f"fence {hold.fence} of lock {hold.name} was granted, and left no event"


def once(history: History) -> Iterator[str]:
    """No retry is applied twice."""
    final = history.final
    for subject in _repeated(task.subject for task in final.tasks if task.attempt == 1 and not task.schedule):
        yield f"one request made several tasks with the subject {subject}"
    for goal in _repeated(run.goal for run in final.runs):
        yield f"one request made several runs with the goal {goal}"
    refused = set(history.refused_outputs)
    for task in final.tasks:
        for name in _repeated(artifact["name"] for artifact in task.artifacts):
            yield f"one request appended the artifact {name} to task {task.id} more than once"
        if task.output in refused:
            yield f"the completion of task {task.id} was applied, and its retry was refused"
    for key, answers in _grouped(history.answers, lambda answer: answer.key).items():
        if any(answer.ids != answers[0].ids for answer in answers):
            yield f"the key {key} got different answers: {[answer.ids[:3] for answer in answers]}"


def whole(history: History) -> Iterator[str]:
    """Each reply about a large task shows all that had been sent, and so does the final state."""
    for each in history.contents:
        if each.shown != each.sent:
            reply = "a replayed reply" if each.replayed else "a reply"
            yield f"{reply} shows version {each.version} of task {each.task_id}, but not as it was sent"
    contents = _grouped(history.contents, lambda each: each.task_id)
    for task in history.final.tasks:
        if task.id in contents and task.content != max(contents[task.id], key=lambda each: each.version).sent:
            yield f"task {task.id} is stored, but not as it was sent"


def dependencies(history: History) -> Iterator[str]:
    """No task was claimed before its dependencies were done, and none is blocked by one that is."""
    chains = {task.id: task.chain_id for task in history.final.tasks}
    done: set[str | None] = set()
    for event in _log(history):
        chain_id = chains.get(event.task_id)
        if event.state == "Completed":
            done.add(chain_id)
        elif event.state == "Working" and (unmet := set(history.dependencies.get(chain_id, ())) - done):
            yield f"task {event.task_id} was claimed at event {event.id}, before {min(unmet)} was done"
    for task in history.final.tasks:
        if task.state == "Submitted" and task.chain_id in history.dependencies:
            unmet = set(history.dependencies[task.chain_id]) - done
            blocks = {block.id for block in task.blocked_by if block.kind == "task"}
            if needless := blocks - unmet:
                yield f"task {task.id} is still blocked by {min(needless)}, which is done"
            if missing := unmet - blocks:
                yield f"task {task.id} is not blocked by {min(missing)}, which is not done"


def no_stall(history: History) -> Iterator[str]:
    """A frozen server does not keep the other from writing. An overloaded machine can break this."""
    for seconds in history.stalls:
        yield f"a server took no write for {seconds:.0f} s, while the other was frozen in a large result"


def one_owner(history: History) -> Iterator[str]:
    """No task had two owners."""
    owners: dict[str | None, set[str | None]] = defaultdict(set)
    for task in (*history.tasks, *history.final.tasks):
        owners[task.id].add(task.assignee)
    for event in _log(history):
        if event.type in _CHANGES:
            owners[event.task_id].add(event.assignee)
    lines = (line for file in history.chain_files.values() for line in file)
    for holder in (*history.wins, *lines):
        owners[holder.task_id].add(holder.agent)
    for task_id, names in owners.items():
        if len(named := sorted(filter(None, names))) > 1:
            yield f"task {task_id} was owned by {' and '.join(named)}"
    claims = {(win.task_id, win.fence, win.key) for win in history.wins}
    for task_id, fence in _repeated(claim[:2] for claim in claims):
        yield f"several claims won task {task_id} with fence {fence}"


def one_execution(history: History) -> Iterator[str]:
    """No chain had two executions at once, unless it allowed that."""
    tasks = {task.id: task for task in history.final.tasks}
    for chain_id, lines in history.chain_files.items():
        for late, fence in _overtaken(lines):
            if not _may_overlap(tasks.get(late.task_id)):
                yield f"in chain {chain_id}, fence {late.fence} wrote after fence {fence} had begun"
    claimed = {event.task_id for event in _log(history) if event.state == "Working"}
    for receipt in history.final.receipts:
        later = tasks.get(receipt.task_id) if receipt.open else None
        while later and (later := tasks.get(later.replaced_by or "")):
            if later.id in claimed:
                yield f"task {later.id} was claimed, though receipt {receipt.id} before it is open"
    for chain_id, attempt in _repeated((task.chain_id, task.attempt) for task in tasks.values()):
        yield f"chain {chain_id} forked at attempt {attempt}"


def one_holder(history: History) -> Iterator[str]:
    """No lock had two holders."""
    for name, holds in _grouped(history.holds, lambda hold: hold.name).items():
        for old, new in pairwise(sorted(holds, key=lambda hold: hold.fence)):
            let_go = old.let_go_at is not None and old.let_go_at <= new.heard_at
            comparable = old.steps_before == new.steps_after
            if comparable and new.acquired_at < old.expires_at and not let_go:
                yield f"lock {name} was granted as {new} during {old}"
    expired = expired_grants(history)
    for name, lines in history.lock_files.items():
        for late, fence in _overtaken(lines):
            if late.fence not in expired:
                yield f"under lock {name}, fence {late.fence} wrote after fence {fence} had begun"
    for name, events in _lock_events(history).items():
        for before, event in pairwise(events):
            if before.type == event.type:
                yield f"lock {name} has {event.type} twice in a row, at event {event.id}"


def whole_lease(history: History) -> Iterator[str]:
    """No holder lost a lease before its time. A slow machine only makes a lease look longer."""
    for loss in history.losses:
        if loss.held_for < loss.lease_seconds - _CLOCK_ERROR:
            yield f"{loss.path} was lost {loss.held_for:.1f} s into a lease of {loss.lease_seconds:.0f} s"


def stopped_in_time(history: History) -> Iterator[str]:
    """A command under a lock is dead before its lease ends. An overloaded machine can break this."""
    expired = expired_grants(history)
    for name, lines in history.lock_files.items():
        for late, fence in _overtaken(lines):
            if late.fence in expired:
                yield f"under lock {name}, fence {late.fence} outlived its lease, and wrote after {fence}"


def events(history: History) -> Iterator[str]:
    """Event readers missed and repeated nothing, and the feed has each change of a task once."""
    for name, reading in history.readings.items():
        if reading.refusal:
            yield f"{name} was refused its own cursor: {reading.refusal}"
        pairs = zip_longest(reading.events, history.final.feeds.get(reading.agent, []))
        if wrong := next(((got, due) for got, due in pairs if got != due), None):
            yield f"{name} got {wrong[0]} where the feed has {wrong[1]}"
    for before, event in pairwise(_log(history)):
        if event.id <= before.id:
            yield f"the feed has event {event.id} after {before.id}"
    changes = _grouped((each for each in _log(history) if each.type in _CHANGES), lambda each: each.task_id)
    for task in history.final.tasks:
        # A task that becomes claimable by time alone is announced with no new version.
        told = [
            event.version
            for before, event in pairwise([None, *changes.get(task.id, [])])
            if not (before and event.type == "TASK_UNBLOCKED" and event.version == before.version)
        ]
        if told != list(range(1, task.version + 1)):
            yield f"task {task.id} is at version {task.version}, and the feed tells of {told}"


def evidence(history: History) -> Iterator[str]:
    """Each `delivered` has its evidence, down to the command that produced it."""
    final = history.final
    certificates = {each.run_id: each for each in final.certificates if each.outcome == "delivered"}
    results = {
        (line.task_id, line.agent, line.result) for file in history.chain_files.values() for line in file
    }
    last_tasks = _grouped((task for task in final.tasks if not task.replaced_by), lambda task: task.run_id)
    for run_id in {*history.said_delivered, *(run.id for run in final.runs if run.outcome == "delivered")}:
        if run_id not in certificates:
            yield f"run {run_id} was called delivered, and no certificate says so"
    for run_id, certificate in certificates.items():
        tasks = last_tasks.get(run_id, [])
        cited = sorted((each.task_id, each.assignee, each.output_sha256) for each in certificate.evidence)
        if not cited or cited != sorted((task.id, task.assignee, _digest(task)) for task in tasks):
            yield f"the certificate of run {run_id} does not cite the last task of each chain, as stored"
        for task in tasks:
            if task.state != "Completed" or (task.check or {}).get("exitCode") != 0:
                yield f"run {run_id} was delivered with task {task.id} {task.state}, and check {task.check}"
            elif not task.output or (task.id, task.assignee, task.output) not in results:
                yield f"run {run_id} was delivered, and no command wrote the output of task {task.id}"
        for receipt in final.receipts:
            if receipt.run_id == run_id and receipt.open:
                yield f"run {run_id} was delivered with receipt {receipt.id} open"


def nothing_hangs(history: History) -> Iterator[str]:
    """Once the faults stop, all work ends or is on the attention list."""
    yield from (f"{name} never came to an end" for name in history.unanswered)
    yield from hanging(history.final)


def hanging(state: State) -> Iterator[str]:
    """The work that has not ended and is not on the attention list."""
    shown = {item.handoff_id or item.task_id for item in state.attention}
    shown_runs = {item.run_id for item in state.attention}
    for task in state.tasks:
        if task.state in LIVE and shown.isdisjoint([task.id, *(block.id for block in task.blocked_by)]):
            yield f"task {task.id} is {task.state}, and not on the attention list"
    for run in state.runs:
        if run.state != "closed" and run.id not in shown_runs:
            yield f"run {run.id} is {run.state}, and not on the attention list"
    for receipt in state.receipts:
        if receipt.open and receipt.state in ("requested", "yielding"):
            yield f"receipt {receipt.id} is still {receipt.state}"
    yield from (f"lock {name} is still held" for name in state.locks)


def no_surprises(history: History) -> Iterator[str]:
    """No request got a 500, no process ended by itself, and no log has a crash."""
    yield from history.surprises


def expired_grants(history: History) -> set[int]:
    """The fences of the lock grants that expired. A fence is the id of its grant's event."""
    return {
        grant.id
        for events in _lock_events(history).values()
        for grant, end in pairwise(events)
        if end.type == "LOCK_RELEASED" and end.actor.startswith("system:")
    }


def _follows(seen: Task, final: Task) -> bool:
    """Whether a task can have become `final` with nothing lost. A broadcast's loser sees no result."""
    may_move = seen.state in LIVE and seen.version < final.version
    return (
        seen.version <= final.version
        and (seen.subject, seen.body, seen.input) == (final.subject, final.body, final.input)
        and (may_move or seen.state == final.state)
        and seen.output in (None, final.output)
        and seen.artifacts == final.artifacts[: len(seen.artifacts)]
    )


def _may_overlap(old: Task | None) -> bool:
    return old is not None and old.run_id is None and old.max_attempts > 1 and old.reason == "lease_lapsed"


def _overtaken(lines: list[Line]) -> Iterator[tuple[Line, int]]:
    """The first line that each fence wrote after a higher one. Appends have an order, and need no clock."""
    highest, told = 0, set()
    for line in lines:
        if line.fence < highest and line.fence not in told:
            told.add(line.fence)
            yield line, highest
        highest = max(highest, line.fence)


def _digest(task: Task) -> str:
    result = {"artifacts": task.artifacts, "output": task.output}
    text = json.dumps(result, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()


def _log(history: History) -> list[Event]:
    return history.final.feeds.get(OBSERVER, [])


def _lock_events(history: History) -> dict[object, list[Event]]:
    return _grouped((event for event in _log(history) if event.lock_name), lambda event: event.lock_name)


def _grouped(things: Iterable[T], by: Callable[[T], object]) -> dict[object, list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[by(thing)].append(thing)
    return groups


def _repeated(things: Iterable[T]) -> list[T]:
    return [thing for thing, count in Counter(things).items() if count > 1]
