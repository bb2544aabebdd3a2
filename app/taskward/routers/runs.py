"""Runs, with their turns and certificates."""

from fastapi import Response

from taskward import wire
from taskward.calls.service import Service
from taskward.domain.fields import Nothing, PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.runs.landing import NewRepository
from taskward.domain.runs.run import (
    CompletionRequest,
    NewRun,
    RunMessage,
    RunPageRequest,
    TurnChange,
    TurnRequest,
)
from taskward.routers.table import TRACED, Routes
from taskward.services import messages
from taskward.services.runs import certificates, runs, turns
from taskward.web.identity import Authenticated
from taskward.web.waiting import polls
from taskward.wire import Code

route = Routes("Runs")

_RUN = "/v1/runs/{id:text}"


async def _change_run(http: Authenticated, service: Service[[str], wire.Run]) -> Response:
    await http.body(Nothing)
    return http.reply(await http.run(service, http.path("id")))


@route(
    "POST",
    "/v1/runs",
    body=NewRun,
    headers=TRACED,
    reply=wire.Run,
    status=201,
    refusals=[Code.UNKNOWN_RECIPIENT, Code.BRANCH_TAKEN, Code.NOT_FOUND],
)
async def start_run(http: Authenticated) -> Response:
    """Starts a team's attempt at one goal. For operators."""
    return http.reply(await http.run(runs.start_run, await http.body(NewRun)), 201)


@route("GET", "/v1/runs", query=RunPageRequest, reply=wire.Page[wire.Run])
async def list_runs(http: Authenticated) -> Response:
    """Lists the runs that the caller may see, newest first."""
    return http.reply(await http.run(runs.list_runs, http.query(RunPageRequest)))


@route("GET", _RUN, reply=wire.Run)
async def get_run(http: Authenticated) -> Response:
    """Reads a run."""
    return http.reply(await http.run(runs.get_run, http.path("id")))


@route(
    "PUT",
    f"{_RUN}/repository",
    body=NewRepository,
    reply=wire.Run,
    refusals=[Code.OTHER_REPOSITORY, Code.BRANCH_TAKEN, Code.RUN_CLOSED],
)
async def set_repository(http: Authenticated) -> Response:
    """Gives a run its repository: once, and before its first task. For operators."""
    return http.reply(await http.run(runs.set_repository, http.path("id"), await http.body(NewRepository)))


@route("POST", f"{_RUN}/pause", reply=wire.Run, refusals=[Code.RUN_CLOSED])
async def pause_run(http: Authenticated) -> Response:
    """Allows no new claim or turn. What is running goes on. For operators."""
    return await _change_run(http, runs.pause_run)


@route("POST", f"{_RUN}/stop", reply=wire.Run, refusals=[Code.RUN_CLOSED])
async def stop_run(http: Authenticated) -> Response:
    """Pauses, and hands every Working task off to a replacement. For operators."""
    return await _change_run(http, runs.stop_run)


@route("POST", f"{_RUN}/resume", reply=wire.Run, refusals=[Code.RUN_CLOSED, Code.OVER_BUDGET])
async def resume_run(http: Authenticated) -> Response:
    """Starts a new generation, voids an open turn, and clears the need for attention. For operators."""
    return await _change_run(http, runs.resume_run)


@route("POST", f"{_RUN}/archive", reply=wire.Run, refusals=[Code.RUN_CLOSED])
async def archive_run(http: Authenticated) -> Response:
    """Abandons the run: cancels its live tasks, and certifies it `cancelled`. For operators."""
    return await _change_run(http, certificates.archive_run)


@route(
    "POST", f"{_RUN}/messages", body=RunMessage, reply=wire.Message, status=201, refusals=[Code.RUN_CLOSED]
)
async def message_run(http: Authenticated) -> Response:
    """Tells the coordinator something, which wakes it and clears the need for attention. For operators."""
    return http.reply(await http.run(messages.message_run, http.path("id"), await http.body(RunMessage)), 201)


@route(
    "POST",
    f"{_RUN}/turns",
    body=TurnRequest,
    reply=wire.OpenedTurn,
    status=201,
    otherwise=(204, None),
    refusals=[Code.TURN_OPEN, Code.RUN_CLOSED, Code.FENCED, Code.ACCOUNT_WAITING],
)
async def open_turn(http: Authenticated) -> Response:
    """Opens the coordinator's next turn if the run has facts that no ended turn has seen, or answers 204."""
    request, run_id = await http.body(TurnRequest), http.path("id")
    call = http.bind(turns.open_turn, run_id, request)
    return http.reply(await http.while_connected(polls.turn(http.runtime, call, run_id, request.wait)), 201)


@route("GET", f"{_RUN}/turns", query=PageRequest, reply=wire.Page[wire.Turn])
async def list_turns(http: Authenticated) -> Response:
    """Lists a run's turns, oldest first."""
    return http.reply(await http.run(turns.list_turns, http.path("id"), http.query(PageRequest)))


@route("PATCH", _RUN + "/turns/{turnId:text}", body=TurnChange, reply=wire.Turn, refusals=[Code.FENCED])
async def change_turn(http: Authenticated) -> Response:
    """Ends a turn, or renews its lease. It takes the coordinator's own token, not the turn's."""
    change = await http.body(TurnChange)
    return http.reply(await http.run(turns.change_turn, http.path("id"), http.path("turnId"), change))


@route(
    "GET",
    f"{_RUN}/observation",
    reply=wire.Observation,
    refusals=[Code.COORDINATOR_NO_NEW_WORK_FACTS],
    action=Action.OBSERVE,
)
async def observe_run(http: Authenticated) -> Response:
    """Gives a turn's token a new observation if the revision has changed. A second refusal ends the turn."""
    return http.reply(await http.run(turns.observe, http.path("id")))


@route(
    "POST",
    f"{_RUN}/completion",
    body=CompletionRequest,
    reply=wire.Certificate,
    status=201,
    otherwise=(200, wire.Certificate),
    refusals=[Code.NOT_DELIVERABLE],
    action=Action.REQUEST_COMPLETION,
)
async def request_completion(http: Authenticated) -> Response:
    """Asks the server to check the run and close it. A closed run answers 200 with its certificate."""
    request = await http.body(CompletionRequest)
    completion = await http.run(certificates.request_completion, http.path("id"), request)
    return http.reply(completion.certificate, 201 if completion.issued_now else 200)


@route("GET", f"{_RUN}/certificate", reply=wire.Certificate)
async def get_certificate(http: Authenticated) -> Response:
    """Reads the certificate of a run that has closed."""
    return http.reply(await http.run(certificates.get_certificate, http.path("id")))
