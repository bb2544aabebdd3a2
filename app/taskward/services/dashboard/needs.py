"""What waits for a person, with the records that each decision needs."""

import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from taskward import wire
from taskward.calls.service import reads
from taskward.domain.attention import AttentionRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal
from taskward.domain.tasks.visibility import view
from taskward.repository.locks import locks
from taskward.repository.runs import runs as run_store
from taskward.repository.tasks import tasks as task_store
from taskward.services import attention, messages
from taskward.services.dashboard import task_history, teams
from taskward.services.dashboard.commands import as_typed
from taskward.services.dashboard.roster import Roster, roster
from taskward.services.dashboard.runs import stalls
from taskward.services.dashboard.task_pages import last_attempts
from taskward.services.identity import presence
from taskward.services.runs import runs
from taskward.services.schedules import schedules
from taskward.services.tasks import handoffs, tasks
from taskward.storage.transaction import Transaction
from taskward.wire import AttentionKind

# The count in every page's frame stops here.
MOST_NEEDS = 100

NEEDS_A_PAGE = 20

_MOST_CAUSES = 5


@dataclass(frozen=True)
class Need:
    item: wire.Attention
    task: wire.Task | None
    run: wire.Run | None
    receipt: wire.Receipt | None
    message: wire.Message | None
    # The tasks that its task depends on, and which ended without completing.
    causes: list[wire.Task]
    ending: task_history.Step | None
    roster: Roster
    team: teams.TeamStatus | None
    lock: wire.Lock | None
    wait: wire.AccountWait | None
    # Only for a run that needs attention.
    stall: stalls.Stall | None
    # Whether the stall's failed task has a card of its own on this page, with its controls.
    failure_has_card: bool
    schedule: wire.Schedule | None

    @property
    def worker_command(self) -> str:
        """What starts a worker that would take its task."""
        queue = ["--queue", self.task.queue] if self.task and self.task.queue != "default" else []
        return as_typed(
            shlex.join(["taskward", "worker", "--as", self.item.agent or "NAME", *queue, "--", "COMMAND"])
        )


class Needs(list[Need]):
    """One page of them, oldest first."""

    has_more = False
    next_cursor: str | None = None


@reads(Action.OVERSEE)
def needs(tx: Transaction, caller: Caller, run_id: str | None = None, cursor: str | None = None) -> Needs:
    page = attention.page(tx, AttentionRequest(limit=NEEDS_A_PAGE, cursor=cursor), run_id)
    agents = roster(tx) if page.items else {}
    with_controls = {each.task_id for each in page.items if not (each.message_id or each.handoff_id)}

    def found(service: Any, key: str | None) -> Any:
        with suppress(Refusal):
            return service(tx, caller, key) if key else None
        return None

    def need(item: wire.Attention) -> Need:
        task = task_store.get(tx, item.task_id) if item.task_id else None
        unmet = task.unmet_dependencies if task and item.kind is AttentionKind.DEPENDENCY else []
        run = found(runs.get_run, item.run_id)
        grant = locks.named(tx, item.lock_name) if item.lock_name else None
        waits = presence.waits_among(tx, [item.agent] if item.agent else [])
        stored = run_store.get(tx, run.id) if run and item.kind is AttentionKind.RUN else None
        stall = stalls.of_run(tx, caller, stored) if stored else None
        return Need(
            item,
            found(tasks.get_task, item.task_id),
            run,
            found(handoffs.get_receipt, item.handoff_id),
            found(messages.get_message, item.message_id),
            [view(caller, each) for each in last_attempts(tx, unmet, _MOST_CAUSES, only_ended=True)],
            task_history.ending(tx, task) if task else None,
            agents,
            teams.status_of(tx, run.team) if run and (item.reason or stall) else None,
            grant.lock if grant else None,
            waits[0] if waits else None,
            stall,
            bool(stall and stall.failure and stall.failure.id in with_controls),
            found(schedules.get_schedule, item.schedule),
        )

    listed = Needs(map(need, page.items))
    listed.has_more, listed.next_cursor = page.has_more, page.next_cursor
    return listed
