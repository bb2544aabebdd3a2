"""Teams, and the settings that a new run takes from its team and its request."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from taskward import wire
from taskward.domain.fields import Flag, Name, Request, both_spellings, whole_number
from taskward.domain.refusals import Refusal
from taskward.domain.spending.money import Budget
from taskward.domain.tasks.requests import Attempts
from taskward.wire import Code, Wake

Members = Annotated[list[Name], Field(min_length=1, max_length=100)]
Turns = Annotated[int, *whole_number(1, 100_000)]

AMONG_MEMBERS = "has its `coordinator` among its `members`; a coordinator only manages"


class TeamName(Request):
    name: Name


class RunSettings(Request):
    """Who works on a run, and by which rules."""

    coordinator: Name
    members: Members
    max_attempts: Attempts = 1
    accept_late_release: Flag = False
    require_check: Annotated[Flag, Field(description="A task completes only with a passed check.")] = False
    max_turns: Turns = 100
    wake: Annotated[Wake, Field(description="What starts a turn of the coordinator.")] = Wake.FACTS
    budget_usd: Annotated[Budget | None, Field(description="The report that reaches it stops the run.")] = (
        None
    )

    @model_validator(mode="after")
    def _coordinator_stands_apart(self) -> Self:
        if self.coordinator in self.members:
            raise ValueError(AMONG_MEMBERS)
        return self


class TeamSettings(RunSettings):
    """Replaces all of a team's settings. They hold for the runs that start from now on."""

    server_owned = both_spellings("name", "updated_by", "updated_at", "standing_by")

    repository: Annotated[
        Annotated[str, Field(min_length=1, max_length=10_000)] | None,
        Field(description="Any text that identifies the team's repository. It can't be changed."),
    ] = None


def check_same_repository(team: wire.Team, repository: str | None) -> None:
    """Two projects whose teams had one name would otherwise take each other's runs."""
    if repository != team.repository:
        where = f"belongs to the repository {team.repository}" if team.repository else "has no repository"
        raise Refusal(
            Code.OTHER_REPOSITORY,
            f"The team `{team.name}` {where}. Give this team another name, "
            f"or forget that one with `taskward team remove {team.name}`.",
        )
