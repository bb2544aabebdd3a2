"""Schedules, which send a task or start a run at set times."""

from fastapi import Response

from taskward import wire
from taskward.domain.fields import Nothing, PageRequest
from taskward.domain.schedules.requests import ScheduleName, ScheduleSettings, TriggerRequest
from taskward.routers.table import Routes
from taskward.services.schedules import schedules
from taskward.web.identity import Authenticated
from taskward.wire import Code

route = Routes("Schedules")

_SCHEDULE = "/v1/schedules/{name:text}"


@route("PUT", _SCHEDULE, body=ScheduleSettings, reply=wire.Schedule, refusals=[Code.UNKNOWN_RECIPIENT])
async def put_schedule(http: Authenticated) -> Response:
    """Sets up a schedule, or replaces its settings. It then acts for the caller. For operators."""
    named = ScheduleName.parse(http.request.path_params)
    return http.reply(await http.run(schedules.put_schedule, named, await http.body(ScheduleSettings)))


@route("GET", _SCHEDULE, reply=wire.Schedule)
async def get_schedule(http: Authenticated) -> Response:
    """Reads a schedule, with its next times and its recent slots. For operators and observers."""
    return http.reply(await http.run(schedules.get_schedule, http.path("name")))


@route("DELETE", _SCHEDULE, reply=None, status=204)
async def delete_schedule(http: Authenticated) -> Response:
    """Deletes a schedule. The tasks and runs that it made go on. For operators."""
    await http.run(schedules.delete_schedule, http.path("name"))
    return http.reply(None)


@route("GET", "/v1/schedules", query=PageRequest, reply=wire.Page[wire.Schedule])
async def list_schedules(http: Authenticated) -> Response:
    """Lists schedules by name. For operators and observers."""
    return http.reply(await http.run(schedules.list_schedules, http.query(PageRequest)))


@route("POST", f"{_SCHEDULE}/pause", reply=wire.Schedule)
async def pause_schedule(http: Authenticated) -> Response:
    """No slot fires until the resume. What earlier slots made goes on. For operators."""
    await http.body(Nothing)
    return http.reply(await http.run(schedules.pause_schedule, http.path("name")))


@route("POST", f"{_SCHEDULE}/resume", reply=wire.Schedule)
async def resume_schedule(http: Authenticated) -> Response:
    """Goes on from now, and catches up nothing. For operators."""
    await http.body(Nothing)
    return http.reply(await http.run(schedules.resume_schedule, http.path("name")))


@route("POST", f"{_SCHEDULE}/trigger", body=TriggerRequest, reply=wire.Slot)
async def trigger_schedule(http: Authenticated) -> Response:
    """Adds a slot for now, even in a pause. Its `outcome` says whether it fired. For operators."""
    request = await http.body(TriggerRequest)
    return http.reply(await http.run(schedules.trigger_schedule, http.path("name"), request))
