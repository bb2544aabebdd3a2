"""Workspaces. Every route here is for the built-in `admin` alone."""

from contextlib import suppress

import msgspec
from fastapi import Response
from msgspec.structs import replace

from taskward import wire
from taskward.domain.fields import Nothing, PageRequest
from taskward.domain.identity.workspaces import NewWorkspace
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Unavailable, invalid, not_found
from taskward.engine.workspaces.current import WORKSPACE
from taskward.routers.table import Routes
from taskward.services import workspaces
from taskward.services.identity import agents
from taskward.web.context import RequestContext
from taskward.web.identity import Authenticated
from taskward.web.workspaces import workspaces_of
from taskward.wire import Code

route = Routes("Workspaces")

_WORKSPACE = "/v1/workspaces/{name:text}"


@route(
    "POST",
    "/v1/workspaces",
    body=NewWorkspace,
    reply=wire.WorkspaceAccess,
    status=201,
    refusals=[Code.NAME_TAKEN, Code.FENCED],
)
async def create_workspace(http: Authenticated) -> Response:
    """Makes a workspace, and shows its first operator's token once. For the built-in `admin`."""
    request = await http.body(NewWorkspace)
    # Bound first, so that a bad query or key is refused before anything is made.
    finishing = http.bind(workspaces.finish, request)
    if await http.runtime.run(workspaces.reserve.bind(http.caller, request)):
        await workspaces_of(http.request).build_store(request.name)
    return http.reply(await _with_token(http, await http.runtime.run(finishing)), 201)


@route("GET", "/v1/workspaces", query=PageRequest, reply=wire.Page[wire.Workspace])
async def list_workspaces(http: Authenticated) -> Response:
    """Lists workspaces by name, archived ones too. For the built-in `admin`."""
    page = await http.run(workspaces.list_workspaces, http.query(PageRequest))
    return http.reply(replace(page, items=[*map(workspaces_of(http.request).with_fault, page.items)]))


@route("GET", _WORKSPACE, reply=wire.Workspace)
async def get_workspace(http: Authenticated) -> Response:
    """Reads a workspace. For the built-in `admin`."""
    workspace = await http.run(workspaces.get_workspace, http.path("name"))
    return http.reply(workspaces_of(http.request).with_fault(workspace))


@route("POST", f"{_WORKSPACE}/tokens", reply=wire.WorkspaceAccess, status=201, refusals=[Code.FENCED])
async def issue_workspace_token(http: Authenticated) -> Response:
    """Issues another token of its first operator, as when that was lost. For the built-in `admin`."""
    await http.body(Nothing)
    return http.reply(
        await _with_token(http, await http.run(workspaces.get_workspace, http.path("name"))), 201
    )


@route("POST", f"{_WORKSPACE}/archive", reply=wire.Workspace)
async def archive_workspace(http: Authenticated) -> Response:
    """Its tokens and timers stop working, and nothing is deleted. For the built-in `admin`."""
    return await _set_archived(http, archived=True)


@route("POST", f"{_WORKSPACE}/restore", reply=wire.Workspace)
async def restore_workspace(http: Authenticated) -> Response:
    """Undoes an archiving. To its work, the time between was downtime. For the built-in `admin`."""
    return await _set_archived(http, archived=False)


async def _set_archived(http: RequestContext, *, archived: bool) -> Response:
    await http.body(Nothing)
    workspace = await http.run(workspaces.set_archived, http.path("name"), archived)
    await (host := workspaces_of(http.request)).read_list()
    if not archived:
        # So that the reply has the fault, if it doesn't open.
        with suppress(Unavailable):
            await host.named(workspace.name)
        WORKSPACE.set(http.runtime.workspace)
    return http.reply(host.with_fault(workspace))


async def _with_token(http: RequestContext, workspace: wire.Workspace) -> wire.WorkspaceAccess:
    if workspace.archived_at is not None:
        raise invalid("name", f"is `{workspace.name}`, which is archived; restore it first")
    runtime = await workspaces_of(http.request).named(workspace.name)
    # The request is still one of `default`, and so are its lines in the log.
    WORKSPACE.set(http.runtime.workspace)
    if runtime is None:
        raise not_found("workspace", workspace.name)
    http.set_key_apart()
    issued = await runtime.run(http.bind(agents.issue_token, ADMIN))
    return wire.WorkspaceAccess(**msgspec.structs.asdict(workspace), operator=ADMIN, token=issued.token)
