"""What the list of agents shows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from taskward import wire
from taskward.calls.service import reads
from taskward.domain import cursors
from taskward.domain.content import fold
from taskward.domain.fields import MAX_COUNTER, PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.spending import deferrals
from taskward.domain.tasks.visibility import view
from taskward.repository import attention
from taskward.repository.identity import directory, people
from taskward.repository.tasks import task_lists, tasks
from taskward.services.dashboard.roster import Whereabouts, roster
from taskward.services.identity import presence
from taskward.services.runs import runs
from taskward.storage.transaction import Transaction

AGENTS_A_PAGE = 50
# Of an agent's tasks, and of its runs.
MOST_NAMED = 3

STATUSES = ("working", "coordinating", "waiting", "standing_by", "held", "gone", "disabled", "person")


@dataclass(frozen=True)
class Presence:
    agent: wire.Agent
    # One of `STATUSES`.
    status: str
    seen_at: datetime | None
    tasks: list[wire.Task]
    task_count: int
    runs: list[wire.Run]
    run_count: int
    uses_sign_on: bool


@reads(Action.OVERSEE)
def presences(
    tx: Transaction, caller: Caller, request: PageRequest, words: Sequence[str] = (), only: str | None = None
) -> wire.Page[Presence]:
    """Those with all the words in their name, description or account, and with that status."""
    held, led, whereabouts = defaultdict(list), defaultdict(list), roster(tx)
    for assignee, task_id in task_lists.executing(tx):
        held[assignee].append(task_id)
    for run_id, coordinator in sorted(attention.coordinators(tx).items(), reverse=True):
        led[coordinator].append(run_id)

    def status(agent: wire.Agent) -> str:
        if (where := whereabouts.get(agent.name)) is None:
            return "person" if agent.active else "disabled"
        return _status(where, holds=bool(held[agent.name]), leads=bool(led[agent.name]))

    def wanted(agent: wire.Agent) -> bool:
        about = fold(f"{agent.name} {agent.description or ''} {agent.account or ''}")
        return all(fold(word) in about for word in words) and only in (None, status(agent))

    def described(agent: wire.Agent) -> Presence:
        task_ids, run_ids, where = held[agent.name], led[agent.name], whereabouts.get(agent.name)
        return Presence(
            deferrals.as_of(agent, tx.now),
            status(agent),
            where.seen_at if where else None,
            [view(caller, task) for task in tasks.get_many(tx, task_ids[:MOST_NAMED])],
            len(task_ids),
            [runs.get_run(tx, caller, run_id) for run_id in run_ids[:MOST_NAMED]],
            len(run_ids),
            agent.name in signing_on,
        )

    read = MAX_COUNTER if words or only else request.limit + 1
    found = list(filter(wanted, directory.list_agents(tx, cursors.name(request.cursor), read)))
    page = cursors.page_by_name(found, request.limit, lambda agent: agent.name)
    signing_on = people.names_among(
        tx, [each.name for each in page.items if each.kind is not wire.Kind.AGENT]
    )
    return wire.Page(list(map(described, page.items)), page.next_cursor, page.has_more)


@reads(Action.OVERSEE)
def held_accounts(tx: Transaction, caller: Caller) -> list[list[wire.AccountWait]]:
    """For each account that a provider refuses now, the waits of its agents."""
    by_account = defaultdict(list)
    for wait in presence.waits_among(tx, directory.ever_waiting(tx)):
        by_account[wait.account].append(wait)
    return list(by_account.values())


def _status(where: Whereabouts, *, holds: bool, leads: bool) -> str:
    if where.status == "there":
        return "working" if holds else "coordinating" if leads else "waiting"
    return "working" if where.status == "busy" else where.status
