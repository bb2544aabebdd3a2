"""Which workspaces a command that opens the database works on, and what became of each."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from taskward.cli.output import formats, terminal
from taskward.cli.output.failures import Failure, Status
from taskward.variables import read_variable
from taskward.wire.workspaces.names import DEFAULT, workspace_of

if TYPE_CHECKING:
    from taskward.storage.database import Database

WorkspaceOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The workspace. Without this, that of TASKWARD_TOKEN, or else default."
    ),
]


class EveryWorkspace:
    """Opens one at a time. With only `default`, nothing that it prints or raises speaks of workspaces."""

    def __init__(self, default: "Database") -> None:
        from taskward.repository.operations import stores

        self._default = default
        self.is_archived = {DEFAULT: False} | stores.listed_in(default)
        self.are_several = len(self.is_archived) > 1
        self._failed: list[str] = []

    def run(self, work: Callable[["Database"], object], *, archived: bool = True) -> None:
        """One that fails is named, and the others are still done. Call `finish` afterwards."""
        from taskward.domain.refusals import Unavailable
        from taskward.storage.errors import BROKEN_TRANSACTION, DatabaseRefused
        from taskward.storage.migrations import sound_revision

        for name in (name for name, is_archived in self.is_archived.items() if archived or not is_archived):
            try:
                if name == DEFAULT:
                    work(self._default)
                    continue
                with closing(self._default.for_workspace(name)) as database:
                    sound_revision(database)
                    work(database)
            except (Failure, DatabaseRefused, Unavailable, *BROKEN_TRANSACTION) as error:
                if not self.are_several:
                    raise
                self._failed.append(name)
                # Later lines may quote a row.
                terminal.print_err(f"{name}: " + str(error).partition("\n")[0])

    def say(self, database: "Database", line: str) -> None:
        terminal.print_out(f"{database.dialect.workspace}: {line}" if self.are_several else line)

    def finish(self, command: str) -> None:
        if self._failed:
            which = "workspace" if len(self._failed) == 1 else "workspaces"
            raise Failure(
                f"`{command}` failed in the {which} {formats.join_some(self._failed)}. The rest is done."
            )


def chosen(option: str | None) -> str:
    return workspace_of(read_variable("TASKWARD_TOKEN") or "") if option is None else option.lower()


@contextmanager
def opened(default: "Database", option: str | None, *, to_write: bool) -> Iterator["Database"]:
    """For a command that works on one."""
    from taskward.repository.operations import stores
    from taskward.storage.migrations import HEAD, require_current, sound_revision

    if (name := chosen(option)) == DEFAULT:
        exists = default.dialect.file is None or default.dialect.file.exists()
        # These commands don't authenticate, so a token that was cut short would pass for one of `default`.
        if option is None and read_variable("TASKWARD_TOKEN") and exists and stores.listed_in(default):
            advice = "Give --workspace NAME, which may be `default`."
            raise Failure(f"TASKWARD_TOKEN names no workspace, and there are several. {advice}", Status.USAGE)
        yield default
        return
    require_current(default)
    if (is_archived := stores.listed_in(default).get(name)) is None:
        advice = "It is named by --workspace, or else by TASKWARD_TOKEN."
        raise Failure(f"There is no workspace `{name}` in {default.dialect.location}. {advice}", Status.USAGE)
    with closing(default.for_workspace(name)) as database:
        if is_archived and (to_write or sound_revision(database) != HEAD):
            also = "" if to_write else ", and has an older release's tables"
            raise Failure(f"The workspace `{name}` is archived{also}. Restore it first.")
        sound_revision(database)
        require_current(database)
        yield database
