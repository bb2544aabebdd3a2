"""Runs, their coordinators' turns, their certificates, and what needs a person."""

from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any, TypedDict, Unpack, cast

from taskward.client.calls import LARGEST_PAGE, Routes, polls
from taskward.client.encoding import segment
from taskward.client.endpoint import trace_headers
from taskward.client.plans import Emit, Feed, Plan, feed, route
from taskward.wire import (
    Attention,
    Certificate,
    Message,
    Observation,
    OpenedTurn,
    Outcome,
    Page,
    Run,
    RunState,
    Turn,
    TurnState,
    Wake,
)

_TURN_OR_NONE = cast("type[Any]", OpenedTurn | None)


class Rules(TypedDict, total=False):
    max_attempts: int | None
    accept_late_release: bool | None
    require_check: bool | None
    max_turns: int | None
    wake: Wake | str | None
    budget_usd: float | None


class RunRoutes(Routes):
    @route
    def start_run(
        self,
        goal: str,
        *,
        coordinator: str | None = None,
        members: Sequence[str] | None = None,
        team: str | None = None,
        repository: Mapping[str, str | None] | None = None,
        follows: str | None = None,
        idempotency_key: str | None = None,
        **rules: Unpack[Rules],
    ) -> Plan[Run]:
        """Starts an attempt at one goal, by a `team`, or by a `coordinator` and `members`. For operators.

        `repository` has the keys `branch`, `base` and `check`. With `follows`, the id of a closed run,
        `goal` is feedback on that run.
        """
        who = {"coordinator": coordinator, "members": members, "team": team, "follows": follows}
        body = {"goal": goal, **who, "repository": None if repository is None else dict(repository), **rules}
        return self._api.call("POST", "/v1/runs", Run, body, headers=trace_headers(), key=idempotency_key)

    @route
    def set_repository(self, run_id: str, *, branch: str, base: str, check: str | None = None) -> Plan[Run]:
        """Gives a run its repository, before its first task. Other values later raise `OtherRepository`."""
        body = {"branch": branch, "base": base, "check": check}
        return self._api.call("PUT", _path(run_id, "/repository"), Run, body)

    @route
    def get_run(self, run_id: str) -> Plan[Run]:
        return self._api.call("GET", _path(run_id), Run)

    @feed
    def list_runs(
        self,
        *,
        state: RunState | str | Sequence[RunState | str] | None = None,
        team: str | None = None,
        short_id: str | None = None,
        standing_by: bool | None = None,
        limit: int | None = None,
    ) -> Feed[Run]:
        """Every run that matches, newest first, or the first `limit` of them."""
        query = {"state": state, "team": team, "short_id": short_id, "standing_by": standing_by}
        return self._api.pages("/v1/runs", Page[Run], query, limit)

    @route
    def pause_run(self, run_id: str) -> Plan[Run]:
        """Allows no new claim or turn. What is running goes on."""
        return self._api.call("POST", _path(run_id, "/pause"), Run)

    @route
    def stop_run(self, run_id: str) -> Plan[Run]:
        """Pauses, and hands every Working task off to a replacement."""
        return self._api.call("POST", _path(run_id, "/stop"), Run)

    @route
    def resume_run(self, run_id: str) -> Plan[Run]:
        """Starts a new generation, voids an open turn, and clears the need for attention."""
        return self._api.call("POST", _path(run_id, "/resume"), Run)

    @route
    def archive_run(self, run_id: str) -> Plan[Run]:
        """Abandons the run: cancels its live tasks, and certifies it `cancelled`."""
        return self._api.call("POST", _path(run_id, "/archive"), Run)

    @route
    def message_run(self, run_id: str, body: str) -> Plan[Message]:
        """An operator tells the coordinator something, which wakes it."""
        return self._api.call("POST", _path(run_id, "/messages"), Message, {"body": body})

    @route
    def open_turn(
        self, run_id: str, *, wait: float | None = 0, lease_seconds: float | None = None
    ) -> Plan[OpenedTurn | None]:
        """The coordinator's next turn, or None if there was no news in `wait` seconds (None is for ever)."""
        for seconds in polls(wait):
            body = {"wait": seconds, "lease_seconds": lease_seconds}
            turn: OpenedTurn | None = yield from self._api.call(
                "POST", _path(run_id, "/turns"), _TURN_OR_NONE, body, wait=seconds
            )
            if turn is not None:
                return turn
        return None

    @route
    def renew_turn(self, run_id: str, turn_id: str) -> Plan[Turn]:
        """Renews a turn's lease, or raises `Fenced`. It takes the coordinator's own token."""
        return self._api.call("PATCH", _path(run_id, f"/turns/{segment(turn_id)}"), Turn, {})

    @route
    def end_turn(
        self,
        run_id: str,
        turn_id: str,
        notes: str | None = None,
        *,
        failed: bool = False,
        reason: str | None = None,
        needs_human: bool = False,
    ) -> Plan[Turn]:
        """Ends a turn, with the coordinator's own token. The facts of a `failed` one trigger again.

        With `needs_human`, they do so only after an operator has resumed the run.
        """
        state = TurnState.FAILED if failed else TurnState.ENDED
        body = {"state": state, "notes": notes, "reason": reason, "needs_human": needs_human or None}
        return self._api.call("PATCH", _path(run_id, f"/turns/{segment(turn_id)}"), Turn, body)

    @feed
    def list_turns(self, run_id: str) -> Feed[Turn]:
        """A run's turns, oldest first."""
        return self._api.pages(_path(run_id, "/turns"), Page[Turn], {})

    @route
    def observe(self, run_id: str) -> Plan[Observation]:
        """A turn's new observation. The second `CoordinatorNoNewWorkFacts` ends the turn."""
        return self._api.call("GET", _path(run_id, "/observation"), Observation, once=True)

    @route
    def complete_run(
        self,
        run_id: str,
        work_revision: int | None = None,
        *,
        summary: str | None = None,
        outcome: Outcome | str | None = None,
    ) -> Plan[Certificate]:
        """Asks to close the run, or raises `NotDeliverable`. A closed run gives its certificate."""
        body = {"work_revision": work_revision, "summary": summary, "outcome": outcome}
        return self._api.call("POST", _path(run_id, "/completion"), Certificate, body)

    @route
    def get_certificate(self, run_id: str) -> Plan[Certificate]:
        return self._api.call("GET", _path(run_id, "/certificate"), Certificate)

    @feed
    def list_attention(self, *, wait: float | None = 0) -> Feed[Attention]:
        """What needs a person, oldest first. While there is nothing it waits up to `wait` seconds."""
        for seconds in polls(wait):
            query = {"wait": seconds or None, "limit": LARGEST_PAGE}
            page = yield from self._api.call(
                "GET", "/v1/attention", Page[Attention], query=query, wait=seconds
            )
            for item in page.items:
                yield Emit(item)
            if page.has_more:
                yield from self._api.pages("/v1/attention", Page[Attention], {}, cursor=page.next_cursor)
            if page.items:
                return

    @route
    def dismiss_failures(self, agent: str) -> Plan[None]:
        """Takes the agent's failures so far off the attention list."""
        return self._api.call("DELETE", f"/v1/attention/failures/{segment(agent)}", NoneType)


def _path(run_id: str, rest: str = "") -> str:
    return f"/v1/runs/{segment(run_id)}{rest}"
