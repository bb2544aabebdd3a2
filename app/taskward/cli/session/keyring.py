"""Saves tokens and fences in the home folder, so that users need not copy them between commands."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from taskward.cli.output.failures import Failure, Status
from taskward.client import Client
from taskward.client.endpoint import Address, under_runner
from taskward.client.errors import Forbidden, NameTaken, NotFound, Unauthorized
from taskward.home import Home, own_workspace, read_line, write_line
from taskward.variables import read_variable
from taskward.wire import Task
from taskward.wire.workspaces.names import DEFAULT


class Keyring:
    """The saved tokens and fences of one workspace of one server. No other is ever sent its tokens."""

    def __init__(self, address: Address) -> None:
        # The server started from this home keeps its tokens when its port changes.
        own = address == Address.of_home()
        server = "local" if own else _digest(f"{address.scheme} {address.host} {address.port} {address.path}")
        self._folder = Home.locate().records() / "servers" / server

    def act_as(self, name: str, connect: Callable[..., Client]) -> Client:
        """A client for that identity. `connect` takes a token, or None for the caller's own."""
        if under_runner():
            raise Failure("Under a runner a command acts only as its task. Leave out --as.", Status.USAGE)
        file = self._token_file(name)
        if kept := read_line(file):
            if _may_have_lost_its_workspace(read_variable("TASKWARD_TOKEN")):
                connect(token=None).me()
            client = connect(kept)
            with suppress(Unauthorized):
                client.me()
                return client
            # The token is revoked, or the database is new. Keep the file if another process has replaced it.
            if read_line(file) == kept:
                file.unlink(missing_ok=True)

        caller = connect(token=None)
        if caller.me().name == name.lower():
            return caller
        try:
            token, token_id = _issue_token(caller, name)
        except Forbidden:
            raise Failure(
                f"--as {name} needs an operator's token the first time. "
                f"Set TASKWARD_TOKEN to one, or to a token of {name} and leave out --as."
            ) from None
        # If several processes race here, the first to write wins, and the others revoke their tokens.
        if (winner := write_line(file, token, replace=False)) != token:
            caller.revoke_token(name, token_id)
        return connect(winner)

    def save_token(self, name: str, token: str) -> None:
        write_line(self._token_file(name), token)

    def delete_token(self, name: str) -> None:
        self._token_file(name).unlink(missing_ok=True)

    def fence(self, task: Task) -> int | None:
        """The fence saved by `claim`. Using the task's current fence would let a stale claim write."""
        kept = read_line(self._fence_file(task))
        return int(kept) if kept and kept.isdecimal() and task.lease else None

    def save_fence(self, task: Task) -> None:
        write_line(self._fence_file(task), str(task.fence))

    def delete_fence(self, task: Task) -> None:
        self._fence_file(task).unlink(missing_ok=True)

    def _token_file(self, name: str) -> Path:
        return self._folder / "tokens" / _digest(name.lower())

    def _fence_file(self, task: Task) -> Path:
        return self._folder / "fences" / _digest(task.id)


def _may_have_lost_its_workspace(token: str) -> bool:
    """A workspace's token that was copied in part reads as one of `default`. Only the server can tell."""
    return bool(token) and own_workspace() == DEFAULT and ("." in token or Home.locate().workspaces.exists())


def _issue_token(operator: Client, name: str) -> tuple[str, str]:
    try:
        agent = operator.get_agent(name)
    except NotFound:
        with suppress(NameTaken):
            registered = operator.register_agent(name)
            return registered.token, registered.token_id
        agent = operator.get_agent(name)
    if not agent.active:
        raise Failure(f"{agent.name} is disabled, and a name is never reused. Choose another.")
    issued = operator.issue_token(name)
    return issued.token, issued.id


def _digest(text: str) -> str:
    """A safe file name for any text."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]
