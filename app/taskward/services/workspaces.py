"""Makes, lists and archives workspaces. Each service runs in `default`, which holds the list.

A workspace is made in three steps, since its store is outside that transaction: `reserve`, `build_store` and
`finish`. Until the last, it is not listed, and asking for the name again goes on from where it stopped.
"""

from taskward import wire
from taskward.calls.service import reads, writes
from taskward.domain import cursors
from taskward.domain.fields import PageRequest
from taskward.domain.identity.authority import Action
from taskward.domain.identity.caller import Caller
from taskward.domain.identity.workspaces import NewWorkspace, require_built_in_admin
from taskward.domain.names import ADMIN
from taskward.domain.refusals import Refusal, invalid, not_found
from taskward.repository.workspaces import workspaces
from taskward.services import access
from taskward.services.identity.agents import ensure_admin
from taskward.storage import migrations
from taskward.storage.database import Database
from taskward.storage.transaction import Transaction
from taskward.wire import Code
from taskward.wire.workspaces.names import DEFAULT


@writes(Action.MANAGE_WORKSPACES)
def reserve(tx: Transaction, caller: Caller, request: NewWorkspace) -> bool:
    """Says whether its store has yet to be built. A taken name is left to `finish`, which may be a replay."""
    require_built_in_admin(caller, tx.workspace)
    if request.name in _all(tx):
        return False
    if not workspaces.is_reserved(tx, request.name):
        if place := tx.store_of(request.name):
            advice = "Move that out of the way, or choose another name."
            raise Refusal(Code.NAME_TAKEN, f"{place} exists, and is no workspace of this server. {advice}")
        workspaces.reserve(tx, request.name)
    return True


def build_store(database: Database) -> None:
    migrations.create_store(database)
    with database.write() as tx:
        ensure_admin(tx)


@writes(Action.MANAGE_WORKSPACES)
def finish(tx: Transaction, caller: Caller, request: NewWorkspace) -> wire.Workspace:
    require_built_in_admin(caller, tx.workspace)
    if taken := _all(tx).get(request.name):
        state = "is archived. Restore it, or choose" if taken.archived_at else "exists already. Choose"
        raise Refusal(Code.NAME_TAKEN, f"The workspace `{taken.name}` {state} another name.")
    workspaces.set_ready(tx, request.name)
    return _load(tx, request.name)


@reads(Action.MANAGE_WORKSPACES)
def list_workspaces(tx: Transaction, caller: Caller, request: PageRequest) -> wire.Page[wire.Workspace]:
    require_built_in_admin(caller, tx.workspace)
    after = cursors.name(request.cursor) or ""
    found = [each for name, each in sorted(_all(tx).items()) if name > after]
    return cursors.page_by_name(found, request.limit, lambda each: each.name)


@reads(Action.MANAGE_WORKSPACES)
def get_workspace(tx: Transaction, caller: Caller, name: str) -> wire.Workspace:
    require_built_in_admin(caller, tx.workspace)
    return _load(tx, name)


@writes(Action.MANAGE_WORKSPACES)
def set_archived(tx: Transaction, caller: Caller, name: str, archived: bool) -> wire.Workspace:
    require_built_in_admin(caller, tx.workspace)
    workspace = _load(tx, name)
    if archived and workspace.name == DEFAULT:
        raise invalid("name", "can't be `default`, which holds the list of workspaces")
    if archived != bool(workspace.archived_at):
        workspaces.set_archived(tx, workspace.name, tx.now if archived else None)
    return _load(tx, name)


def _all(tx: Transaction) -> dict[str, wire.Workspace]:
    return workspaces.every(tx) | {DEFAULT: wire.Workspace(DEFAULT, access.load_agent(tx, ADMIN).created_at)}


def _load(tx: Transaction, spelling: str) -> wire.Workspace:
    if (found := _all(tx).get(spelling.lower())) is None:
        raise not_found("workspace", spelling)
    return found
