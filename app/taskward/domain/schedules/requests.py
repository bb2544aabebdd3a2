"""The requests that set up and trigger a schedule."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.alias_generators import to_camel

from taskward import wire
from taskward.domain.combinations import ABSENT, GIVEN, NO_ITEMS, combination
from taskward.domain.fields import MAX_SECONDS, Flag, Name, Request, both_spellings, whole_number
from taskward.domain.runs.run import NewRun
from taskward.domain.schedules.cron import line, zone
from taskward.domain.schedules.timing import Cron, Interval, Timing
from taskward.domain.tasks.requests import NewTask
from taskward.wire import CatchUp, Overlap

# Fields that would be right for one slot at most, each with what to do instead.
_ONE_OFF = {
    "expires_at": "give `ttlSeconds`, which counts from each slot",
    "run_id": "schedule a `run` instead",
    "depends_on": "schedule a `run`, whose coordinator orders its tasks",
    "repository": "give a `team`, and `taskward up` makes a fresh branch for each run",
    "follows": "put all of the goal in `goal`",
}


def _is_repeatable(request: Request) -> Request:
    for name, advice in _ONE_OFF.items():
        if getattr(request, name, None):
            raise ValueError(f"has `{to_camel(name)}`, which would not hold for every slot; {advice}")
    return request


def _template_with(template: str, name: str) -> dict[str, Any]:
    has_it = {"type": "object", "not": combination(**{name: NO_ITEMS})}
    return {"required": [template], "properties": {template: has_it}}


class ScheduleName(Request):
    name: Name


class ScheduleSettings(Request):
    """When to fire, by `cron` or `everySeconds`; and what to make, a `task` or a `run`."""

    server_owned = both_spellings(
        "name", *wire.Schedule.__struct_fields__[wire.Schedule.__struct_fields__.index("next_at") :]
    )
    refuses = [
        combination(cron=ABSENT, every_seconds=ABSENT),
        combination(cron=GIVEN, every_seconds=GIVEN),
        combination(timezone=GIVEN, every_seconds=GIVEN),
        combination(task=ABSENT, run=ABSENT),
        combination(task=GIVEN, run=GIVEN),
        *(_template_with("task" if name in NewTask.model_fields else "run", name) for name in _ONE_OFF),
    ]

    cron: Annotated[
        Annotated[str, Field(max_length=1000), AfterValidator(line)] | None,
        Field(description="Five fields, or a nickname such as `@daily`.", examples=["0 2 * * *"]),
    ] = None
    timezone: Annotated[
        Annotated[str, Field(max_length=100), AfterValidator(zone)] | None,
        Field(description="The zone of `cron`, such as `America/New_York`. By default `UTC`."),
    ] = None
    every_seconds: Annotated[int, *whole_number(1, MAX_SECONDS)] | None = None
    task: Annotated[NewTask, AfterValidator(_is_repeatable)] | None = None
    run: Annotated[NewRun, AfterValidator(_is_repeatable)] | None = None
    overlap: Overlap = Overlap.SKIP
    catch_up: CatchUp = CatchUp.LATEST
    paused: Annotated[Flag | None, Field(description="Left out, it stays as it is.")] = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.cron is None) == (self.every_seconds is None):
            raise ValueError("must say when to fire; give exactly one of `cron` and `everySeconds`")
        if self.timezone is not None and self.cron is None:
            raise ValueError("has a `timezone`, which only `cron` uses; leave it out")
        if (self.task is None) == (self.run is None):
            raise ValueError("must say what to make; give exactly one of `task` and `run`")
        return self

    @property
    def timing(self) -> Timing:
        return Cron(self.cron, self.timezone or "UTC") if self.cron else Interval(self.every_seconds or 0)


class TriggerRequest(Request):
    """Fires a slot now, apart from the set times."""

    overlap: Annotated[Overlap | None, Field(description="For this slot, in place of the schedule's.")] = None
