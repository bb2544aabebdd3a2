"""Schedules, which send a task or start a run at set times."""

from collections.abc import Mapping
from types import NoneType
from typing import Any

from taskward.client.calls import Routes
from taskward.client.encoding import segment
from taskward.client.plans import Feed, Plan, feed, route
from taskward.wire import CatchUp, Overlap, Page, Schedule, Slot


class ScheduleRoutes(Routes):
    @route
    def put_schedule(
        self,
        name: str,
        *,
        cron: str | None = None,
        timezone: str | None = None,
        every_seconds: int | None = None,
        task: Mapping[str, Any] | None = None,
        run: Mapping[str, Any] | None = None,
        overlap: Overlap | str | None = None,
        catch_up: CatchUp | str | None = None,
        paused: bool | None = None,
    ) -> Plan[Schedule]:
        """Adds a schedule, or replaces its settings. For operators.

        Give `cron` with a `timezone`, or `every_seconds`; and `task` with the arguments of `send`, or `run`
        with those of `start_run`.
        """
        when = {"cron": cron, "timezone": timezone, "every_seconds": every_seconds}
        what = {"task": None if task is None else dict(task), "run": None if run is None else dict(run)}
        body = {**when, **what, "overlap": overlap, "catch_up": catch_up, "paused": paused}
        return self._api.call("PUT", _path(name), Schedule, body)

    @route
    def get_schedule(self, name: str) -> Plan[Schedule]:
        return self._api.call("GET", _path(name), Schedule)

    @feed
    def list_schedules(self) -> Feed[Schedule]:
        return self._api.pages("/v1/schedules", Page[Schedule], {})

    @route
    def delete_schedule(self, name: str) -> Plan[None]:
        """The tasks and runs that it made go on."""
        return self._api.call("DELETE", _path(name), NoneType)

    @route
    def pause_schedule(self, name: str) -> Plan[Schedule]:
        return self._api.call("POST", _path(name, "/pause"), Schedule, {})

    @route
    def resume_schedule(self, name: str) -> Plan[Schedule]:
        """Goes on from now, and catches up nothing."""
        return self._api.call("POST", _path(name, "/resume"), Schedule, {})

    @route
    def trigger_schedule(
        self, name: str, *, overlap: Overlap | str | None = None, idempotency_key: str | None = None
    ) -> Plan[Slot]:
        """Adds a slot for now. Its `outcome` says whether it fired; `overlap="allow"` prevents a skip."""
        return self._api.call(
            "POST", _path(name, "/trigger"), Slot, {"overlap": overlap}, key=idempotency_key
        )


def _path(name: str, action: str = "") -> str:
    return f"/v1/schedules/{segment(name)}{action}"
