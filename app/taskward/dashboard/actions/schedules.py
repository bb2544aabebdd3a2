"""The controls of schedules."""

import re
from typing import Any

from starlette.datastructures import MultiDict

from taskward import wire
from taskward.calls.service import Call
from taskward.dashboard.actions.controls import Control, given, on
from taskward.dashboard.actions.runs import budget_in
from taskward.domain.refusals import invalid
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.services.dashboard.schedules import forms
from taskward.services.schedules import schedules
from taskward.web.context import RequestContext

_INTERVAL = re.compile(r"(?:every\s+)?([0-9]{1,9})?\s*([a-z]+?)s?")
_UNITS = {
    **dict.fromkeys(["s", "sec", "second"], 1),
    **dict.fromkeys(["m", "min", "minute"], 60),
    **dict.fromkeys(["h", "hr", "hour"], 3600),
    **dict.fromkeys(["d", "day"], 86_400),
    **dict.fromkeys(["w", "week"], 7 * 86_400),
}


def timing_of(typed: str, timezone: str | None) -> dict[str, Any]:
    """One field takes both a cron line and an interval, such as `15m` or `every 6 hours`."""
    words = typed.strip().lower()
    # Without this, `15ms` would read as 15 minutes.
    if (found := _INTERVAL.fullmatch(words)) and found[2] in _UNITS and not re.search(r"[0-9\s]ms$", words):
        return {"everySeconds": int(found[1] or 1) * _UNITS[found[2]]}
    if re.match(r"[a-z]+(\s|$)|[0-9.,:]+\s*[a-z]*$|$", words):
        raise invalid("cron", "must be a cron line, such as `0 2 * * *`, or an interval, such as `6 hours`")
    return {"cron": typed, "timezone": timezone}


def _add(http: RequestContext, form: MultiDict) -> Call[Any]:
    named = ScheduleName.parse({"name": form.get("name", "").strip()})
    if "team" in form:
        kind, fields = "run", given(form, "goal", "team", budgetUsd=budget_in(form))
    else:
        trimmed = {name: form.get(name, "").strip() or None for name in ("subject", "queue")}
        kind, fields = "task", given(form, "to", "body") | trimmed
    what = {kind: {name: value for name, value in fields.items() if value is not None}}
    when = timing_of(form.get("cron", ""), form.get("timezone"))
    request = ScheduleSettings.parse(given(form, "overlap", "catchUp") | when | what)
    return forms.add.bind(http.caller, named, request)


def _trigger(form: MultiDict) -> TriggerRequest:
    return TriggerRequest.parse({"overlap": "allow" if "anyway" in form else None})


def _page_of_work(slot: wire.Slot) -> tuple[str, str]:
    return ("runs", slot.run_id) if slot.run_id else ("tasks", str(slot.task_id))


CONTROLS = {
    "add-schedule": Control(_add, required=("name", "cron"), leads_to=lambda new: ("schedules", new.name)),
    "pause-schedule": Control(on(schedules.pause_schedule)),
    "resume-schedule": Control(on(schedules.resume_schedule)),
    "trigger-schedule": Control(on(forms.fire_now, _trigger), leads_to=_page_of_work),
    "delete-schedule": Control(on(schedules.delete_schedule), leads_to=lambda _: ("schedules",)),
}
