"""Who is calling, and the tokens that say so."""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import Annotated, Any, Final

from pydantic import BeforeValidator, Field, field_validator

from taskward.domain.fields import PRINTABLE, Label, Name, Request, both_spellings
from taskward.domain.names import SERVER_PREFIX, AgentName
from taskward.domain.spending.money import Dollars
from taskward.wire import Kind
from taskward.wire.shapes import Shape
from taskward.wire.traces.traceparent import Traceparent
from taskward.wire.workspaces.names import DEFAULT, marked

TOKEN_PREFIX: Final = "tw_"


class TaskGrant(Shape, frozen=True, tag="task"):
    """A token for the process that does one task, under one fence."""

    task_id: str
    fence: int


class TurnGrant(Shape, frozen=True, tag="turn"):
    """A token for a coordinator's model, during one turn."""

    run_id: str
    turn_id: str


@dataclass(frozen=True, slots=True)
class Caller:
    name: AgentName
    kind: Kind
    # None for the admin's configured token, which is not in the database and can't be revoked there.
    token_id: str | None = None
    # The directory's version when the token was last seen in force.
    checked_at_version: int = -1
    # Set for a token that is limited to one task or turn. It works only while that task or turn is held.
    grant: TaskGrant | TurnGrant | None = None
    # From the request's header. A task or a run that the request makes is stored with it.
    traceparent: Traceparent | None = field(default=None, compare=False)

    @property
    def turn(self) -> TurnGrant | None:
        return self.grant if isinstance(self.grant, TurnGrant) else None

    @property
    def reads_everything(self) -> bool:
        return self.kind is not Kind.AGENT


def new_token(workspace: str = DEFAULT) -> str:
    return marked(TOKEN_PREFIX + secrets.token_urlsafe(32), workspace)


def token_hash(token: bytes) -> str:
    """A token holds 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token).hexdigest()


Description = Annotated[str, Field(max_length=10_000)]


class NewSkill(Request):
    name: Label
    id: Label | None = None
    description: Description | None = None
    tags: Annotated[list[Label], Field(max_length=50)] | None = None
    examples: Annotated[list[Description], Field(max_length=20)] | None = None


def _names_or_objects(skills: Any) -> Any:
    if isinstance(skills, list) and not all(isinstance(s, str | dict | NewSkill) for s in skills):
        raise ValueError("must hold strings, or objects with a `name`")
    return skills


Skills = Annotated[list[Label | NewSkill], Field(max_length=100), BeforeValidator(_names_or_objects)]


Account = Annotated[
    str,
    Field(
        max_length=255,
        pattern=PRINTABLE,
        description="Agents with the same one wait together at a usage limit. Empty text is none.",
    ),
]
TaskBudget = Annotated[Dollars, Field(description="A task of its that costs this much fails. 0 is no limit.")]


class NewAgent(Request):
    """An identity to register."""

    server_owned = both_spellings("active", "created_at", "token", "token_id", "wait")
    refuses = [{"properties": {"name": {"pattern": f"^{SERVER_PREFIX}"}}}]

    name: Name
    kind: Kind = Kind.AGENT
    description: Description | None = None
    skills: Skills = []
    account: Account | None = None
    task_budget_usd: TaskBudget | None = None

    @field_validator("name")
    @classmethod
    def _not_the_servers(cls, name: AgentName) -> AgentName:
        if name.startswith(SERVER_PREFIX):
            raise ValueError(f"starts with `{SERVER_PREFIX}`, which is the server's own; choose another")
        return name


class AgentChange(Request):
    """Changes what is given, and keeps the rest."""

    server_owned = both_spellings("name", "active", "created_at", "wait")

    description: Annotated[Description | None, Field(description="Empty text removes it.")] = None
    skills: Skills | None = None
    account: Account | None = None
    task_budget_usd: TaskBudget | None = None
