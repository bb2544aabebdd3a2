"""Declares MCP tools. Each names the actions that it needs, and takes a request model as REST does."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Annotated, Any, Final, TypeVar, get_type_hints

from pydantic import AfterValidator, Field
from pydantic.alias_generators import to_camel

from taskward.domain.content import check_nesting
from taskward.domain.fields import Label, Request
from taskward.domain.identity import authority
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.refusals import Refusal, invalid, quoted
from taskward.mcp import leases
from taskward.mcp.arguments import understood
from taskward.web import heavy_work
from taskward.web.context import RequestContext

# Clients give up on a call after 60 seconds.
LONGEST_WAIT: Final = 45
_LARGEST_PAGE: Final = 30

Wait = Annotated[
    float,
    Field(ge=0, description=f"Seconds to wait if there is nothing yet, at most {LONGEST_WAIT}."),
    AfterValidator(lambda seconds: min(seconds, LONGEST_WAIT)),
]
Limit = Annotated[
    int,
    Field(ge=1, description=f"How many items to return, at most {_LARGEST_PAGE}."),
    AfterValidator(lambda items: min(items, _LARGEST_PAGE)),
]
TaskId = Annotated[Label, Field(description="The task's `id`.")]

Run = TypeVar("Run", bound=Callable[[RequestContext, Any], Awaitable[object]])


class Effect(Enum):
    """What a tool can do to what is stored. MCP calls any write that does not only add "destructive"."""

    READS = auto()
    ADDS = auto()
    CHANGES = auto()


@dataclass(frozen=True)
class Tool:
    run: Callable[[RequestContext, Any], Awaitable[object]]
    # The caller needs all of these: the service's action, and any that limits the tool further.
    actions: tuple[Action, ...]
    # The request's fields that are arguments, with descriptions. A blank one keeps the field's own.
    takes: Mapping[str, str]
    effect: Effect
    # Repeating a call with the same arguments changes nothing more.
    idempotent: bool

    @property
    def name(self) -> str:
        return f"taskward_{self.run.__name__}"

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.run) or "").split())

    @cached_property
    def shape(self) -> type[Request]:
        shape: type[Request] = get_type_hints(self.run)["request"]
        return shape

    @cached_property
    def schema(self) -> dict[str, Any]:
        """What a model is shown."""
        return self._schema(without=("minLength", "maxLength", "pattern"))

    @cached_property
    def _full_schema(self) -> dict[str, Any]:
        return self._schema(without=())

    def _schema(self, without: tuple[str, ...]) -> dict[str, Any]:
        whole = self.shape.model_json_schema()
        properties = {
            name: _plain(whole["properties"][name], whole.get("$defs", {}), without)
            | ({"description": d} if d else {})
            for name, d in self.takes.items()
        }
        return {"type": "object", "properties": properties, "required": whole.get("required", [])}

    def open_to(self, caller: Caller) -> bool:
        return all(action in authority.actions_of(caller) for action in self.actions)

    def parse(self, arguments: dict[str, Any], max_nesting: int) -> Request:
        for name in arguments:
            ignored = name in self.shape.server_owned and name not in self.shape.model_fields
            if to_camel(name) not in self.takes and name not in self.takes and not ignored:
                raise invalid(
                    quoted(name), f"is not an argument; the known ones are: {', '.join(self.takes)}"
                )
        check_nesting(arguments, max_nesting)
        meant = understood(arguments, self._full_schema)
        check_nesting(meant, max_nesting)
        try:
            return self.shape.parse(meant)
        except Refusal:
            # An empty text may have been meant, as when it is all that an artifact holds.
            with suppress(Refusal):
                return self.shape.parse(understood(arguments, self._full_schema, keep_empty_text=True))
            raise

    async def call(self, http: RequestContext, arguments: dict[str, Any]) -> object:
        for action in self.actions:
            authority.require(http.caller, action)
        request = await heavy_work.run(
            http.values, self.parse, arguments, http.runtime.database.limits.nesting
        )
        http.fingerprint_body_as([self.name, arguments])
        if task_id := getattr(request, "task_id", None):
            await leases.renew(http, task_id, getattr(request, "fence", None))
        return await self.run(http, request)


class Tools(list[Tool]):
    """A module's tools. As a decorator it adds one, whose docstring is what the model reads."""

    def __call__(
        self,
        *actions: Action,
        takes: Mapping[str, str],
        effect: Effect = Effect.CHANGES,
        idempotent: bool = False,
    ) -> Callable[[Run], Run]:
        def add(run: Run) -> Run:
            self.append(Tool(run, actions, takes, effect, idempotent))
            return run

        return add


def _plain(schema: dict[str, Any], definitions: dict[str, Any], without: tuple[str, ...]) -> dict[str, Any]:
    """Removes references, titles and unions with null, which cost tokens and which some models refuse."""
    plain = {
        key: value
        for key, value in schema.items()
        if key not in ("$ref", "anyOf", "title", "examples", *without)
        and not (key == "default" and value in (None, []))
    }
    if "$ref" in schema:
        plain = _plain(definitions[schema["$ref"].rpartition("/")[2]], definitions, without) | plain
    if "anyOf" in schema:
        (only,) = (option for option in schema["anyOf"] if option.get("type") != "null")
        plain = _plain(only, definitions, without) | plain
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions, without)
    if "properties" in schema:
        plain["properties"] = {
            name: _plain(part, definitions, without) for name, part in schema["properties"].items()
        }
    return plain
