"""Puts a task or a turn off until a provider takes its account's calls again."""

from datetime import datetime

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import writes
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.spending import deferrals as rules
from taskward.domain.spending.deferrals import Deferral, TaskDeferral
from taskward.domain.tasks import transitions
from taskward.domain.tasks.visibility import view
from taskward.repository.identity import directory
from taskward.repository.runs import runs
from taskward.repository.tasks import tasks
from taskward.services import access
from taskward.services.runs import run_log, turns
from taskward.services.tasks import changes, endings
from taskward.storage.transaction import Transaction
from taskward.wire import DEFERRED, TurnState


@writes(Action.DEFER, prefetch=access.PREFETCH_ENDING)
def defer_task(tx: Transaction, caller: Caller, task_id: str, request: TaskDeferral) -> wire.Task:
    task = access.load_expiring_if_overdue(tx, caller, task_id)
    transitions.check_holds(caller, task, request.fence)
    agent, link = access.load_agent(tx, caller.name), task.envelope.link
    until = request.ends(tx.now, link.deferrals if link else 0)
    ended = endings.defer(tx, task, caller.name, request.reason, until, rules.account_of(agent))
    if request.holds(agent):
        _hold(tx, agent, request, until, ended.status.replaced_by, task.envelope.run_id)
    return view(caller, ended)


@writes(Action.DEFER, prefetch=turns.PREFETCH_TURN)
def defer_turn(tx: Transaction, caller: Caller, run_id: str, turn_id: str, request: Deferral) -> wire.Turn:
    turn = turns.lapse_if_due(tx, turns.load_own(tx, caller, run_id, turn_id))
    run = run_log.stored(tx, run_id)
    progress = run.progress
    # The provider's refusal stands even if the turn has ended meanwhile.
    until = request.ends(tx.now, progress.deferrals)
    _hold(tx, access.load_agent(tx, caller.name), request, until, None, run_id)
    if turn.open:
        used = max(0, progress.turns_used - 1)
        runs.swap(tx, run, run.changed(turns_used=used, deferrals=progress.deferrals + 1))
        turn = turns.end(tx, turn, TurnState.VOIDED, caller.name, DEFERRED)
    return turn.shown


@writes(Action.MANAGE_AGENTS)
def resume_agent(tx: Transaction, caller: Caller, name: str) -> wire.Agent:
    account = rules.account_of(agent := access.load_agent(tx, name))
    directory.set_profiles(
        tx, [replace(each, wait=None) for each in directory.of_account(tx, account) if each.wait]
    )
    for task in tasks.delayed(tx):
        if task.envelope.link and task.envelope.link.deferred_by == account:
            changes.mark(tx, task, caller.name, delayed=False, not_before=tx.now)
    return replace(agent, wait=None)


def _hold(
    tx: Transaction,
    agent: wire.Agent,
    request: Deferral,
    until: datetime | None,
    task_id: str | None,
    run_id: str | None,
) -> None:
    account = rules.account_of(agent)
    wait = wire.AccountWait(agent.name, account, request.reason, tx.now, until, task_id, run_id)
    peers = ((each, rules.made_to_wait(each, wait, tx.now)) for each in directory.of_account(tx, account))
    directory.set_profiles(tx, [waiting for each, waiting in peers if waiting is not each])
