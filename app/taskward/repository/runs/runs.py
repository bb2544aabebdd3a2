"""Runs, their teams, turns and certificates."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from taskward import wire
from taskward.domain.identity.caller import Caller
from taskward.domain.runs.run import Run, RunPageRequest, Turn
from taskward.domain.tasks.task import Task
from taskward.repository.identity import directory
from taskward.repository.identity.tables import agents
from taskward.repository.runs.tables import certificates, runs, teams, turns
from taskward.repository.tasks import tasks as task_store
from taskward.storage.conditions import Condition, starts_or_ends_with
from taskward.storage.dialects import Row, among
from taskward.storage.documents import Documents
from taskward.storage.row_writes import RowWrite
from taskward.storage.transaction import Transaction
from taskward.storage.values import micros
from taskward.wire import RunState

IS_OPEN = runs.c.state.in_([RunState.ACTIVE.value, RunState.PAUSED.value])


def _run_columns(run: Run) -> Row:
    progress = run.progress
    times = {"need_since": micros(progress.need_since), "closed_at": micros(progress.closed_at)}
    team, repository = run.charter.team_name, progress.repository
    held = {
        "team": team,
        "held_branch": repository.branch if team and repository and not run.closed else None,
    }
    return {"seq": run.seq, "id": run.id, "state": progress.state.value, **times, **held}


def _turn_columns(turn: Turn) -> Row:
    due_at = micros(turn.shown.expires_at) if turn.open else None
    return {"id": turn.id, "run_id": turn.shown.run_id, "number": turn.shown.number, "due_at": due_at}


_RUNS = Documents(runs, Run, _run_columns)
_TURNS = Documents(turns, Turn, _turn_columns)
_CERTIFICATES = Documents(certificates, wire.Certificate, lambda each: {"id": each.id, "run_id": each.run_id})
_JOIN = RowWrite(teams)
_EVER_JOINED = sa.select(agents.c.name).where(
    among(agents.c.name),
    sa.select(teams.c.run_id).where(teams.c.agent == agents.c.name).limit(1).scalar_subquery().is_not(None),
)
_IN_OPEN_RUNS = (
    sa.select(teams.c.agent, teams.c.member, teams.c.run_id)
    .join_from(teams, runs, teams.c.run_id == runs.c.id)
    .where(among(teams.c.agent), IS_OPEN)
)


class Teams(NamedTuple):
    """The runs that an agent is in. This is cached, so that work outside runs never queries their tables."""

    any: bool
    member_of_open: tuple[str, ...]
    coordinator_of_open: tuple[str, ...]


def preload(tx: Transaction, run_ids: Iterable[str]) -> list[Run]:
    """Returns those that it found."""
    _RUNS.preload(tx, wanted := list(run_ids))
    return _RUNS.already_read(tx, wanted)


def get(tx: Transaction, run_id: str) -> Run | None:
    if tx.writable and not _RUNS.is_read(tx, run_id):
        # Reading these ahead instead would be a cost to every task outside a run.
        preload(tx, [run_id, *filter(None, (task.envelope.run_id for task in task_store.all_read(tx)))])
    return _RUNS.get(tx, run_id)


def insert(tx: Transaction, run: Run) -> None:
    _RUNS.insert(tx, run)
    for name in run.team.names:
        tx.stage(_JOIN, {"agent": name, "run_id": run.id, "member": name != run.team.coordinator})
    directory.announce_change(tx)


def swap(tx: Transaction, old: Run, new: Run) -> None:
    _confine(tx, new.id)
    _RUNS.swap(tx, old, new)
    if (new.closed, new.awaiting_repository) != (old.closed, old.awaiting_repository):
        directory.announce_change(tx)


def page(
    tx: Transaction, caller: Caller, wanted: RunPageRequest, before: int | None, limit: int
) -> tuple[Sequence[Run], bool]:
    conditions = [] if before is None else [runs.c.seq < before]
    if wanted.state:
        conditions.append(runs.c.state.in_([state.value for state in wanted.state]))
    if wanted.team:
        conditions.append(runs.c.team == wanted.team)
    if wanted.short_id:
        conditions.append(starts_or_ends_with(runs.c.id, wanted.short_id))
    if not caller.reads_everything:
        conditions.append(sa.or_(sa.false(), *in_a_run_of(tx, caller.name, runs.c.id)))
    return _RUNS.page(tx, conditions, runs.c.seq.desc(), limit)


def latest_closed(tx: Transaction, limit: int) -> Sequence[Run]:
    return _RUNS.find(tx, [runs.c.closed_at.is_not(None)], runs.c.closed_at.desc(), limit)


def holder_of_branch(tx: Transaction, team: str, branch: str) -> str | None:
    held = sa.select(runs.c.id).filter_by(team=team, held_branch=branch)
    return next((run_id for (run_id,) in tx.query(held)), None)


def awaiting_repository(tx: Transaction) -> set[str]:
    """The ids of the runs that nothing has taken yet."""
    key = runs, "awaiting"
    if key not in tx.directory:
        branchless = IS_OPEN, runs.c.team.is_not(None), runs.c.held_branch.is_(None)
        found = _RUNS.find(tx, branchless, runs.c.seq)
        tx.directory[key] = {run.id for run in found if run.awaiting_repository}
    awaiting: set[str] = tx.directory[key]
    return awaiting


def teams_of(tx: Transaction, agent: str) -> Teams:
    if (teams, agent) not in tx.directory:
        _preload_teams(tx, [agent, *directory.after_a_miss(tx, teams)])
    found: Teams = tx.directory[teams, agent]
    return found


def _preload_teams(tx: Transaction, names: Iterable[str]) -> None:
    """After a change of the directory, each agent of a group would otherwise ask for itself."""
    if not (unread := {name for name in names if (teams, name) not in tx.directory}):
        return
    ever = {name for (name,) in tx.query_among(_EVER_JOINED, unread)}
    joined: dict[tuple[str, bool], list[str]] = defaultdict(list)
    for name, member, run_id in tx.query_among(_IN_OPEN_RUNS, ever):
        joined[name, member].append(run_id)
    for name in unread:
        tx.directory[teams, name] = Teams(name in ever, tuple(joined[name, True]), tuple(joined[name, False]))


def any_open(tx: Transaction) -> bool:
    if runs not in tx.directory:
        tx.directory[runs] = bool(tx.query(sa.select(runs.c.seq).where(IS_OPEN).limit(1)))
    return bool(tx.directory[runs])


def in_a_run_of(tx: Transaction, agent: str, run_id: sa.ColumnElement[str]) -> list[Condition]:
    """The condition that the run is one of the agent's.

    It is left out for an agent that has been in no run.
    """
    joined = sa.select(teams.c.run_id).where(teams.c.agent == agent)
    return [run_id.in_(joined)] if teams_of(tx, agent).any else []


def all_tasks(tx: Transaction, run_id: str) -> Iterator[Task]:
    return task_store.walk_run(tx, run_id)


def preload_turns(tx: Transaction, turn_ids: Collection[str]) -> list[Turn]:
    """Reads their runs too, and returns those that it found."""
    _TURNS.preload(tx, turn_ids)
    found = _TURNS.already_read(tx, turn_ids)
    preload(tx, (turn.shown.run_id for turn in found))
    return found


def get_turn(tx: Transaction, turn_id: str) -> Turn | None:
    return _TURNS.get(tx, turn_id)


def insert_turn(tx: Transaction, turn: Turn) -> None:
    _confine(tx, turn.shown.run_id)
    _TURNS.insert(tx, turn)


def swap_turn(tx: Transaction, old: Turn, new: Turn) -> None:
    _confine(tx, new.shown.run_id)
    _TURNS.swap(tx, old, new)


def turns_of(tx: Transaction, run_id: str, after: int, limit: int) -> Sequence[Turn]:
    return _TURNS.find(tx, [turns.c.run_id == run_id, turns.c.number > after], turns.c.number, limit)


def turn_page(tx: Transaction, run_id: str, after: int, limit: int) -> tuple[Sequence[Turn], bool]:
    return _TURNS.page(tx, [turns.c.run_id == run_id, turns.c.number > after], turns.c.number, limit)


def get_certificate(tx: Transaction, certificate_id: str) -> wire.Certificate | None:
    return _CERTIFICATES.get(tx, certificate_id)


def add_certificate(tx: Transaction, certificate: wire.Certificate) -> None:
    _confine(tx, certificate.run_id)
    _CERTIFICATES.insert(tx, certificate)


def _confine(tx: Transaction, run_id: str) -> None:
    if tx.acting:
        tx.acting.check_run(run_id)
