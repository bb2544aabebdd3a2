"""Writes a backup: FILE, and the other workspaces as FILE.workspaces/NAME.db, so it opens as a database."""

import os
import tempfile
from pathlib import Path

from taskward.cli.output import atomic_files
from taskward.cli.output.failures import Failure, Status
from taskward.cli.server.workspaces import EveryWorkspace
from taskward.home import make_private_folder
from taskward.storage.database import Database
from taskward.storage.dialects.sqlite import FILE_ENDINGS, workspaces_folder


def write_backup(default: Database, file: Path) -> EveryWorkspace:
    """An earlier backup stays whole until all is copied. From then on, none of it passes for this one."""
    file, folder = file.resolve(), workspaces_folder(file)
    with atomic_files.replacing(file) as draft:
        default.dialect.back_up(draft)
        # Listed after that snapshot, so that the backup names no workspace which it lacks.
        every = EveryWorkspace(default)
        with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=file.parent) as drafts:

            def back_up(database: Database) -> None:
                if database is not default:
                    with atomic_files.replacing(Path(drafts, f"{database.dialect.workspace}.db")) as own:
                        database.dialect.back_up(own)

            every.run(back_up)
            try:
                _put_in_place(sorted(Path(drafts).iterdir()), folder)
            except OSError as error:
                raise Failure(f"Cannot write {folder}: {error.strerror}.", Status.USAGE) from None
        # A server that ran on the earlier backup may have left its log, which would be applied to this one.
        _remove(file, FILE_ENDINGS[1:])
    return every


def _put_in_place(fresh: list[Path], folder: Path) -> None:
    # An earlier file is set aside, not deleted: it may be the last good copy of a workspace that is damaged.
    for earlier in list(folder.glob("*.db")):
        _remove(stale := Path(f"{earlier}.stale"), FILE_ENDINGS)
        for ending in FILE_ENDINGS:
            if os.path.exists(f"{earlier}{ending}"):
                os.replace(f"{earlier}{ending}", f"{stale}{ending}")
    for draft in fresh:
        make_private_folder(folder)
        _remove(folder / draft.name, FILE_ENDINGS)
        draft.replace(folder / draft.name)
        _remove(folder / f"{draft.name}.stale", FILE_ENDINGS)


def _remove(file: Path, endings: tuple[str, ...]) -> None:
    for ending in endings:
        Path(f"{file}{ending}").unlink(missing_ok=True)
