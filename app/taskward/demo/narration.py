"""Puts the server's events into words. Every line rests on something that the server has recorded."""

import re
from collections.abc import Iterator

from taskward.client import Client
from taskward.demo.playground import DemoFailed
from taskward.reports import costs
from taskward.team import budgets
from taskward.wire import Event, EventType, State, Task
from taskward.wire.text.wording import dollars

# Who, and what they did.
Line = tuple[str, str]


class Narrator:
    def __init__(self, admin: Client) -> None:
        self._admin = admin
        self._released: set[str] = set()

    def has_confirmed(self, receipt_id: str | None) -> bool:
        """Whether it has told that this stop is confirmed."""
        return receipt_id in self._released

    def lines(self, event: Event) -> Iterator[Line]:
        who = _short(event.actor)
        if event.type == EventType.HANDOFF_CHANGED and event.handoff_id:
            receipt = self._admin.get_receipt(event.handoff_id)
            if event.actor == receipt.holder and receipt.released_at and receipt.id not in self._released:
                self._released.add(receipt.id)
                yield who, "has stopped, and its runner confirms it"
        elif event.type == EventType.MESSAGE_SENT and event.message_id:
            message = self._admin.get_message(event.message_id)
            yield who, f'tells {_short(message.to)}: "{message.subject}"'
        elif event.type.startswith("TASK_") and event.task_id:
            yield from self._on_task(event, self._admin.get_task(event.task_id))
        elif event.type == EventType.RUN_STOPPED and event.run_id:
            if budgets.is_reached(run := self._admin.get_run(event.run_id)):
                yield "taskward", f"stops the run at its budget: it has spent {costs.against_budget(run)}"
        elif event.type == EventType.RUN_CERTIFIED and event.run_id:
            certificate = self._admin.get_certificate(event.run_id)
            assert certificate.repository
            yield _short(certificate.requested_by), "asks to deliver"
            yield "taskward", f"certifies commit {certificate.repository.head[:7]} as {certificate.outcome}"

    def _on_task(self, event: Event, task: Task) -> Iterator[Line]:
        who, name = _short(event.actor), f'"{task.subject}"'
        if event.type == EventType.TASK_CREATED and task.attempt == 1:
            waits = ", to start once they have landed" if task.depends_on else ""
            yield who, f"gives {_short(task.to)} {name}{waits}"
        elif event.type == EventType.TASK_UPDATED and event.actor == task.assignee:
            note = self._note(event, task)
            if cause := _cause_of_setback(note):
                yield "taskward", f"sends {name} back to {who}: {cause}"
            else:
                yield who, f'notes: "{note}"'
        elif event.type != EventType.TASK_STATE_CHANGED:
            return
        elif event.state is State.WORKING:
            if task.stops:
                yield who, f"goes on with {name}"
            elif task.attempt > 1:
                yield who, f"only now starts {name} again"
        elif event.state is State.CANCELED and event.actor != task.originator and task.replaced_by:
            cost = dollars(task.usage.cost_usd if task.usage else 0)
            yield "taskward", f"stops {name}, which has cost {cost}, and keeps its files"
        elif event.state is State.CANCELED and task.replaced_by:
            yield who, f'reassigns {name} in mid-work: "{self._note(event, task)}"'
        elif event.state is State.COMPLETED and task.landing:
            yield who, f"passes the check, and {name} lands as {task.landing.commit[:7]}"
        elif event.state is State.COMPLETED:
            yield who, f'changes nothing, and reports: "{str(task.output).strip()}"'
        else:
            raise DemoFailed(f"{name} became {event.state}.", task.message or "")

    def _note(self, event: Event, task: Task) -> str:
        return next(
            each.message or "" for each in self._admin.history(task.id) if each.version == event.version
        )


def _cause_of_setback(note: str) -> str | None:
    """A runner's note holds all that the author is told, of which one phrase is enough here."""
    if conflict := re.search(r"conflicts with work that landed.*\s+- (.+)", note):
        return f"it conflicts with what landed, in {conflict[1]}"
    if failure := re.search(r"Failed example:\s+(.+)\s+Expected:\s+(.+)\s+Got:\s+(.+)", note):
        example, expected, got = failure.groups()
        return f"the check fails. {example} is {got}, not {expected}"
    return None


def _short(name: str) -> str:
    """An agent's name, without its team's."""
    return name.rpartition(".")[2]
