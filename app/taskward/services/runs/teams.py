"""Setting up and reading teams."""

from collections.abc import Sequence

from msgspec.structs import replace

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors, names
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.identity.presence import STANDING_BY
from taskward.domain.refusals import not_found
from taskward.domain.runs.teams import RunSettings, TeamName, TeamSettings, check_same_repository
from taskward.repository.runs import team_settings
from taskward.services import access
from taskward.services.identity import presence
from taskward.storage.transaction import Transaction


@writes(Action.MANAGE_TEAMS)
def put_team(tx: Transaction, caller: Caller, named: TeamName, request: TeamSettings) -> wire.Team:
    if (old := team_settings.get(tx, named.name)) is not None:
        check_same_repository(old, request.repository)
    check_agents(tx, request)
    settings = request.model_dump()
    settings["members"] = list(dict.fromkeys(request.members))
    team = wire.Team(name=named.name, **settings, updated_by=caller.name, updated_at=tx.now)
    team_settings.put(tx, old, team)
    return _with_presence(tx, [team])[0]


@writes(Action.MANAGE_TEAMS)
def delete_team(tx: Transaction, caller: Caller, name: str) -> None:
    team_settings.delete(tx, _load(tx, name).name)


@reads(Action.READ_TEAMS)
def get_team(tx: Transaction, caller: Caller, name: str) -> wire.Team:
    return _with_presence(tx, [_load(tx, name)])[0]


@reads(Action.READ_TEAMS)
def list_teams(tx: Transaction, caller: Caller, request: PageRequest) -> wire.Page[wire.Team]:
    found = team_settings.page(tx, cursors.name(request.cursor), request.limit + 1)
    return cursors.page_by_name(_with_presence(tx, found), request.limit, lambda team: team.name)


def check_agents(tx: Transaction, settings: RunSettings) -> None:
    access.check_recipient(tx, settings.coordinator, field="coordinator")
    for member in settings.members:
        access.check_recipient(tx, member, field="members")


def _with_presence(tx: Transaction, teams: Sequence[wire.Team]) -> list[wire.Team]:
    seen = presence.by_signs(tx, [STANDING_BY])
    return [replace(team, standing_by=seen.gave(team.name, STANDING_BY)) for team in teams]


def _load(tx: Transaction, spelling: str) -> wire.Team:
    try:
        team = team_settings.get(tx, names.canonical(spelling))
    except ValueError:
        team = None
    if team is None:
        raise not_found("team", spelling)
    return team
