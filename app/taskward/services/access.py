"""Loads what a caller names, if that caller may see it."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar, cast

from taskward import wire
from taskward.calls.service import Loader
from taskward.domain import names
from taskward.domain.identity.authority import coordinator_forbidden
from taskward.domain.identity.caller import Caller
from taskward.domain.messages import NewMessage
from taskward.domain.refusals import Refusal, invalid, not_found, quoted
from taskward.domain.runs.run import Run
from taskward.domain.tasks import visibility
from taskward.domain.tasks.handoffs import HandoffRequest
from taskward.domain.tasks.requests import NewTask
from taskward.domain.tasks.task import Task, Team
from taskward.repository.identity import directory
from taskward.repository.runs import runs
from taskward.repository.tasks import chains, tasks
from taskward.services.tasks import endings
from taskward.storage.transaction import Transaction
from taskward.wire import BROADCAST, Code, Kind

Addressed = TypeVar("Addressed", NewTask, HandoffRequest, NewMessage)


def by_first_argument(
    loader: Callable[[Transaction, list[str]], object],
) -> dict[Loader, Callable[..., list[str]]]:
    """The `prefetch` of a service whose first argument is an id for this loader."""
    return {cast(Loader, loader): lambda caller, key, *_, **__: [key]}


PREFETCH_TASK = by_first_argument(tasks.preload_light)
PREFETCH_ENDING = by_first_argument(endings.preload_by_ids)


def load_to_read(tx: Transaction, caller: Caller, task_id: str) -> tuple[Task, bool]:
    """The task, and whether the caller may read its notes, history and result."""
    task = _load(tx, caller, task_id)
    inside = visibility.sees_inside(caller, task) or chains.grants_reading(tx, caller.name, task)
    if not inside and not visibility.sees(caller, task):
        raise not_found("task", task_id)
    return task, inside


def preload_grants(tx: Transaction, cited: list[tuple[Caller, str]]) -> None:
    """Reads at once what `load_to_read` would ask about each task that has been read already."""
    read = {task.id: task for task in tasks.already_read(tx, (task_id for _, task_id in cited))}
    hidden: dict[str, set[str]] = defaultdict(set)
    for caller, task_id in cited:
        if task_id in read and not visibility.sees_inside(caller, read[task_id]):
            hidden[caller.name].add(task_id)
    for name, task_ids in hidden.items():
        chains.preload_grants(tx, name, task_ids)


def load_cited(tx: Transaction, caller: Caller, task_id: str, field: str) -> tuple[Task, bool]:
    """Loads a task that a request's field names. If there is none, the error names that field."""
    try:
        return load_to_read(tx, caller, task_id)
    except Refusal as refusal:
        if refusal.code is not Code.NOT_FOUND:
            raise
        raise invalid(field, f"names `{quoted(task_id)}`, which is no task that you may see") from None


def load_expiring_if_overdue(tx: Transaction, caller: Caller, task_id: str) -> Task:
    """Loads a task in order to change it. The expiry is stored even if the request is then refused."""
    task = _load(tx, caller, task_id)
    if not visibility.sees(caller, task) and not chains.grants_reading(tx, caller.name, task):
        raise not_found("task", task_id)
    expired = endings.expire_if_overdue(tx, task)
    if expired is None:
        return task
    tx.keep_even_if_refused()
    return expired


def load_run(tx: Transaction, caller: Caller, run_id: str) -> Run:
    if caller.turn and caller.turn.run_id != run_id:
        raise coordinator_forbidden("reach outside its run")
    run = runs.get(tx, run_id)
    if run is None or not run.visible_to(caller):
        raise not_found("run", run_id)
    if caller.name == run.team.coordinator:
        tx.presence.note(caller.name, run.id, tx.now)
    return run


def load_agent(tx: Transaction, spelling: str) -> wire.Agent:
    try:
        agent = directory.get_agent(tx, names.canonical(spelling))
    except ValueError:
        agent = None
    if agent is None:
        raise not_found("agent", spelling)
    return agent


def with_full_name(request: Addressed, run: Run | None) -> Addressed:
    """The request, with the whole name of an agent of the run whom its `to` names in short."""
    if run is None or request.to is None or (name := run.full_name(request.to)) == request.to:
        return request
    return request.model_copy(update={"to": name})


def check_recipient(tx: Transaction, name: str, team: Team | None = None, field: str = "to") -> None:
    if name == BROADCAST:
        return
    if team is not None and name == team.coordinator:
        raise coordinator_forbidden("be given a task of its run")
    agent = directory.get_agent(tx, name)
    if team is not None and name not in team.members:
        fault = f"is not a member of the run. Choose one of: {', '.join(team.members)}"
    elif agent is None:
        fault = f"is not registered. Register it with `taskward agent add {name}`"
    elif not agent.active:
        fault = "is disabled. Choose another agent"
    elif agent.kind is not Kind.AGENT:
        fault = f"is an {agent.kind}, and only agents take tasks. Choose an agent"
    else:
        return
    raise Refusal(Code.UNKNOWN_RECIPIENT, f"`{field}` names `{name}`, which {fault}.")


def _load(tx: Transaction, caller: Caller, task_id: str) -> Task:
    task = tasks.get(tx, task_id)
    if caller.turn and (task is None or task.envelope.run_id != caller.turn.run_id):
        raise coordinator_forbidden(f"reach `{quoted(task_id)}`, which is no task of its run")
    if task is None:
        raise not_found("task", task_id)
    return task
